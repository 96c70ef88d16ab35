"""Spliced mel cepstra, for Gaussian mixture models."""

from functools import cache

import numpy as np

from decoder.features.logmel import BIN_FREQUENCIES, PADDING_FRAMES, TELEPHONE_BIN_COUNT, Frames
from decoder.runtime.arrays import FloatArray

CEPSTRUM_COUNT = 13
CONTEXT_FRAMES = 4
SPLICE_OFFSETS = tuple(range(-CONTEXT_FRAMES, CONTEXT_FRAMES + 1))
LONG_CEPSTRUM_COUNT = 16
LONG_SPLICE_OFFSETS = (-7, -5, -3, -2, -1, 0, 1, 2, 3, 5, 7)
"""These reach into the adjacent phone, and so across word boundaries, where the tied states have no context."""

_BAND = slice(2, TELEPHONE_BIN_COUNT)
BAND_FREQUENCIES = BIN_FREQUENCIES[_BAND]
_PRE_EMPHASIS = 2 * np.log(np.minimum(BAND_FREQUENCIES, 3000), dtype=np.float32)
_NOISE_FLOOR = -14.0
"""The log power, about 60 dB below the peak, that is added so that quiet rooms and digital silence look alike."""
_PRIOR_FRAMES = 50
"""The cepstral mean gets half weight at this many frames, since a short utterance's mean reflects its words."""


def build_dct_matrix(input_size: int, output_size: int) -> Frames:
    """Return the DCT-II matrix, (input_size, output_size)."""
    angles = np.outer(np.arange(input_size) + 0.5, np.arange(output_size)) * np.pi / input_size
    return np.asarray(np.sqrt(2 / input_size) * np.cos(angles), np.float32)


@cache
def _get_dct(count: int) -> Frames:
    return build_dct_matrix(len(_PRE_EMPHASIS), count)


def hertz_to_bark(hertz: FloatArray) -> FloatArray:
    """Convert frequencies in Hz to the Bark scale."""
    return 6 * np.arcsinh(hertz / 600)


def build_triangular_filters(positions: FloatArray, count: int, lowest: float | None = None) -> Frames:
    """Return evenly spaced triangular filters that each sum to 1, (bins, count).

    Args:
        positions: Each bin's position on the scale, such as Bark, on which the filters are evenly spaced.
        count: The number of filters.
        lowest: The lower edge of the first filter. The default is the first bin's position.
    """
    centers, step = np.linspace(positions[0] if lowest is None else lowest, positions[-1], count + 2, retstep=True)
    triangles = np.maximum(0, 1 - np.abs(positions[:, None] - centers[1:-1]) / step)
    return np.asarray(triangles / triangles.sum(axis=0), np.float32)


def compute_telephone_power(mel: Frames) -> Frames:
    """Return the pre-emphasized power at `BAND_FREQUENCIES`, (frames, bins), normalized to a peak of 1."""
    band = mel[:, _BAND] + _PRE_EMPHASIS
    return np.exp(band - band.max()) + np.float32(np.exp(_NOISE_FLOOR))


def compute_spliced_cepstra(
    mel: Frames, count: int = CEPSTRUM_COUNT, offsets: tuple[int, ...] = SPLICE_OFFSETS
) -> Frames:
    """Return `count` cepstra of the telephone band, spliced at the frame `offsets`, (frames, count * offsets)."""
    return splice_frames(np.log(compute_telephone_power(mel)) @ _get_dct(count), offsets)


def splice_frames(cepstra: Frames, offsets: tuple[int, ...] = SPLICE_OFFSETS) -> Frames:
    """Concatenate each frame's neighbours at `offsets`, giving (frames, coefficients * offsets).

    First, the cepstral mean is subtracted in place from all coefficients but c0.
    """
    unpadded, frame_count = cepstra[PADDING_FRAMES:-PADDING_FRAMES], len(cepstra)
    cepstra[:, 1:] -= unpadded[:, 1:].sum(axis=0) / (len(unpadded) + _PRIOR_FRAMES)
    indices = np.clip(np.arange(frame_count)[:, None] + offsets, 0, frame_count - 1)
    return np.asarray(cepstra[indices].reshape(frame_count, -1))


def build_delta_projection(count: int = CEPSTRUM_COUNT, offsets: tuple[int, ...] = SPLICE_OFFSETS) -> Frames:
    """Return the matrix, (count * offsets, 3 * count), from spliced cepstra to cepstra, deltas and delta-deltas."""
    slope = np.arange(-2, 3) / 10
    kernels = np.pad([1.0], CONTEXT_FRAMES), np.pad(slope, 2), np.convolve(slope, slope)
    windows = np.stack([np.interp(offsets, SPLICE_OFFSETS, taps, 0, 0) for taps in kernels], axis=1)
    return np.kron(windows, np.eye(count)).astype(np.float32)
