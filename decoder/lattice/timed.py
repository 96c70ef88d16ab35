"""A lattice with the times and acoustic costs that later stages need, so that they do not need the audio."""

from typing import NamedTuple

import numpy as np

from corpora import Seconds
from decoder.features.logmel import FRAME_SHIFT
from decoder.lattice.lattice import Lattice
from decoder.runtime.arrays import FloatArray, IntArray

_MAX_GAP_IN_WORD: Seconds = 0.7
"""Of silence that was removed before decoding."""


class TimedLattice(NamedTuple):
    """A lattice with times in seconds.

    Attributes:
        lattice: The lattice.
        starts: For each node, the start time of its outgoing arcs.
        ends: For each node, the end time of its incoming arcs, which is earlier if silence was removed there.
        normalized_acoustic_costs: For each arc, the result of `compute_normalized_costs`.
        frame_starts: The start time of each frame, if the lattice was decoded from audio.
    """

    lattice: Lattice
    starts: FloatArray
    ends: FloatArray
    normalized_acoustic_costs: FloatArray
    frame_starts: FloatArray | None = None

    @classmethod
    def from_lattice(cls, lattice: Lattice, times: FloatArray, cumulative_best: FloatArray) -> TimedLattice:
        """Add `times` (2, frames), each frame boundary's time as a start and as an end, and the normalized costs."""
        starts, ends = times[:, lattice.frame]
        return cls(lattice, starts, ends, compute_normalized_costs(lattice, cumulative_best), times[0])

    def compute_arc_times(self, arcs: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the start and end times of `arcs`, in seconds.

        Long silences are removed before decoding, so an arc can include frames from both sides of one. It then gets
        the times of the side that holds most of its frames.
        """
        source, target = self.lattice.source[arcs], self.lattice.target[arcs]
        starts, ends = self.starts[source], self.ends[target]
        if self.frame_starts is not None:
            gap_frames = np.flatnonzero(np.diff(self.frame_starts) > _MAX_GAP_IN_WORD) + 1
            start_frames, end_frames = self.lattice.frame[source], self.lattice.frame[target]
            spans_gap = np.searchsorted(gap_frames, start_frames, "right") < np.searchsorted(gap_frames, end_frames)
            for index in np.flatnonzero(spans_gap):
                times = np.unique(self.frame_starts[start_frames[index] : end_frames[index]])
                side = max(np.split(times, np.flatnonzero(np.diff(times) > _MAX_GAP_IN_WORD) + 1), key=len)
                starts[index], ends[index] = side[0], min(ends[index], round(side[-1] + FRAME_SHIFT, 3))
        return starts, ends


def compute_normalized_costs(lattice: Lattice, cumulative_best: FloatArray) -> FloatArray:
    """Return how far each arc's acoustic score lies below that of the best states, per frame.

    Args:
        lattice: The lattice.
        cumulative_best: (output frames + 1,) cumulative sum of each output frame's best state score.
    """
    start, end, factor = lattice.start_frame, lattice.end_frame, lattice.subsampling_factor
    costs = cumulative_best[end // factor] - cumulative_best[start // factor] - lattice.acoustic_total
    return np.maximum(costs, 0.0) / np.maximum(end - start, 1)
