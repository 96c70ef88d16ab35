"""Acoustic measures of a stop, after Ali et al. Our copy of the paper lacks the formulas, so these are inferred."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from decoder.features.auditory import (
    CHANNEL_FREQUENCIES,
    FRAME_SHIFT,
    HOP_SAMPLES,
    RESTING_RATE,
    Cochleagram,
    at_level,
    cochleagram,
    compute_band_power,
)
from decoder.features.logmel import Frames
from decoder.phonetics.stops.formants import compute_transition, track_formants
from decoder.phonetics.stops.landmarks import (
    POWER_FLOOR,
    LabeledBounds,
    Landmarks,
    is_sonorant,
    slice_clamped,
    to_decibels,
    to_frames,
)
from decoder.runtime.arrays import BoolArray, FloatArray

PeakSource = Literal["alsd", "gsd", "rate"]
"""The front-end output in which spectral peaks are located."""

_VOICE_BAR_BAND = CHANNEL_FREQUENCIES < 330
_F1_BAND = (CHANNEL_FREQUENCIES > 400) & (CHANNEL_FREQUENCIES < 1000)
_MIN_BURST_CHANNEL = int(np.searchsorted(CHANNEL_FREQUENCIES, 700))
_BURST_RMS = 0.001
"""So low that only the strongest channels pass the synchrony detectors' threshold."""
_ORAL_SONORANTS = ("vowel", "approximant")
"""Nasals are excluded, because their formants carry little information about the following stop."""
_NO_TRACKS = np.zeros((2, 2))


class Measures[Value: (float, FloatArray)](NamedTuple):
    """The measures of one stop (floats) or of many (arrays). Times are in ms and frequencies in Hz."""

    released: Value
    closure_ms: Value
    vot_ms: Value
    prevoicing: Value
    """The voice bar's level in the closure's last 10 ms, in dB relative to its maximum in the recording."""
    bf: Value
    """Burst frequency."""
    vf2: Value
    """F2 at the onset of the following sonorant; 0 if there is none."""
    mnss: Value
    """Maximum normalized spectral slope: the steepest step in mean rate between channels, in resting rates."""
    drhf: Value
    """The main peak's dominance relative to the highest filters."""
    linp: Value
    """The main peak, laterally inhibited by the ten filters above it."""
    f2_before: Value
    """The rise of F2 over 40 ms, backward into the preceding sonorant; 0 if tracking failed."""
    f2_after: Value
    spread_before: Value
    """The divergence of F2 and F3 over the same interval."""
    spread_after: Value
    sonorant_after: Value
    voice_bar: Value
    """The voice bar's level 20 to 36 ms into the closure, by when voicing has decayed in a voiceless stop."""
    burst_db: Value
    """The burst's main peak, in dB relative to that of the following sonorant."""
    compactness: Value
    """LINP before the hair cells, in dB."""
    peak_at_f2: Value
    """The burst's level near VF2, in dB relative to its maximum at higher frequencies."""
    gap_before: Value
    """F3 minus F2 at the end of the preceding vowel or approximant; 0 if there is none."""
    approximant_after: Value
    obstruent_before: Value
    pause_before: Value


FORMAT_1_MEASURE_COUNT = Measures._fields.index("voice_bar")
"""The number of leading measures that classifiers of file format 1 use."""


def stack_measures(measures: Sequence[Measures[float]]) -> Measures[FloatArray]:
    """Convert the measures of several stops to one record with an array in each field."""
    return Measures(*np.array(measures).reshape(-1, len(Measures._fields)).T)


@dataclass(frozen=True, eq=False)
class AuditorySignal:
    """A recording normalized to the auditory front end's level, with cached band powers."""

    samples: Frames

    @cached_property
    def power(self) -> Frames:
        """The filter bank's output power, shape (frames, channels)."""
        return compute_band_power(self.samples)

    @cached_property
    def voice_bar(self) -> FloatArray:
        """The power below 330 Hz in each frame, relative to its maximum."""
        return self._compute_relative_power(_VOICE_BAR_BAND)

    @cached_property
    def first_formant(self) -> FloatArray:
        """The power from 400 to 1000 Hz in each frame, relative to its maximum."""
        return self._compute_relative_power(_F1_BAND)

    def _compute_relative_power(self, band: BoolArray) -> FloatArray:
        power = self.power[:, band].sum(axis=1) + POWER_FLOOR
        return power / power.max()

    def compute_cochleagram(self, start: int, stop: int, level: float | None = None) -> Cochleagram:
        """Compute the cochleagram of frames `start` to `stop` in isolation, at RMS `level` if given.

        In context, hair-cell adaptation to the preceding vowel would mask a weak burst.
        """
        samples = slice_clamped(self.samples, start * HOP_SAMPLES, stop * HOP_SAMPLES)
        return cochleagram(at_level(samples, level) if level else np.asarray(samples, np.float32))


