"""The log-mel spectrogram, which is the input of every scorer."""

from functools import cache
from typing import Any

import kaldi_native_fbank as knf
import numpy as np
from numpy.typing import NDArray

from corpora import SAMPLE_RATE, Audio, Seconds
from decoder.runtime.jit import jit_compile

type Frames = NDArray[np.float32]
"""An array of shape (frames, columns)."""

MEL_BIN_COUNT = 80
TELEPHONE_BIN_COUNT = 60
"""The number of bins that lie wholly below 3.8 kHz, and so are the same at 8 and 16 kHz."""
FRAME_SHIFT: Seconds = 0.01
PADDING_FRAMES = 6
"""Frames of silence added at each end, so that a tightly trimmed word still has room for all its states."""
HOP_SAMPLES = round(FRAME_SHIFT * SAMPLE_RATE)
_FFT_BATCH_FRAMES = 512
DYNAMIC_RANGE_DB = 80
LOG_FLOOR = float(-DYNAMIC_RANGE_DB / 10 * np.log(10))
"""The minimum log power, relative to the peak."""

# Slaney's mel scale: linear to 1 kHz (15 mel), logarithmic above.
_LOG_STEP = np.log(6.4) / 27
_MELS = np.linspace(0, 15 + np.log(8) / _LOG_STEP, MEL_BIN_COUNT + 2)[1:-1]
BIN_FREQUENCIES = np.where(_MELS < 15, _MELS * 200 / 3, 1000 * np.exp((_MELS - 15) * _LOG_STEP))
"""Each bin's frequency in Hz."""

FEATURE_SETTINGS = {
    "sample_rate": SAMPLE_RATE,
    "bins": MEL_BIN_COUNT,
    "frame_shift": FRAME_SHIFT,
    "margin": PADDING_FRAMES,
    "range_db": DYNAMIC_RANGE_DB,
}
"""The feature parameters that models and caches record."""


def build_fbank_options() -> knf.FbankOptions:
    """Return the options of Whisper's filter bank, since the large network starts from Whisper's encoder."""
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.preemph_coeff = 0
    options.frame_opts.remove_dc_offset = False
    options.frame_opts.window_type = "hann"
    options.frame_opts.round_to_power_of_two = False
    options.frame_opts.snip_edges = False
    options.mel_opts.num_bins = MEL_BIN_COUNT
    options.mel_opts.low_freq = 0
    options.mel_opts.is_librosa = True
    options.use_log_fbank = False
    return options


@cache
def _get_window_and_filters() -> tuple[Frames, Frames]:
    options = build_fbank_options()
    window = knf.FeatureWindowFunction(options.frame_opts).window
    filters = knf.MelBanks(options.mel_opts, options.frame_opts, 1.0).get_matrix()
    # Each row twice: for the square of a bin's real part, and for that of its imaginary part.
    return np.array(window, np.float32), np.array(filters, np.float32).T.repeat(2, axis=0)


def compute_log_mel(audio: Audio) -> Frames:
    """Return the natural log of the mel power, (frames, bins), from `LOG_FLOOR` up to 0 at the maximum."""
    peak = np.abs(audio.samples).max(initial=0)
    return to_relative_log(compute_mel_power(audio.samples / (peak or np.float32(1))))


def compute_mel_power(samples: Frames) -> Frames:
    """Return the mel power, (frames, bins), with `PADDING_FRAMES` of zeros at each end.

    The window and the filters are kaldi-native-fbank's, and a test compares the result with its `OnlineFbank`. Applying
    them to many frames at once is three times as fast.
    """
    window, filters = _get_window_and_filters()
    frame_count = (len(samples) + HOP_SAMPLES // 2) // HOP_SAMPLES
    power = np.zeros((frame_count + 2 * PADDING_FRAMES, MEL_BIN_COUNT), np.float32)
    for start in range(0, frame_count, _FFT_BATCH_FRAMES):
        frames = _extract_frames(samples, window, start, min(frame_count, start + _FFT_BATCH_FRAMES))
        spectrum = np.fft.rfft(frames).view(np.float32)
        np.matmul(np.square(spectrum, spectrum), filters, power[PADDING_FRAMES + start :][: len(spectrum)])
    return power


@jit_compile
def _extract_frames(samples: Frames, window: Frames, start_frame: int, end_frame: int) -> Frames:
    """Return the windowed frames from `start_frame` up to `end_frame`, with `samples` mirrored at both ends."""
    frames, size = np.empty((end_frame - start_frame, len(window)), np.float32), len(samples)
    for frame in range(len(frames)):
        start = (start_frame + frame) * HOP_SAMPLES - (len(window) - HOP_SAMPLES) // 2
        if 0 <= start <= size - len(window):
            for index in range(len(window)):
                frames[frame, index] = samples[np.uint64(start + index)] * window[index]
        else:
            for index in range(len(window)):
                position = (start + index) % (2 * size)
                frames[frame, index] = samples[min(position, 2 * size - 1 - position)] * window[index]
    return frames


def to_relative_log(power: Frames) -> Frames:
    """Return log(power / max(power)), floored. Only the level is normalized: a single word has no reliable mean."""
    peak = max(float(power.max()), 1e-20)
    return np.log(np.maximum(power / np.float32(peak), np.float32(np.exp(LOG_FLOOR))))


def is_silent(mel: NDArray[np.floating[Any]]) -> bool:
    """Return whether the audio of the log-mel features `mel` was empty or all zeros."""
    return bool(mel.max() < LOG_FLOOR + 1)


def time_to_frame(time: Seconds) -> int:
    """Return the index of the frame at `time` seconds, counting the leading padding."""
    return round(time / FRAME_SHIFT) + PADDING_FRAMES
