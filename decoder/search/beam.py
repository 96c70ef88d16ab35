"""Viterbi beam search that generates exact lattices.

The forward pass makes a *record* of each graph node that is reached after each output frame, with its best score, and
lists the arcs that may end there. The backward pass walks back from each such ending that is within the lattice beam to
every start that is. The lattice therefore holds all surviving paths within `lattice_beam` of the best, not only each
word's best start. An epsilon arc's weight is added to the word arc that follows it, so the lattice has no epsilon arcs.

Silence never follows silence, so each record has two scores: by any arc, and by a word arc.
"""

from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, STATES_PER_PHONE
from decoder.graph.prefix_tree import NONE, PrefixTree, compute_weight_bounds
from decoder.graph.search_graph import SILENCE_ID, EpsilonArcs, SearchGraph, VariantWeights
from decoder.lattice.arc_viterbi import init_backward_viterbi, step_backward_viterbi
from decoder.lattice.lattice import Lattice
from decoder.runtime.arrays import BoolArray, FloatArray, IntArray
from decoder.runtime.jit import jit_compile
from decoder.search.look_ahead import TYPICAL_WORD_COST, estimate_future_scores
from decoder.search.tokens import advance_tokens, allocate_tokens, put_token

_SCORE_TOLERANCE = 1e-6
_UNBOUNDED = 1e30
_MIN_BUDGET_FRAMES = 100
"""A shorter utterance may have as many lattice arcs as one of this many output frames."""
_MIN_LATTICE_BEAM = 0.01
_BEAM_ADAPTATION_RATE = 0.5
"""The beam changes in each frame by this times the log of `target_token_count` over the number of tokens."""
_INITIAL_BEAM_FRACTION = 0.6
"""Where the beam may have to narrow, it starts at this fraction. At full width, the first frames cost the most."""
_MIN_BEAM_FRACTION = 0.4
_BY_ANY, _BY_WORD = range(2)


class _Arcs(NamedTuple):
    """The graph as the kernels read it. Arc a passes through `states[begin[a]:end[a]]`."""

    source: IntArray
    target: IntArray
    weight: FloatArray
    is_silence: BoolArray
    begin: IntArray
    end: IntArray
    states: IntArray
    epsilons: EpsilonArcs


class _Trellis(NamedTuple):
    """The result of the forward pass.

    Attributes:
        first_record: (frames + 2,). The records after t frames are from `first_record[t]` up to `first_record[t + 1]`.
        node: (records,), the graph node.
        alpha: (records, 2), the best score from the start, `_BY_ANY` arc and `_BY_WORD` arc.
        frame_best: (frames + 1,), an upper bound on the score of any path after t frames.
        endings: (endings, 4), the frame count, record, arc and score of each arc ending, in order of time.
    """

    first_record: IntArray
    node: IntArray
    alpha: FloatArray
    frame_best: FloatArray
    endings: FloatArray


def run_beam_search(
    graph: SearchGraph,
    weights: VariantWeights,
    scores: FloatArray,
    *,
    beam: float,
    lattice_beam: float,
    subsampling_factor: int = 1,
    target_token_count: float = _UNBOUNDED,
    max_arcs_per_frame: float = np.inf,
    is_partial: bool = False,
    scorer_name: str = "",
) -> Lattice | None:
    """Decode acoustic scores into a lattice of variants.

    Args:
        graph: The search graph.
        weights: The variants' log weights. Minus infinity removes a variant.
        scores: (output frames, states), scaled log scores.
        beam: A token whose outlook is this far below the frame's best is pruned.
        lattice_beam: The lattice holds the paths that score within this of the best.
        subsampling_factor: The number of feature frames that an output frame covers.
        target_token_count: The beam narrows while a frame has more tokens than this.
        max_arcs_per_frame: Mismatched audio gives many paths similar scores, so `lattice_beam` is narrowed until the
            lattice is this small, which bounds the time of the later stages.
        is_partial: Whether the utterance continues, so that a path may end at any node.
        scorer_name: The key of the acoustic scores in the lattice.

    Returns:
        None if the audio is too short for any path.
    """
    weight, is_silence = weights.compute_arc_weights(graph), graph.variant == SILENCE_ID
    arcs = _Arcs(graph.source, graph.target, weight, is_silence, *graph.spans, graph.chains.states, graph.epsilons)
    final = np.zeros_like(graph.final) if is_partial else graph.final
    max_step, tree = min(subsampling_factor, STATES_PER_PHONE), graph.prefix_tree
    look_ahead = compute_weight_bounds(tree, weight), *estimate_future_scores(scores, max_step, graph.state_transitions)
    # Pruning can lose every path that ends in a final node.
    for pruning in ((beam, target_token_count), (2 * beam, 10 * target_token_count), (_UNBOUNDED, _UNBOUNDED)):
        width, token_count = (float(min(value, _UNBOUNDED)) for value in pruning)
        trellis = _run_forward_pass(scores, max_step, arcs, tree, *look_ahead, width, token_count, float(lattice_beam))
        last_records = slice(trellis.first_record[-2], None)
        last_weights = final[trellis.node[last_records]]
        if np.isfinite(best := (trellis.alpha[last_records, _BY_ANY] + last_weights).max(initial=-np.inf)):
            break
    else:
        return None
    while True:
        cutoff = max(best - lattice_beam - _SCORE_TOLERANCE, -_UNBOUNDED)
        is_limited = lattice_beam > _MIN_LATTICE_BEAM
        limit = max_arcs_per_frame * max(len(scores), _MIN_BUDGET_FRAMES) if is_limited else np.inf
        beta, suffix = np.full(trellis.alpha.shape, -np.inf), np.empty(graph.max_chain_length + 1)
        beta[last_records] = last_weights[:, None]
        if len(table := _run_backward_pass(scores, max_step, arcs, trellis, beta, suffix, cutoff, limit)):
            return _build_lattice(table, trellis, graph, weights, final, subsampling_factor, scorer_name)
        if limit == np.inf:
            return None  # The scores are so large that rounding has lost the path.
        lattice_beam *= 0.7


