"""Seneff's auditory model, with the average localised synchrony detector (ALSD) of Ali et al.

The paper gives no constants. The hair cell's are Seneff's; the gammatone filters and the detectors' are inferred.
"""

import math
from typing import NamedTuple

import numpy as np

from corpora import SAMPLE_RATE, Seconds
from decoder.features.logmel import Frames
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

FRAME_SHIFT: Seconds = 0.002
HOP_SAMPLES = round(FRAME_SHIFT * SAMPLE_RATE)
_BARKS = np.arange(2.0, 20.0, 0.5)
CHANNEL_FREQUENCIES = np.select(
    [_BARKS < 5, _BARKS < 10.04], [_BARKS / 0.01, (_BARKS - 1.5) / 0.007], np.exp((_BARKS + 32.6) / 6)
)
"""Each channel's centre in Hz, half a Bark apart on Seneff's scale."""
TARGET_RMS = 0.02
"""The RMS to which a recording is normalized."""

# The hair cell. Its rates and poles are per sample.
_INFLOW = 58.33 / SAMPLE_RATE
_LEAK = 8.333 / SAMPLE_RATE
_GAIN = 2.35 * SAMPLE_RATE
_LOW_PASS_POLE = 0.2096
_AGC_POLE = 0.97938
_AGC_GAIN = 0.002
_RESTING_FLOW = _GAIN * _INFLOW * _LEAK / (_INFLOW + _LEAK)
RESTING_RATE = _RESTING_FLOW / (1 + _AGC_GAIN * _RESTING_FLOW)
"""The firing rate in silence."""
_ENVELOPE_POLE = math.exp(-FRAME_SHIFT / 0.004)
_SATURATION = 4.0  # A in the GSD formula
_DECAY = 0.999  # beta in the GSD formula
_TAP_COUNT = 6
_DC_OFFSET = 1e-12
"""Added to the input, so that digital silence causes no subnormal numbers."""


