"""Acyclic weighted acceptors, and path sums over them in the tropical (max) and log (sum) semirings."""

import heapq
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

EPSILON = -1
SCORE_TOLERANCE = 1e-6
"""Added to beams, so that rounding does not prune the best path."""
_TIE_TOLERANCE = 1e-9


class Acceptor(NamedTuple):
    """A topologically sorted acceptor: node 0 is the start, every arc leads to a higher node, and `source` is sorted.

    `source`, `target`, `label` and `weight` have one entry per arc. `final` has one per node, which is minus infinity
    unless the node is final. Weights are log scores, so greater is better.
    """

    source: IntArray
    target: IntArray
    label: IntArray
    weight: FloatArray
    final: FloatArray


@jit_compile
def semiring_add(left: float, right: float, log_semiring: bool) -> float:
    """Return log(e^left + e^right) in the log semiring, or the maximum in the tropical semiring."""
    high, low = max(left, right), min(left, right)
    return high + math.log1p(math.exp(low - high)) if log_semiring and low > -np.inf else high


@jit_compile
def compute_backward_scores(acceptor: Acceptor, log_semiring: bool) -> FloatArray:
    """Return, for each node, the semiring sum over all paths from it to a final node."""
    beta = acceptor.final.copy()
    for arc in range(len(acceptor.source) - 1, -1, -1):
        node = acceptor.source[arc]
        beta[node] = semiring_add(beta[node], acceptor.weight[arc] + beta[acceptor.target[arc]], log_semiring)
    return beta


@jit_compile
def compute_arc_posteriors(acceptor: Acceptor) -> tuple[FloatArray, float]:
    """Run forward-backward, and return each arc's posterior and the log of the sum over all paths."""
    beta = compute_backward_scores(acceptor, True)
    alpha = np.full(len(beta), -np.inf)
    alpha[0] = 0.0
    posteriors = np.empty(len(acceptor.source))
    for arc in range(len(posteriors)):
        node, score = acceptor.target[arc], alpha[acceptor.source[arc]] + acceptor.weight[arc]
        alpha[node] = semiring_add(alpha[node], score, True)
        posteriors[arc] = math.exp(score + beta[node] - beta[0])
    return posteriors, beta[0]


def compute_arc_offsets(acceptor: Acceptor) -> IntArray:
    """Return `offsets` such that the arcs leaving node n are `range(offsets[n], offsets[n + 1])`."""
    return np.searchsorted(acceptor.source, np.arange(len(acceptor.final) + 1))


def find_n_best(
    acceptor: Acceptor, count: int, *, beam: float = np.inf, collapsed_label: int = EPSILON
) -> list[tuple[float, IntArray]]:
    """Find the `count` best distinct label sequences within `beam` of the best.

    `EPSILON` is ignored in a sequence, and a run of `collapsed_label` counts as one label.

    Returns:
        The score and the arcs of each sequence's best path, best first.
    """
    beta = compute_backward_scores(acceptor, False)
    if not np.isfinite(beta[0]):
        return []
    min_score = max(beta[0] - beam - SCORE_TOLERANCE, -1e300)
    scores, bounds, arcs = _run_a_star(acceptor, compute_arc_offsets(acceptor), beta, count, min_score, collapsed_label)
    paths = (arcs[start:end][::-1] for start, end in pairwise(bounds.tolist()))
    return list(zip(scores.tolist(), paths, strict=True))


def find_best_path(acceptor: Acceptor) -> IntArray:
    """Return the arcs of the best path, which must exist."""
    return find_n_best(acceptor, 1, beam=0.0)[0][1]


@jit_compile
def _run_a_star(
    acceptor: Acceptor, arc_offsets: IntArray, beta: FloatArray, count: int, min_score: float, collapsed_label: int
) -> tuple[FloatArray, IntArray, IntArray]:
    """Search over (node, label history). The heuristic `beta` is exact, so each pair is first reached by its best path.

    Returns:
        The paths' scores; their bounds in the third array; and their concatenated arcs, each path reversed.
    """
    super_final = len(beta)
    # Histories are numbered on creation. `ids` maps (history, node) to its best token, and, under negative keys,
    # (history, label) to the extended history.
    last_labels, ids = [EPSILON], {0: 0}
    token_node, token_history, token_parent, token_arc, token_score = [0], [0], [-1], [-1], [0.0]
    queue = [(-beta[0], 0)]
    scores, bounds, arcs = [0.0][:0], [0], [0][:0]  # Slicing gives Numba the type of an empty list.
    while queue and len(scores) < count:
        token = heapq.heappop(queue)[1]
        node, history = token_node[token], token_history[token]
        if ids[history * (super_final + 1) + node] != token:
            continue
        if node == super_final:
            scores.append(token_score[token])
            token = token_parent[token]
            while token:
                arcs.append(token_arc[token])
                token = token_parent[token]
            bounds.append(len(arcs))
            continue
        for arc in range(arc_offsets[node], arc_offsets[node + 1] + 1):
            if arc == arc_offsets[node + 1]:  # The extra iteration applies the final weight.
                target, score, heuristic, label = super_final, token_score[token] + acceptor.final[node], 0.0, EPSILON
            else:
                target, score = int(acceptor.target[arc]), token_score[token] + acceptor.weight[arc]
                heuristic, label = beta[target], acceptor.label[arc]
            if score + heuristic < min_score:
                continue
            next_history = history
            if label != EPSILON and not (label == collapsed_label and last_labels[history] == collapsed_label):
                key = -1 - (history << 32 | label)
                if key not in ids:
                    ids[key] = len(last_labels)
                    last_labels.append(label)
                next_history = ids[key]
            key = next_history * (super_final + 1) + target
            if key not in ids or score > token_score[ids[key]] + _TIE_TOLERANCE:
                ids[key] = len(token_node)
                heapq.heappush(queue, (-(score + heuristic), len(token_node)))
                token_node.append(target)
                token_history.append(next_history)
                token_parent.append(token)
                token_arc.append(arc)
                token_score.append(score)
    return np.array(scores), np.array(bounds), np.array(arcs)
