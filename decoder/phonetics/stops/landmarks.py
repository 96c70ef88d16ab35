"""Detection of a stop's closure, release and voice onset. The paper omits its segmenter, so this one is inferred."""

from typing import NamedTuple

import numpy as np

from decoder.features.auditory import CHANNEL_FREQUENCIES, FRAME_SHIFT, TARGET_RMS
from decoder.runtime.arrays import BoolArray, FloatArray

_UPPER_BAND = CHANNEL_FREQUENCIES > 500
_LOW_BAND = CHANNEL_FREQUENCIES < 420
POWER_FLOOR = TARGET_RMS**2 * 1e-7
_MIN_RISE_DB = 4.0
_CLEAR_RISE_DB = 14.0
_FILTER_DELAY_MS = 6
"""The delay of the narrow low-frequency filters."""
_ONSET_MARGIN_DB = 12.0
"""Voicing starts when the low band is within this margin of its level in the vowel."""
_LABEL_TOLERANCE_MS = 16
"""The maximum distance between a labeled release and the burst."""


class LabeledBounds(NamedTuple):
    """A stop's boundaries according to labels or an alignment, in auditory frames, and its context."""

    start: int
    end: int
    release: int | None
    before: str
    """The manner of articulation of the preceding phone."""
    after: str


class Landmarks(NamedTuple):
    """A stop's landmarks in auditory frames. If it is unreleased, `release` and `onset` are the closure's end."""

    closure: int
    release: int
    onset: int
    released: bool


def to_frames(milliseconds: float) -> int:
    """Convert milliseconds to the nearest number of auditory frames."""
    return round(milliseconds * (0.001 / FRAME_SHIFT))


def is_sonorant(manner: str) -> bool:
    """Return whether `manner` is that of a vowel, an approximant or a nasal."""
    return manner in ("vowel", "approximant", "nasal")


def slice_clamped(array: FloatArray, start: int, stop: int) -> FloatArray:
    """Return `array[start:stop]`, with at least one element and out-of-range indices clamped to the edges."""
    return array.take(np.arange(start, max(stop, start + 1)), axis=0, mode="clip")


def to_decibels(power: FloatArray) -> FloatArray:
    """Convert power to dB, floored at `POWER_FLOOR`."""
    return 10 * np.log10(power + POWER_FLOOR)


def find_landmarks(power: FloatArray, bounds: LabeledBounds) -> Landmarks:
    """Locate a stop's landmarks near `bounds` in `power` (frames, channels), from `compute_band_power`."""
    if bounds.release is None or bounds.release < bounds.end:
        release, rise = _find_release(power, bounds)
        if rise >= _MIN_RISE_DB or bounds.release is not None:
            onset = _find_onset(power, bounds, release + to_frames(4))
            return Landmarks(_find_closure(power, bounds, release), release, onset, True)
    return Landmarks(_find_closure(power, bounds, bounds.end), bounds.end, bounds.end, False)


def _find_release(power: FloatArray, bounds: LabeledBounds) -> tuple[int, float]:
    """Return the frame of the first steep rise in level after the minimum, and the rise in dB.

    The vowel's rise may be much steeper than a weak burst's, so it is used only if no rise precedes it.
    """
    if bounds.release is None:
        margin = to_frames(10)
        level = _compute_level(power, _UPPER_BAND, bounds.start - margin, bounds.end - margin, margin)
        start, end = bounds.start - margin + int(level.argmin()), bounds.end + margin
    else:
        tolerance = to_frames(_LABEL_TOLERANCE_MS)
        start, end = bounds.release - tolerance, min(bounds.release + tolerance, bounds.end)
    before, after = to_frames(10), to_frames(4)
    region = slice_clamped(power, start - before, end + after)[:, _UPPER_BAND]
    sums = np.cumsum(np.pad(region, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    indices = before + np.arange(len(region) - before - after + 1)
    later, earlier = (sums[indices + after] - sums[indices]) / after, (sums[indices] - sums[indices - before]) / before
    # A weak, broad burst shows in the channels' mean rise, and a narrow one in the rise of their total.
    broad = (to_decibels(later) - to_decibels(earlier)).mean(axis=1)
    narrow = to_decibels(later.sum(1)) - to_decibels(earlier.sum(1))
    rises = (broad + narrow) / 2
    if is_sonorant(bounds.after):
        voiceless = rises[: max(_find_onset(power, bounds, start) - start - to_frames(6), 0)]
        rises = voiceless if voiceless[:-1].max(initial=0) > _MIN_RISE_DB else rises
    peak = int(np.argmax(rises >= min(0.7 * rises.max(), rises.max(), _CLEAR_RISE_DB)))
    peak += int(rises[peak : peak + to_frames(6)].argmax())
    return start + peak, float(rises[peak])


def _find_closure(power: FloatArray, bounds: LabeledBounds, release: int) -> int:
    """Return the frame at which the level has fallen most of the way from the preceding phone to its minimum."""
    start = min(bounds.start, release) - to_frames(20)
    level = _compute_level(power, _UPPER_BAND, start, release, to_frames(8))
    minimum = int(level.argmin())
    loud = np.flatnonzero(level[:minimum] > level[minimum] + max(6.0, 0.5 * (level[0] - level[minimum])))
    if len(loud) and bounds.before != "pause":
        return start + int(loud[-1]) + 1 - to_frames(_FILTER_DELAY_MS)
    return min(bounds.start, release)


def _find_onset(power: FloatArray, bounds: LabeledBounds, start: int) -> int:
    """Return the voice onset at or after frame `start` if a sonorant follows, and otherwise the stop's end.

    The search runs backward from the sonorant, because a burst's low-frequency transient can be as loud as voicing.
    """
    end = max(bounds.end, start)
    if not is_sonorant(bounds.after):
        return end
    level = _compute_level(power, _LOW_BAND, start, end + to_frames(50), to_frames(8))
    peak = end - start + int(level[end - start :].argmax())
    quiet = np.flatnonzero(level[:peak] < level[peak] - _ONSET_MARGIN_DB)
    return start + max(0, int(quiet.max(initial=-1)) + 1 - to_frames(_FILTER_DELAY_MS))


def _compute_level(power: FloatArray, band: BoolArray, start: int, stop: int, width: int) -> FloatArray:
    """Return a band's level in dB at each frame, averaged over a centered window of `width` frames."""
    total = slice_clamped(power, start - width // 2, max(stop, start + 1) + (width - 1) // 2)[:, band].sum(axis=1)
    return to_decibels(np.convolve(total, np.full(width, 1 / width), "valid"))
