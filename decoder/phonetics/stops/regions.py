"""Gaussian decision regions for a stop's place of articulation."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoder.phonetics.stops.measures import Measures
from decoder.runtime.arrays import FloatArray, IntArray

_PRIOR_COUNT = 20
"""The pseudo-count with which each covariance is shrunk toward the pooled covariance."""
_MIN_VARIANCE = 1e-3
_MIN_BURST_MS = 6
"""A shorter burst is usually a vowel onset after a flap or glottal stop that was aligned as T or D."""


class Axis(NamedTuple):
    """One dimension of the feature space, and the conditions under which it is defined."""

    label: str
    """A format string for the measure's value."""
    transform: Callable[[FloatArray], FloatArray]
    """Maps the measure to a roughly normal distribution with a standard deviation of about 1 or less."""
    needs_burst: bool
    needs_vf2: bool


def _to_log_frequency(hertz: FloatArray) -> FloatArray:
    return np.log(np.maximum(hertz, 1.0) / 1500)


def _to_bels(decibels: FloatArray) -> FloatArray:
    return decibels / 10


def _scale_transition(hertz: FloatArray) -> FloatArray:
    return np.clip(hertz / 500, -1, 1)


def _scale_gap(gap: FloatArray) -> FloatArray:
    """Map a gap of 900 Hz or more, which is no velar pinch, to the same value as a missing one."""
    return np.where(gap > 0, np.log(np.clip(gap / 900, 0.2, 1)), 0)


AXES = {
    "bf": Axis("BF of {:.0f} Hz", _to_log_frequency, True, False),
    "vf2": Axis("VF2 of {:.0f} Hz", _to_log_frequency, False, True),
    "drhf": Axis("DRHF of {:.2f}", np.asarray, True, False),
    "compactness": Axis("a compactness of {:.0f} dB", _to_bels, True, False),
    "burst_db": Axis("a burst {:+.0f} dB from the sonorant", _to_bels, True, True),
    "peak_at_f2": Axis("a peak at F2 of {:+.0f} dB", _to_bels, True, True),
    "vot_ms": Axis("VOT of {:.0f} ms", lambda milliseconds: np.log(milliseconds + 4), True, True),
    "f2_before": Axis("F2's move of {:+.0f} Hz back from the closure", _scale_transition, False, False),
    "f2_after": Axis("F2's move of {:+.0f} Hz after the onset", _scale_transition, False, True),
    "gap_before": Axis("a gap of {:.0f} Hz from F2 to F3", _scale_gap, False, False),
}
PAPER_AXES = ("bf", "vf2")
"""The axes of the paper's Fig. 4, and the only ones in file format 1."""


@dataclass(frozen=True, eq=False)
class Regions:
    """One Gaussian for each stop, over a prefix of `AXES`. The field names are keys of stored files."""

    log_priors: FloatArray
    """(voicing, place)"""
    means: FloatArray
    """(voicing, place, axes)"""
    covariances: FloatArray
    """(voicing, place, axes, axes)"""

    @classmethod
    def fit(cls, stops: Measures[FloatArray], labels: IntArray, axis_count: int) -> Regions:
        """Fit the Gaussians on the first `axis_count` axes. The two stops of each place share a covariance."""
        log_priors = np.log(np.bincount(labels, minlength=6) + 1.0).reshape(2, 3)
        complete = (stops.vot_ms > _MIN_BURST_MS) & (stops.vf2 > 0)
        points, one_hot = _build_features(stops)[complete, :axis_count], np.eye(6)[labels[complete]]
        counts, total = one_hot.sum(axis=0), max(len(points), 1)
        means = (one_hot.T @ points + points.sum(axis=0) / total) / (counts[:, None] + 1)
        deviations = points - one_hot @ means
        by_stop = np.einsum("sc,si,sj->cij", one_hot, deviations, deviations)
        scatter = by_stop.reshape(2, 3, axis_count, axis_count).sum(axis=0)
        weights = counts.reshape(2, 3).sum(axis=0)[:, None, None] + _PRIOR_COUNT
        covariances = (scatter + _PRIOR_COUNT * scatter.sum(axis=0) / total) / weights
        covariances += _MIN_VARIANCE * np.eye(axis_count)
        return cls(log_priors, means.reshape(2, 3, -1), np.array([covariances, covariances]))

    @property
    def axes(self) -> list[str]:
        """The names of the fitted axes."""
        return list(AXES)[: self.means.shape[-1]]

    def compute_scores(self, stops: Measures[FloatArray], voiced: IntArray, axes: Collection[str] = AXES) -> FloatArray:
        """Return log scores (stops, places) given each stop's voicing, using those `axes` that are defined for it."""
        scores, points = self.log_priors[voiced], _build_features(stops)
        for voicing, burst, vf2 in itertools.product(range(2), repeat=3):
            mask = (voiced == voicing) & (stops.released == burst) & ((stops.vf2 > 0) == vf2)
            used = [
                index
                for index, name in enumerate(self.axes)
                if name in axes and burst >= AXES[name].needs_burst and vf2 >= AXES[name].needs_vf2
            ]
            deviations = points[mask][:, used] - self.means[voicing][:, None, used]
            covariances = self.covariances[voicing][:, used][..., used]
            distances = (deviations @ np.linalg.inv(covariances) * deviations).sum(axis=2)
            scores[mask] -= 0.5 * (distances.T + np.linalg.slogdet(covariances)[1])
        return scores

    def explain(self, stops: Measures[FloatArray], voiced: IntArray) -> list[str]:
        """Return the reason for each stop's region: BF and VF2, or the measure that most overrules them."""
        indices = np.arange(len(voiced))
        best, preliminary = (self.compute_scores(stops, voiced, axes).argmax(axis=1) for axes in (AXES, PAPER_AXES))
        ablated = np.array([self.compute_scores(stops, voiced, set(AXES) - {name}) for name in AXES])
        margins = (ablated[:, indices, best] - ablated[:, indices, preliminary])[len(PAPER_AXES) :]
        reasons = []
        for index, name in enumerate(np.array([*AXES])[len(PAPER_AXES) + margins.argmin(axis=0)]):
            values = [(axis, getattr(stops, axis)[index]) for axis in (*PAPER_AXES, name)]
            plane = " and ".join(AXES[axis].label.format(value) for axis, value in values[:-1] if value)
            if best[index] == preliminary[index]:
                reasons.append(f"the region of {plane}" if plane else "no cue against the commonest place: a guess")
            else:
                reasons.append(f"{AXES[name].label.format(values[-1][1])} outweighs {plane or 'the commonest place'}")
        return reasons


def _build_features(stops: Measures[FloatArray]) -> FloatArray:
    return np.column_stack([axis.transform(getattr(stops, name)) for name, axis in AXES.items()])