def _build_lattice(
    table: FloatArray,
    trellis: _Trellis,
    graph: SearchGraph,
    weights: VariantWeights,
    final: FloatArray,
    subsampling_factor: int,
    scorer_name: str,
) -> Lattice:
    """Number the records in the backward pass's `table`, and keep the best of parallel arcs of one variant."""
    records, nodes = np.unique(table[:, :2].T.ravel().astype(np.intp), return_inverse=True)
    source, target = nodes.astype(np.int32).reshape(2, -1)
    frame, arc = np.searchsorted(trellis.first_record, records, side="right") - 1, table[:, 2].astype(np.intp)
    variant = graph.variant[arc]
    grammar = weights.grammar[variant] + graph.weight[arc] + table[:, 4]
    grammar += np.where(frame[target] == frame[-1], final[graph.target[arc]], 0.0)
    order = np.lexsort((-grammar, variant, target, source))
    order = order[np.diff(np.stack([source, target, variant])[:, order], prepend=-2).any(axis=0)]
    return Lattice(
        source=source[order],
        target=target[order],
        frame=frame * subsampling_factor,
        variant=variant[order],
        word=graph.word[variant[order]],
        acoustic={scorer_name: table[order, 3]},
        pronunciation=weights.pronunciation[variant[order]],
        grammar=grammar[order],
        subsampling_factor=subsampling_factor,
        graph_node=trellis.node[records],
    ).with_single_pauses()


