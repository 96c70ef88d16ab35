"""L o G of a transcript, built without the FST compiler."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

import numpy as np

from decoder.graph.search_graph import SILENCE_ID
from decoder.runtime.errors import DecoderError
from lexicon.grammar.network import END, START, VariantGraph, WordFst

MAX_NODES = 100_000


class FillerPlacement(Enum):
    """Where speech that the transcript omits may occur."""

    NOWHERE = auto()
    AT_ENDS = auto()
    ANYWHERE = auto()


def build_transcript_graph(
    fst: WordFst, variant_ids: Mapping[str, Sequence[int]], filler_id: int, placement: FillerPlacement
) -> VariantGraph:
    """Determinize `fst` by subset construction, with one arc for each variant and a silence loop at each node.

    Args:
        fst: The word sequences that the transcript allows. Its outputs and weights are ignored.
        variant_ids: The variant ids of each word of `fst`.
        filler_id: The variant id of the filler.
        placement: Which nodes get a filler loop.

    Raises:
        DecoderError: If the graph has more than `MAX_NODES` nodes.
    """
    epsilon_targets, word_arcs = defaultdict(list), defaultdict(list)
    for arc in fst.arcs:
        if arc.word:
            word_arcs[arc.source].append(arc)
        else:
            epsilon_targets[arc.source].append(arc.target)

    def compute_closure(states: Iterable[int]) -> frozenset[int]:
        reached = frontier = set(states)
        while frontier:
            frontier = {target for state in frontier for target in epsilon_targets[state]} - reached
            reached = reached | frontier
        return frozenset(state for state in reached if state == END or word_arcs[state])

    subsets = [compute_closure([START])]
    node_ids, arcs = {subsets[0]: 0}, []
    for node, subset in enumerate(subsets):  # The loop appends to `subsets`.
        if node == MAX_NODES:
            raise DecoderError(f"the transcript's graph exceeds the limit of {MAX_NODES} nodes")
        arcs.append((node, node, SILENCE_ID))
        is_end = node == 0 or END in subset
        if placement is FillerPlacement.ANYWHERE or (placement is FillerPlacement.AT_ENDS and is_end):
            arcs.append((node, node, filler_id))
        targets_by_word = defaultdict(list)
        for arc in (arc for state in subset for arc in word_arcs[state]):
            targets_by_word[arc.word].append(arc.target)
        for word, targets in sorted(targets_by_word.items()):
            if (target := compute_closure(targets)) not in node_ids:
                node_ids[target] = len(subsets)
                subsets.append(target)
            arcs += [(node, node_ids[target], variant_id) for variant_id in variant_ids[word]]
    final = np.array([0.0 if END in subset else -np.inf for subset in subsets])
    return VariantGraph(np.array(arcs, np.int32), np.zeros(len(arcs)), final)