def _build_delay_filters() -> tuple[IntArray, Frames]:
    """Return each channel's fractional delay of one period, as a first lag and the taps of a windowed sinc.

    An integer delay would not do: the highest channel's period is under three samples.
    """
    periods = SAMPLE_RATE / CHANNEL_FREQUENCIES[:, None]
    lags = np.arange(_TAP_COUNT) + np.maximum(0, np.ceil(periods).astype(int) - _TAP_COUNT // 2)
    taps = np.sinc(lags - periods) * np.sinc((lags - periods) / (_TAP_COUNT / 2))
    return lags[:, 0].copy(), (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


_LAGS, _DELAY_TAPS = _build_delay_filters()


class Cochleagram(NamedTuple):
    """The mean firing rate, the generalized synchrony detector (GSD) and the ALSD.

    Each is (frames, channels), with a frame every `FRAME_SHIFT` seconds.
    """

    rate: Frames
    gsd: Frames
    alsd: Frames


def at_level(samples: FloatArray, level: float = TARGET_RMS) -> Frames:
    """Scale `samples` to an RMS of `level`. The hair cell saturates, so the model's output depends on it."""
    return np.asarray(samples * (level / max(np.sqrt(np.sum(samples**2) / max(len(samples), 1)), 1e-12)), np.float32)


def cochleagram(samples: Frames) -> Cochleagram:
    """Run the auditory model on 16 kHz `samples`, starting from the resting state."""
    return Cochleagram(*_run_auditory_model(samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES]))


@jit_compile
def compute_band_power(samples: Frames) -> Frames:
    """Return the output power of each gammatone filter, before the hair cells, (frames, channels).

    The channels are the innermost loop, so that it vectorizes.
    """
    channel_count = len(CHANNEL_FREQUENCIES)
    real, imaginary, gain = np.empty((3, channel_count), np.float32)
    for channel, frequency in enumerate(CHANNEL_FREQUENCIES):
        pole, gain[channel] = _design_gammatone(frequency)
        real[channel], imaginary[channel] = pole.real, pole.imag
    x, y = np.zeros((2, 5, channel_count), np.float32)  # Row 0 is the input, and each other row a stage's output.
    power = np.zeros((len(samples) // HOP_SAMPLES, channel_count), np.float32)
    for index in range(len(power) * HOP_SAMPLES):
        x[0] = samples[index] + np.float32(_DC_OFFSET)
        for stage in range(1, 5):
            for channel in range(channel_count):
                old_x, old_y = x[stage, channel], y[stage, channel]
                x[stage, channel] = real[channel] * old_x - imaginary[channel] * old_y + x[stage - 1, channel]
                y[stage, channel] = real[channel] * old_y + imaginary[channel] * old_x + y[stage - 1, channel]
        for channel in range(channel_count):
            power[index // HOP_SAMPLES, channel] += (gain[channel] * x[4, channel]) ** 2
    return power / np.float32(HOP_SAMPLES)


@jit_compile
def _run_auditory_model(samples: Frames) -> tuple[Frames, Frames, Frames]:
    """ALSD_i is the mean of GSD_i on channels i - 1, i and i + 1: the tuning stays, and the input varies."""
    rate, gsd, alsd = np.zeros((3, len(samples) // HOP_SAMPLES, len(CHANNEL_FREQUENCIES)), np.float32)
    last_channel = len(CHANNEL_FREQUENCIES) - 1
    for channel, frequency in enumerate(CHANNEL_FREQUENCIES):
        firing = compute_firing_rate(apply_gammatone(samples, frequency))
        rate[:, channel] = _compute_envelope(firing)
        for tuning in range(max(channel - 1, 0), min(channel + 1, last_channel) + 1):
            detected = compute_synchrony(firing, tuning)
            alsd[:, tuning] += detected / (3 if 0 < tuning < last_channel else 2)
            if tuning == channel:
                gsd[:, channel] = detected
    return rate, gsd, alsd


@jit_compile
def _design_gammatone(frequency: float) -> tuple[complex, float]:
    radius = math.exp(-2 * math.pi * 1.019 * (24.7 + 0.108 * frequency) / SAMPLE_RATE)
    return radius * np.exp(2j * math.pi * frequency / SAMPLE_RATE), 2 * (1 - radius) ** 4 * min(frequency / 1600, 1.0)


@jit_compile
def apply_gammatone(samples: Frames, frequency: float) -> Frames:
    """Apply a fourth-order gammatone filter at `frequency` Hz, one ERB wide, whose gain rises to 1 at 1,600 Hz."""
    pole, gain = _design_gammatone(frequency)
    stage1 = stage2 = stage3 = stage4 = 0j
    filtered = np.empty_like(samples)
    for index in range(len(samples)):
        stage1 = pole * stage1 + (samples[index] + _DC_OFFSET)
        stage2 = pole * stage2 + stage1
        stage3 = pole * stage3 + stage2
        stage4 = pole * stage4 + stage3
        filtered[index] = gain * stage4.real
    return filtered


@jit_compile
def compute_firing_rate(filtered: Frames) -> Frames:
    """Return the firing rate for a filter's output: saturating rectifier, adaptation, low-pass filter and fast AGC."""
    reservoir = _INFLOW / (_INFLOW + _LEAK)
    stage1 = stage2 = stage3 = stage4 = average = _RESTING_FLOW
    firing = np.empty_like(filtered)
    for index, sample in enumerate(filtered):
        rectified = 1 + 10 * math.atan(np.float32(65) * sample) if sample > 0 else math.exp(np.float32(650) * sample)
        flow = max(0.0, _INFLOW * (rectified - reservoir))
        reservoir += flow - _LEAK * reservoir
        stage1 = _LOW_PASS_POLE * stage1 + (1 - _LOW_PASS_POLE) * (_GAIN * flow + 1e-12)
        stage2 = _LOW_PASS_POLE * stage2 + (1 - _LOW_PASS_POLE) * stage1
        stage3 = _LOW_PASS_POLE * stage3 + (1 - _LOW_PASS_POLE) * stage2
        stage4 = _LOW_PASS_POLE * stage4 + (1 - _LOW_PASS_POLE) * stage3
        average = _AGC_POLE * average + (1 - _AGC_POLE) * stage4
        firing[index] = stage4 / (1 + _AGC_GAIN * average)
    return firing


@jit_compile
def compute_synchrony(firing: Frames, tuning: int) -> FloatArray:
    """Return Seneff's GSD for each frame, tuned to the frequency of the channel with index `tuning`.

    GSD = A atan((<|y + y_D|> - delta) / <|y - beta^D y_D|> / A), where y_D is `firing` delayed by one period.
    """
    taps = _DELAY_TAPS[tuning].copy()
    decay = np.float32(_DECAY ** (SAMPLE_RATE / CHANNEL_FREQUENCIES[tuning]))
    padded = np.concatenate((np.full(_LAGS[tuning] + _TAP_COUNT, RESTING_RATE, np.float32), firing))
    sums, differences = np.empty_like(firing), np.empty_like(firing)
    for index in range(len(firing)):
        delayed = np.float32(0)
        for tap in range(_TAP_COUNT):
            delayed += taps[tap] * padded[np.uint64(index + _TAP_COUNT - tap)]
        sums[index] = abs(firing[index] + delayed)
        differences[index] = abs(firing[index] - decay * delayed)
    numerator = np.maximum(_compute_envelope(sums) - 2.1 * RESTING_RATE, 0)
    ratio = numerator / (_compute_envelope(differences) + 0.01 * RESTING_RATE)
    return _SATURATION * np.arctan(ratio / _SATURATION)


@jit_compile
def _average_frames(signal: Frames) -> Frames:
    means = np.zeros(len(signal) // HOP_SAMPLES, np.float32)
    for frame in range(len(means)):
        for index in range(HOP_SAMPLES):
            means[frame] += signal[np.uint64(frame * HOP_SAMPLES + index)]
    return means / np.float32(HOP_SAMPLES)


@jit_compile
def _compute_envelope(signal: Frames) -> Frames:
    frames = _average_frames(signal)
    for index in range(1, len(frames)):
        frames[index] += _ENVELOPE_POLE * (frames[index - 1] - frames[index])
    return frames