@jit_compile
def _run_forward_pass(
    scores: FloatArray,
    max_step: int,
    arcs: _Arcs,
    tree: PrefixTree,
    weight_bounds: FloatArray,
    future: FloatArray,
    future_from_start: FloatArray,
    max_beam: float,
    target_token_count: float,
    lattice_beam: float,
) -> _Trellis:
    _, target, weight, is_silence, _, _, _, (first_epsilon, epsilon_target, epsilon_weight) = arcs
    _, _, _, _, first_arc, next_arc = tree
    slot = np.empty(len(first_arc), np.uint32)
    tokens, next_tokens, roots = allocate_tokens(slot), allocate_tokens(slot), allocate_tokens(slot)
    first_record, frame_best = np.ones(len(scores) + 2, np.int64), np.full(len(scores) + 1, -np.inf)
    first_record[0] = frame_best[0] = 0
    record_of_node = np.full(len(first_epsilon) - 1, NONE)
    record_node, alpha, endings = [0], [0.0, 0.0], [0.0][:0]
    count, beam = 0, max_beam if target_token_count >= len(slot) else _INITIAL_BEAM_FRACTION * max_beam

    for time in range(len(scores)):
        frame = (tree, weight_bounds, scores[time], future[time], max_step, beam)
        count, best = advance_tokens(tokens, count, next_tokens, 0, -np.inf, *frame)

        # Words start at each node that was just reached, and at the targets of its epsilon arcs.
        root_count, floor = 0, best - beam - future_from_start[time]
        for record in range(first_record[time], first_record[time + 1]):
            node = record_node[record]
            for kind in (_BY_ANY, _BY_WORD):
                root_count = put_token(roots, root_count, 2 * node + kind, alpha[2 * record + kind])
            for index in range(first_epsilon[node], first_epsilon[node + 1]):
                root, score = 2 * epsilon_target[index], alpha[2 * record + _BY_ANY] + epsilon_weight[index]
                if score + weight_bounds[root] >= floor:
                    root_count = put_token(roots, root_count, root, score)
        count, best = advance_tokens(roots, root_count, next_tokens, count, best, *frame)
        tokens, next_tokens = next_tokens, tokens
        beam += _BEAM_ADAPTATION_RATE * np.log(target_token_count / max(count, 1))
        beam = min(max(beam, _MIN_BEAM_FRACTION * max_beam), max_beam)

        # An arc may end if a typical word or a silence after it stays within the beam.
        floor = -_UNBOUNDED
        if time + 1 < len(scores):
            onward = max(future_from_start[time + 1] - TYPICAL_WORD_COST, future[time + 1, SILENCE_STATE])
            floor = max(floor, best - beam - onward)
        token_nodes, token_scores, _ = tokens
        for index in range(count):
            frame_best[time + 1] = max(frame_best[time + 1], token_scores[index] + weight_bounds[token_nodes[index]])
            arc = first_arc[token_nodes[index]]
            while arc != NONE:
                score = token_scores[index] + weight[arc]
                if score >= floor:
                    if record_of_node[target[arc]] < first_record[time + 1]:
                        record_of_node[target[arc]] = len(record_node)
                        record_node.append(target[arc])
                        alpha.append(-np.inf)
                        alpha.append(-np.inf)
                    record, last_kind = record_of_node[target[arc]], _BY_ANY if is_silence[arc] else _BY_WORD
                    for kind in range(last_kind + 1):
                        alpha[2 * record + kind] = max(alpha[2 * record + kind], score)
                    if score >= alpha[2 * record + last_kind] - lattice_beam:
                        for value in (time + 1.0, float(record), float(arc), score):
                            endings.append(value)
                arc = next_arc[arc]
        first_record[time + 2] = len(record_node)
    alpha_table, ending_table = np.array(alpha).reshape(-1, 2), np.array(endings).reshape(-1, 4)
    return _Trellis(first_record, np.array(record_node), alpha_table, frame_best, ending_table)


@jit_compile
def _run_backward_pass(
    scores: FloatArray,
    max_step: int,
    arcs: _Arcs,
    trellis: _Trellis,
    beta: FloatArray,
    suffix: FloatArray,
    cutoff: float,
    limit: float,
) -> FloatArray:
    """Return the arcs of all paths that score at least `cutoff`, or none if there are more than `limit`.

    The columns are the source record, the target record, the graph arc, the acoustic score and the epsilon weight.
    """
    source, _, weight, is_silence, begin, end, states, (first_epsilon, epsilon_target, epsilon_weight) = arcs
    first_record, record_node, alpha, frame_best, endings = trellis
    table = [0.0][:0]
    for index in range(len(endings) - 1, -1, -1):
        end_frame, target, arc = int(endings[index, 0]), int(endings[index, 1]), int(endings[index, 2])
        neighbour = _BY_WORD if is_silence[arc] else _BY_ANY
        after = beta[target, neighbour]
        if endings[index, 3] + after < cutoff:
            continue
        if len(table) > 5 * limit:
            return np.empty((0, 5))
        chain = states[begin[arc] : end[arc]]
        init_backward_viterbi(suffix, len(chain))
        for time in range(end_frame - 1, -1, -1):
            # No path does better up to here than the frame's best, so this floor loses nothing.
            if not step_backward_viterbi(suffix, chain, scores[time], max_step, cutoff - after - frame_best[time + 1]):
                break
            onward = weight[arc] + suffix[0] + after
            for record in range(first_record[time], first_record[time + 1]):
                if alpha[record, neighbour] + onward < cutoff:  # An epsilon arc can only lower the score.
                    continue
                node, epsilon = record_node[record], 0.0
                if node != source[arc]:
                    low, high = first_epsilon[node], first_epsilon[node + 1]
                    position = low + np.searchsorted(epsilon_target[low:high], source[arc])
                    if position == high or epsilon_target[position] != source[arc]:
                        continue
                    epsilon = epsilon_weight[position]
                if alpha[record, neighbour] + epsilon + onward >= cutoff:
                    for kind in range(1 if is_silence[arc] else 2):
                        beta[record, kind] = max(beta[record, kind], epsilon + onward)
                    for value in (float(record), float(target), float(arc), suffix[0], float(epsilon)):
                        table.append(value)
    return np.array(table).reshape(-1, 5)
