"""Blocks of decoded samples, and the limits on audio input."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpora.errors import AudioError

type Seconds = float
type Samples = NDArray[np.float32]

MAX_DURATION: Seconds = 24 * 3600
MIN_RATE = 4_000  # Hz
MAX_RATE = 384_000  # Hz
MAX_CHANNELS = 64
BLOCK_SAMPLES = 1 << 20
"""The size of a block, summed over channels."""


class Block(NamedTuple):
    """Decoded samples, (frames, channels), and their sample rate in Hz."""

    samples: Samples
    rate: int


def check_rate(name: str, rate: float) -> None:
    """Raise `AudioError`, naming the source `name`, unless `rate` is a supported sample rate in Hz."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"{name}: the sample rate must be {MIN_RATE} to {MAX_RATE} Hz, got rate={rate}")


def check_duration(name: str, duration: Seconds, max_duration: Seconds) -> None:
    """Raise `AudioError`, naming the source `name`, if `duration` exceeds `max_duration`."""
    if duration > max_duration + 0.001:
        limit = f"{max_duration / 3600:g} hours" if max_duration > 3600 else f"{max_duration / 60:g} minutes"
        raise AudioError(f"{name}: the duration exceeds the limit of {limit}; list its segments in a manifest")
