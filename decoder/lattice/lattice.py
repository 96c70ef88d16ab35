"""The lattice of pronunciation variants, with separate scores on each arc."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from decoder.graph.search_graph import SILENCE_ID, HmmStateSequences
from decoder.lattice.acceptor import Acceptor
from decoder.lattice.arc_viterbi import align_state_positions, score_segments
from decoder.runtime.arrays import FloatArray, IntArray
from lexicon import Lexicon

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True, eq=False)
class Lattice:
    """An acyclic graph whose arcs are variants or silences. Scores are natural logs, and greater is better.

    Nodes are numbered in time order from 0, and those at the last frame are final. Arcs are sorted by source.

    Attributes:
        source: Each arc's source node.
        target: Each arc's target node.
        frame: Each node's time, in 10 ms frames.
        variant: Each arc's variant id, or `SILENCE_ID`.
        word: Each arc's word id.
        acoustic: Each arc's acoustic score by scorer name, already multiplied by the scorer's weight.
        pronunciation: Each arc's log weight under the decision rule.
        grammar: Each arc's grammar score.
        subsampling_factor: Frames per output frame of the scores.
        graph_node: Each node's node in the search graph, if a search generated the lattice.
    """

    source: IntArray
    target: IntArray
    frame: IntArray
    variant: IntArray
    word: IntArray
    acoustic: dict[str, FloatArray]
    pronunciation: FloatArray
    grammar: FloatArray
    subsampling_factor: int = 1
    graph_node: IntArray | None = None

    @property
    def start_frame(self) -> IntArray:
        """Each arc's first frame."""
        return self.frame[self.source]

    @property
    def end_frame(self) -> IntArray:
        """Each arc's end frame, exclusive."""
        return self.frame[self.target]

    def with_pronunciations(self, log_weights: FloatArray) -> Lattice:
        """Return the same paths under another rule or speaker, given a log weight for each variant."""
        return replace(self, pronunciation=np.where(self.variant == SILENCE_ID, 0.0, log_weights[self.variant]))

    def with_scorer(self, name: str, scores: FloatArray, chains: HmmStateSequences) -> Lattice:
        """Return a copy with another scorer's `scores` (output frames, states), realigned within each arc."""
        factor = self.subsampling_factor
        start, end = self.start_frame // factor, self.end_frame // factor
        arc_scores = score_segments(scores, self.variant, start, end, *chains, factor)
        return replace(self, acoustic={**self.acoustic, name: arc_scores})

    def with_single_pauses(self) -> Lattice:
        """Remove the paths that gain score by splitting one pause into several, as when P(pause) > 0.5.

        A node between two such silence arcs is duplicated. Incoming silence leads to the copy, which only words leave.
        """
        is_silence = self.variant == SILENCE_ID
        has_bonus, is_split = is_silence & (self.grammar > 0), np.zeros(len(self.frame), bool)
        if not has_bonus.any():
            return self
        is_split[np.intersect1d(self.target[has_bonus], self.source[is_silence])] = True
        new_ids = np.arange(len(is_split)) + np.cumsum(is_split) - is_split
        copied_arcs = np.flatnonzero(is_split[self.source] & ~is_silence)
        source = np.append(new_ids[self.source], new_ids[self.source[copied_arcs]] + 1)
        order = np.argsort(source, kind="stable")
        arcs = np.append(np.arange(len(is_silence)), copied_arcs)[order]
        return Lattice(
            source=source[order].astype(np.int32),
            target=(new_ids[self.target] + (is_split[self.target] & is_silence))[arcs].astype(np.int32),
            frame=np.repeat(self.frame, 1 + is_split),
            variant=self.variant[arcs],
            word=self.word[arcs],
            acoustic={name: scores[arcs] for name, scores in self.acoustic.items()},
            pronunciation=self.pronunciation[arcs],
            grammar=self.grammar[arcs],
            subsampling_factor=self.subsampling_factor,
            graph_node=None if self.graph_node is None else np.repeat(self.graph_node, 1 + is_split),
        )

    @property
    def acoustic_total(self) -> FloatArray:
        """Each arc's acoustic score, summed over the scorers."""
        return sum(self.acoustic.values(), np.zeros(len(self.source)))

    def to_acceptor(self) -> Acceptor:
        """Return an acceptor of variant ids, weighted by the sum of each arc's scores."""
        weight = sum(self.acoustic.values(), self.pronunciation + self.grammar)
        final = np.where(self.frame == self.frame[-1], 0.0, -np.inf)
        return Acceptor(self.source, self.target, self.variant, weight, final)

    def align_frames(self, path: IntArray, scores: FloatArray, chains: HmmStateSequences) -> IntArray:
        """Return each frame's index into `chains.states` along the arcs `path`, given `scores` (frames, states)."""
        start, end = self.frame[self.source[path]], self.frame[self.target[path]]
        return align_state_positions(scores, self.variant[path], start, end, *chains)

    def to_networkx(self, lexicon: Lexicon) -> networkx.MultiDiGraph[int]:
        """Return a graph for drawing and inspection. Nodes have `frame`; edges have `word`, `variant` and scores."""
        import networkx

        graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph()
        graph.add_nodes_from((node, {"frame": frame}) for node, frame in enumerate(self.frame.tolist()))
        for arc, variant_id in enumerate(self.variant.tolist()):
            variant = None if variant_id == SILENCE_ID else lexicon.variants[variant_id]
            graph.add_edge(
                int(self.source[arc]),
                int(self.target[arc]),
                word=variant and variant.word,
                variant=variant and variant.pronunciation,
                acoustic={name: float(scores[arc]) for name, scores in self.acoustic.items()},
                pronunciation=float(self.pronunciation[arc]),
                grammar=float(self.grammar[arc]),
            )
        return graph
