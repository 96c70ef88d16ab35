"""Voice activity detection on one window of a stream, from frame energy, phone scores and tone detection."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corpora import SAMPLE_RATE
from corpora.blocks import Samples
from decoder.acoustic.tying import SPECIAL_PHONES
from decoder.features.logmel import HOP_SAMPLES, Frames
from decoder.runtime.arrays import BoolArray, FloatArray

_MIN_RELATIVE_POWER = 1e-4
"""The minimum power of speech, as a fraction of the utterance's peak power."""
_MIN_BACKGROUND_RATIO = 2.0
"""The minimum power of speech, as a multiple of the background's."""
_ONSET_MARGIN = 1.0
"""The margin of the best phone's score over that of silence, above which a frame is probably speech."""
_SPEECH_MARGIN = 2.0
"""The margin above which a frame is clearly speech."""
_FFT_WINDOW = np.hanning(1024).astype(np.float32)
_TELEPHONE_BINS = slice(*(round(hertz * len(_FFT_WINDOW) / SAMPLE_RATE) for hertz in (150, 3400)))
_TONE_STEPS = 9
"""The number of 20 ms steps for which a musical note keeps its pitch, and a voice seldom does."""
_MIN_TONE_POWER_FRACTION = 0.3
_MUSIC_FRAMES = 40
"""A window with more tonal frames than this has music."""
_MIN_MUSIC_POWER = 0.01
"""Tonal frames below this fraction of the window's peak power are not counted, which excludes mains hum."""
_LOOKAHEAD_FRAMES = _TONE_STEPS - 1
"""In this many final frames, the onset of a note cannot yet be distinguished from that of a syllable."""


class VoiceActivity(NamedTuple):
    """The detector's output for one window.

    Attributes:
        speech_mask: True for each frame of speech.
        onset_evidence: The margins in excess of `_ONSET_MARGIN`, summed over the non-tonal frames before the lookahead.
        speech_evidence: The same sum for `_SPEECH_MARGIN`.
        has_music: Whether stationary tones fill more of the window than a word's vowel would.
    """

    speech_mask: BoolArray
    onset_evidence: float
    speech_evidence: float
    has_music: bool


def compute_energy_mask(power: FloatArray, peak_power: float) -> BoolArray:
    """Return which frames' `power` is above the background level, which is estimated as the 20th percentile.

    Features are normalized by level, so without this mask the networks detect phones in a window of background noise.
    """
    rank = len(power) // 5
    background = np.partition(power, rank)[rank]
    return power > max(peak_power * _MIN_RELATIVE_POWER, min(background * _MIN_BACKGROUND_RATIO, peak_power / 10))


def detect_voice_activity(samples: Samples, scores: Frames, power: FloatArray, energy_mask: BoolArray) -> VoiceActivity:
    """Detect speech and music in one window.

    Args:
        samples: The window's audio at `SAMPLE_RATE`.
        scores: Its acoustic scores, of shape (frames, states).
        power: The power of each frame.
        energy_mask: The output of `compute_energy_mask`.
    """
    margins = scores[:, len(SPECIAL_PHONES) :].max(axis=1) - scores[:, : len(SPECIAL_PHONES)].max(axis=1)
    margins = np.where(energy_mask, margins, 0)
    is_tonal = np.zeros(len(margins), bool)
    if margins.max() > _ONSET_MARGIN:
        is_tonal = detect_stationary_tones(samples)[: len(margins)]
    has_music = np.count_nonzero(is_tonal & (power > _MIN_MUSIC_POWER * power.max())) > _MUSIC_FRAMES
    non_tonal_margins = np.where(is_tonal, 0, margins)
    stable_margins = non_tonal_margins[:-_LOOKAHEAD_FRAMES]
    # A run of positive margins is speech if any frame of it probably is, so that a long vowel is not a pause.
    run_ids = np.cumsum(margins <= 0)
    speech_frames = np.flatnonzero((stable_margins if has_music else non_tonal_margins) > _ONSET_MARGIN)
    speech_mask = np.isin(run_ids, run_ids[speech_frames]) & (margins > 0)
    onset, speech = (float(np.maximum(stable_margins - floor, 0).sum()) for floor in (_ONSET_MARGIN, _SPEECH_MARGIN))
    return VoiceActivity(speech_mask, onset, speech, bool(has_music))


def detect_stationary_tones(samples: Samples) -> BoolArray:
    """Return, for each 10 ms frame, whether much of its power is in sustained partials, as in tones and music.

    Sustained partials are extracted by a morphological opening of a narrow-band spectrogram along time.
    """
    frames = sliding_window_view(np.pad(samples, len(_FFT_WINDOW) // 2), len(_FFT_WINDOW))[:: 2 * HOP_SAMPLES]
    spectrum = np.fft.rfft(frames * _FFT_WINDOW)[:, _TELEPHONE_BINS]
    sustained = power = spectrum.real**2 + spectrum.imag**2
    for operation in (np.minimum, np.maximum):  # Erosion, then dilation.
        padded = sustained[np.arange(-(_TONE_STEPS // 2), len(power) + _TONE_STEPS // 2).clip(0, len(power) - 1)]
        sustained = operation.reduce([padded[shift : shift + len(power)] for shift in range(_TONE_STEPS)])
    return (sustained.sum(axis=1) > _MIN_TONE_POWER_FRACTION * power.sum(axis=1)).repeat(2)
