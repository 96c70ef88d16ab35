"""The layout of a lattice for plotting: competing variants as bars on a time axis, stacked in lanes."""

from collections.abc import Callable
from typing import NamedTuple

from corpora import Seconds
from decoder.lattice.acceptor import compute_arc_posteriors
from decoder.lattice.lattice import Lattice
from lexicon import Lexicon, Variant

_MIN_POSTERIOR = 0.005
_MAX_LANES = 6


class Bar(NamedTuple):
    """One variant over a time range, with the summed posterior of its arcs. Lane 0 is the top."""

    variant: Variant
    start: Seconds
    end: Seconds
    posterior: float
    lane: int = 0


def lay_out_lattice(lattice: Lattice, lexicon: Lexicon, frame_to_time: Callable[[int], Seconds]) -> list[Bar]:
    """Merge overlapping arcs of one variant into bars, and assign lanes in order of decreasing posterior."""
    posteriors, _ = compute_arc_posteriors(lattice.to_acceptor())
    columns = (posteriors, lattice.variant, lattice.start_frame, lattice.end_frame)
    arcs = zip(*(column.tolist() for column in columns), strict=True)
    merged: list[Bar] = []
    for posterior, variant_id, start, end in sorted((arc for arc in arcs if arc[1] >= 0), reverse=True):
        bar = Bar(lexicon.variants[variant_id], frame_to_time(start), frame_to_time(end), posterior)
        for index, other in enumerate(merged):
            if other.variant == bar.variant and _compute_overlap(other, bar) > 0.5:
                merged[index] = other._replace(posterior=min(1.0, other.posterior + posterior))
                break
        else:
            merged.append(bar)

    bars: list[Bar] = []
    for bar in sorted(merged, key=lambda bar: -bar.posterior):
        occupied_lanes = {other.lane for other in bars if _compute_overlap(other, bar) > 0.1}
        lane = min(set(range(_MAX_LANES + 1)) - occupied_lanes)
        if bar.posterior >= _MIN_POSTERIOR and lane < _MAX_LANES:
            bars.append(bar._replace(lane=lane))
    return bars


def _compute_overlap(bar: Bar, other: Bar) -> float:
    """Return the overlap as a fraction of the shorter bar."""
    min_duration = min(bar.end - bar.start, other.end - other.start)
    return (min(bar.end, other.end) - max(bar.start, other.start)) / max(min_duration, 0.01)
