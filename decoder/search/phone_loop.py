"""Phone recognition with an unconstrained phone loop."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, SPECIAL_PHONES, STATES_PER_PHONE, StateTying
from decoder.features.logmel import Frames
from decoder.graph.search_graph import SILENCE_ID, HmmStateSequences, SearchGraph, VariantWeights
from decoder.lattice.acceptor import find_best_path
from decoder.lattice.lattice import Lattice
from decoder.runtime.arrays import IntArray
from decoder.runtime.jit import jit_compile
from decoder.search.beam import run_beam_search

_MAX_ARCS_PER_FRAME = 40.0


@dataclass(frozen=True, eq=False)
class PhoneLoop:
    """A phone loop over units: monophone HMM states, each with the maximum score of the tied states that it covers.

    Attributes:
        tying: The acoustic model's state tying.
        penalty: The insertion penalty of each phone, in natural-log units.
        beam: The search beam.
    """

    tying: StateTying
    penalty: float = 1.5
    beam: float = 4.0

    @property
    def phone_names(self) -> tuple[str, ...]:
        """The phone of each variant id of `graph`, silence last."""
        return (*self.tying.phones[len(SPECIAL_PHONES) :], self.tying.phones[SILENCE_STATE])

    @cached_property
    def unit_of_state(self) -> IntArray:
        """The unit id of each tied state."""
        units = np.empty(self.tying.state_count, np.int32)
        units[self.tying.table] = StateTying.from_monophones(self.tying.phones[len(SPECIAL_PHONES) :]).table
        return units

    @cached_property
    def graph(self) -> SearchGraph:
        """The loop, in which variant i is the language's phone i."""
        phones = np.arange(len(self.tying.phones) - len(SPECIAL_PHONES))
        units = len(SPECIAL_PHONES) + np.arange(len(phones) * STATES_PER_PHONE).reshape(-1, STATES_PER_PHONE)
        return SearchGraph.build_loop(HmmStateSequences.from_lists([*units.tolist(), [SILENCE_STATE]]), phones)

    @cached_property
    def weights(self) -> VariantWeights:
        """The insertion penalties, as grammar weights."""
        penalties = np.where(self.graph.word < 0, 0.0, -self.penalty)
        return VariantWeights(np.zeros_like(penalties), penalties)

    def compute_unit_scores(self, scores: Frames) -> Frames:
        """Max-pool `scores` (frames, tied states) into (frames, units)."""
        return _pool_scores(scores, self.unit_of_state, int(self.unit_of_state.max()) + 1)

    def generate_lattice(self, units: Frames, lattice_beam: float = 0.0) -> Lattice | None:
        """Decode the output of `compute_unit_scores`. Return None if the audio is too short for any phone."""
        return run_beam_search(
            self.graph,
            self.weights,
            units,
            beam=self.beam,
            lattice_beam=lattice_beam,
            max_arcs_per_frame=_MAX_ARCS_PER_FRAME,
        )

    def find_best_phones(self, lattice: Lattice) -> list[tuple[str, int, int]]:
        """Return (phone, start frame, exclusive end frame) for each phone or silence on the best path."""
        path, names = find_best_path(lattice.to_acceptor()), self.phone_names
        spans = np.column_stack([lattice.variant, lattice.start_frame, lattice.end_frame])[path]
        return [(names[phone], start, stop) for phone, start, stop in spans.tolist()]

    def recognize(self, scores: Frames) -> list[tuple[str, int, int]]:
        """Decode `scores` (frames, tied states) into the spans of `find_best_phones`, without silences."""
        lattice, silence = self.generate_lattice(self.compute_unit_scores(scores)), self.phone_names[SILENCE_ID]
        return [span for span in self.find_best_phones(lattice) if span[0] != silence] if lattice else []


@jit_compile
def _pool_scores(scores: Frames, unit_of_state: IntArray, unit_count: int) -> Frames:
    pooled = np.full((len(scores), unit_count), -np.inf, np.float32)
    for frame in range(len(scores)):
        is_repeated = frame > 0  # A network's upsampled scores repeat each output frame.
        for state in range(len(unit_of_state) if is_repeated else 0):
            is_repeated &= scores[frame, state] == scores[frame - 1, state]
        if is_repeated:
            pooled[frame] = pooled[frame - 1]
            continue
        for state, unit in enumerate(unit_of_state):
            pooled[frame, np.uint32(unit)] = max(pooled[frame, np.uint32(unit)], scores[frame, state])
    return pooled