def measure_stop(
    signal: AuditorySignal, bounds: LabeledBounds, landmarks: Landmarks, peaks: PeakSource | None = None
) -> Measures[float]:
    """Compute the measures of one stop.

    Args:
        signal: The recording.
        bounds: The stop's labeled boundaries and context.
        landmarks: The stop's detected landmarks.
        peaks: The source of BF, DRHF and LINP. By default BF is from the filter bank, and the others from the ALSD.
    """
    closure, release, onset, released = landmarks
    span = release - to_frames(2), max(min(onset - to_frames(2), release + to_frames(16)), release + to_frames(10))
    response = getattr(signal.compute_cochleagram(*span, _BURST_RMS), peaks or "alsd").mean(axis=0)
    burst = _compute_spectrum(signal, release, release + min(max(onset - release - 1, to_frames(6)), to_frames(20)))
    sonorant_after = is_sonorant(bounds.after)
    oral_before = bounds.before in _ORAL_SONORANTS
    before = track_formants(signal.samples, closure * HOP_SAMPLES, -1) if oral_before else _NO_TRACKS
    after = track_formants(signal.samples, onset * HOP_SAMPLES, 1) if sonorant_after else _NO_TRACKS
    vowel = _compute_spectrum(signal, onset + to_frames(6), onset + to_frames(36))
    after_pause = bounds.before == "pause"  # Then the closure's start is inaudible, and is labeled at the release.
    lead = to_frames(12) if after_pause else min(max(release - closure, to_frames(4)), to_frames(12))
    prevoicing = _to_db(slice_clamped(signal.voice_bar, release - lead, release - to_frames(2)).mean())
    return Measures(
        released=float(released),
        closure_ms=1000 * FRAME_SHIFT * (release - closure),
        vot_ms=1000 * FRAME_SHIFT * (onset - release),
        prevoicing=prevoicing,
        bf=float(CHANNEL_FREQUENCIES[_find_peak(response if peaks else burst)]) * released,
        vf2=float(after[0, 0]),
        mnss=float(np.diff(signal.compute_cochleagram(*span).rate).max()) / RESTING_RATE * released,
        drhf=float(response[_find_peak(response)] - response[-3:].mean()) * released,
        linp=_compute_linp(response) * released,
        f2_before=compute_transition(before[:, 0]),
        f2_after=compute_transition(after[:, 0]),
        spread_before=_compute_spread(before),
        spread_after=_compute_spread(after),
        sonorant_after=float(sonorant_after),
        voice_bar=prevoicing if after_pause else _measure_voice_bar(signal, bounds, closure),
        burst_db=float(burst[_find_peak(burst)] - vowel.max()) * released * sonorant_after,
        compactness=_compute_linp(burst) * released,
        peak_at_f2=_measure_peak_at(burst, after[0, 0]) * released if after[0, 0] else 0.0,
        gap_before=float(before[0, 1] - before[0, 0]) if before[0].all() else 0.0,
        approximant_after=float(bounds.after == "approximant"),
        obstruent_before=float(bounds.before in ("fricative", "stop")),
        pause_before=float(after_pause),
    )


def _to_db(power_ratio: float | np.floating) -> float:
    return 10 * math.log10(power_ratio)


def _measure_voice_bar(signal: AuditorySignal, bounds: LabeledBounds, closure: int) -> float:
    """Subtract half the preceding vowel's level, since a loud vowel reverberates even into a voiceless closure."""
    level = _to_db(slice_clamped(signal.voice_bar, closure + to_frames(20), closure + to_frames(36)).mean())
    if is_sonorant(bounds.before):
        level -= _to_db(slice_clamped(signal.first_formant, closure - to_frames(80), closure).max()) / 2
    return level


def _compute_spectrum(signal: AuditorySignal, start: int, stop: int) -> FloatArray:
    """Return the mean spectrum in dB, smoothed across channels to suppress the random peaks of a short burst."""
    power = slice_clamped(signal.power, start, stop).mean(axis=0)
    return to_decibels(np.convolve(slice_clamped(power, -1, len(power) + 1), [0.25, 0.5, 0.25], "valid"))


def _find_peak(spectrum: FloatArray) -> int:
    """Return the channel of the largest peak above the voice bar and F1."""
    return _MIN_BURST_CHANNEL + int(spectrum[_MIN_BURST_CHANNEL:].argmax())


def _compute_linp(spectrum: FloatArray) -> float:
    peak = _find_peak(spectrum)
    return float((spectrum[peak] - spectrum[peak + 1 : peak + 11]).sum() / 10)


def _measure_peak_at(spectrum: FloatArray, hertz: float) -> float:
    """Return the prominence in dB near `hertz`. A velar burst peaks at F2 or F3; an alveolar burst peaks higher."""
    channel = int(np.abs(CHANNEL_FREQUENCIES - hertz).argmin())
    higher = spectrum[min(channel + 5, len(spectrum) - 2) :]
    return float(slice_clamped(spectrum, channel - 1, channel + 4).max() - higher.max())


def _compute_spread(tracks: FloatArray) -> float:
    """Return the divergence in Hz if F2 falls and F3 rises, as they do out of a velar pinch, and otherwise 0."""
    fall, rise = -compute_transition(tracks[:, 0]), compute_transition(tracks[:, 1])
    return fall + rise if fall > 0 and rise > 0 else 0.0
