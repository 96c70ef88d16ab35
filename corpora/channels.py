"""Detection of duplicate channels, and downmixing."""

from collections.abc import Collection

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corpora.blocks import Samples

_FRAME_SAMPLES = 800
"""50 ms at 16 kHz."""
_BAND_EDGES = np.array([100, 500, 1000, 2000, 4000]) // 20
"""The band edges, as FFT bins of 20 Hz."""
_DYNAMIC_RANGE_DB = 30.0
_TOLERANCE_DB = 8.0
_PREFERENCE_MARGIN_DB = 10.0
"""Of duplicate channels the first is kept, unless its peak is this far below the loudest channel's."""
_MIN_WORD_FRAMES = 2
_CORRELATION_WINDOW = 20 * _FRAME_SAMPLES  # samples
_MAX_DELAY = 2 * _FRAME_SAMPLES  # samples
_WHITENING_EXPONENT = 0.8
_MIN_CORRELATION = 0.28
"""Two different digits of one speaker reach this in under 1% of pairs."""


def find_distinct_channels(samples: Samples, required: Collection[int] = ()) -> list[int]:
    """Return the sorted indices of the channels that do not duplicate another.

    A duplicate's level follows the original's in every band, apart from its gain and its own stationary noise. This
    covers dual mono, inverted polarity, echo, a second microphone on the same speaker, and a channel without speech.
    Two short words can also have equal levels, so a duplicate with any sound must correlate with the original too.

    Args:
        samples: (frames, channels) at 16 kHz.
        required: Channels that are always included.
    """
    channel_count = samples.shape[1]
    if len(required) == channel_count or channel_count == 1 or len(samples) < _FRAME_SAMPLES:
        return sorted(required) or [0]
    levels = [_compute_levels(samples[:, channel]) for channel in range(channel_count)]
    peaks = np.array([channel_levels.max() for channel_levels in levels])
    distinct = set(range(channel_count))
    is_loud = peaks > peaks.max() - _PREFERENCE_MARGIN_DB
    for channel in sorted(distinct - set(required), key=lambda index: (is_loud[index], -index)):
        if any(
            _matches_levels(levels[channel], levels[other])
            and _matches_waveform(samples[:, channel], samples[:, other], levels[channel])
            for other in distinct - {channel}
        ):
            distinct.remove(channel)
    return sorted(distinct)


def downmix(samples: Samples) -> Samples:
    """Average (frames, channels) to (frames,), first inverting any channel that would cancel the loudest."""
    if samples.shape[1] == 1 or len(samples) < 2:
        return samples[:, 0]
    centered = samples - np.ones(len(samples), np.float32) @ samples / len(samples)
    covariances = centered.T @ centered
    loudest = covariances.diagonal().argmax()
    # Only a strong negative correlation counts, so that unrelated channels are never inverted.
    deviations = np.sqrt(covariances.diagonal())
    is_inverted = covariances[loudest] < -0.5 * deviations * deviations[loudest]
    signs = np.where(is_inverted, -1, 1).astype(np.float32)
    return samples @ (signs * signs[0]) / np.float32(len(signs))


def _compute_levels(samples: Samples) -> Samples:
    """Return the level of each frame and band in dB, (frames, bands)."""
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    spectra = np.abs(np.fft.rfft(frames * np.hanning(_FRAME_SAMPLES).astype(np.float32))) ** 2
    return 10 * np.log10(np.add.reduceat(spectra, _BAND_EDGES, axis=1)[:, :-1] + np.float32(1e-20))


def _estimate_noise_floor(levels: Samples) -> Samples:
    return np.maximum(np.percentile(levels, 20, axis=0), levels.max() - _DYNAMIC_RANGE_DB)


def _matches_levels(levels: Samples, original: Samples) -> bool:
    """Return whether `levels` follows `original`, after gain normalization and above a noise floor."""
    floor = _estimate_noise_floor(levels)
    expected = np.maximum(original + levels.max() - original.max(), floor)
    # One frame on each side allows for a delay.
    window = sliding_window_view(np.pad(expected, ((1, 1), (0, 0)), "edge"), 3, axis=0)
    actual = np.maximum(levels, floor)
    deviates = (actual > window.max(axis=2) + _TOLERANCE_DB) | (actual < window.min(axis=2) - _TOLERANCE_DB)
    return bool(np.convolve(deviates.any(axis=1), np.ones(2 * _MIN_WORD_FRAMES)).max() < _MIN_WORD_FRAMES)


def _matches_waveform(samples: Samples, original: Samples, levels: Samples) -> bool:
    """Return whether `samples` is only stationary noise, or correlates with `original` around its loudest frame.

    The cross-spectrum is partly whitened (GCC-PHAT), so that a common pitch counts little and a common source much.
    """
    prominent = levels > _estimate_noise_floor(levels) + _TOLERANCE_DB
    if np.count_nonzero(prominent.any(axis=1)) < _MIN_WORD_FRAMES:
        return True
    peak_frame = int(np.where(prominent, levels, -np.inf).max(axis=1).argmax())
    start, size = max(peak_frame * _FRAME_SAMPLES - _CORRELATION_WINDOW // 2, 0), 2 * _CORRELATION_WINDOW
    spectrum, reference = (np.fft.rfft(signal[start:][:_CORRELATION_WINDOW], size) for signal in (samples, original))
    frequencies = np.fft.rfftfreq(size, 1 / 16_000)
    cross = spectrum * reference.conj() * ((frequencies > 100) & (frequencies < 3500))
    cross /= np.abs(cross) ** _WHITENING_EXPONENT + 1e-20
    correlation = np.roll(np.fft.irfft(cross), _MAX_DELAY)[: 2 * _MAX_DELAY] * size / 2
    return bool(np.abs(correlation).max() >= _MIN_CORRELATION * np.abs(cross).sum())
