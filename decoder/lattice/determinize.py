"""Pruned weighted determinization of acyclic acceptors, in the tropical or the log semiring."""

import heapq

import numpy as np

from decoder.lattice.acceptor import (
    EPSILON,
    SCORE_TOLERANCE,
    Acceptor,
    compute_arc_offsets,
    compute_backward_scores,
    semiring_add,
)
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

_WEIGHT_QUANTUM = 1e-4
"""Subsets whose residual weights agree to this precision are one state."""
_MAX_STATES_PER_NODE = 10
_MAX_EXTRA_STATES = 5_000


def determinize(acceptor: Acceptor, *, log_semiring: bool, beam: float) -> Acceptor:
    """Return an epsilon-free acceptor with one path per label sequence, weighted by the semiring sum of its paths.

    Sequences more than `beam` below the best may be pruned. The result can be exponentially larger than the input, so
    the beam is narrowed until it fits in a fixed multiple of the input's size.
    """
    max_states = _MAX_EXTRA_STATES + _MAX_STATES_PER_NODE * len(acceptor.final)
    arc_offsets = compute_arc_offsets(acceptor)
    while True:
        result = Acceptor(*_determinize(acceptor, arc_offsets, log_semiring, min(beam, 1e29), max_states))
        if len(result.final):
            return result
        beam = min(beam, 32.0) / 2 if beam > SCORE_TOLERANCE else -1.0


@jit_compile
def _determinize(
    acceptor: Acceptor, arc_offsets: IntArray, log_semiring: bool, beam: float, max_states: int
) -> tuple[IntArray, IntArray, IntArray, FloatArray, FloatArray]:
    """Return an `Acceptor`'s fields, empty past `max_states`. A negative `beam` keeps only each state's best arc."""
    node_count = len(acceptor.final)
    beta = compute_backward_scores(acceptor, log_semiring)
    # A slot is a (label, target) pair. It accumulates the scores of the current subset's arcs with that pair.
    keys = (acceptor.label.astype(np.int64) + 1) * node_count + acceptor.target
    slot_keys = np.unique(keys)
    arc_slots = np.searchsorted(slot_keys, keys)
    slot_scores, node_scores = np.full(len(slot_keys), -np.inf), np.full(node_count, -np.inf)

    # State s is the subset `nodes[bounds[s] : bounds[s + 1]]`, each node with its residual weight.
    nodes, residuals, bounds = [0], [0.0], [0, 1]
    # How far the best complete path through each state scores below the overall best.
    costs = [0.0]
    state_by_hash = {np.uint64(0): 0}
    # A subset's lowest node increases along every arc, so this order is topological.
    queue = [(0, 0)]
    order, finals = [0][:0], [0.0][:0]  # Slicing gives Numba the type of an empty list.
    sources, targets, labels, weights = [0][:0], [0][:0], [0][:0], [0.0][:0]

    while queue and len(costs) <= max_states:
        state = heapq.heappop(queue)[1]
        closure = nodes[bounds[state] : bounds[state + 1]]  # Sorted, and so a heap.
        for member in range(bounds[state], bounds[state + 1]):
            node_scores[nodes[member]] = residuals[member]
        active_slots = [0][:0]
        final = -np.inf
        while closure:  # The subset's epsilon closure, in topological order.
            node = heapq.heappop(closure)
            residual, node_scores[node] = node_scores[node], -np.inf
            final = semiring_add(final, residual + acceptor.final[node], log_semiring)
            for arc in range(arc_offsets[node], arc_offsets[node + 1]):
                target, slot, score = acceptor.target[arc], arc_slots[arc], residual + acceptor.weight[arc]
                if score + beta[target] == -np.inf:
                    continue
                if acceptor.label[arc] == EPSILON:
                    if node_scores[target] == -np.inf:
                        heapq.heappush(closure, np.int64(target))  # type: ignore[misc]
                    node_scores[target] = semiring_add(node_scores[target], score, log_semiring)
                else:
                    if slot_scores[slot] == -np.inf:
                        active_slots.append(slot)
                    slot_scores[slot] = semiring_add(slot_scores[slot], score, log_semiring)
        slots = np.sort(np.array(active_slots))
        order.append(state)
        finals.append(final)

        # Group the slots by label, and sum the scores of each label's continuations.
        groups = [(0, 0, 0.0)][:0]
        best, start = final, 0
        while start < len(slots):
            stop, label_score = start, -np.inf
            while stop < len(slots) and slot_keys[slots[stop]] // node_count == slot_keys[slots[start]] // node_count:
                continuation = slot_scores[slots[stop]] + beta[slot_keys[slots[stop]] % node_count]
                label_score = semiring_add(label_score, continuation, log_semiring)
                stop += 1
            groups.append((start, stop, label_score))
            best = max(best, label_score)
            start = stop

        for start, stop, label_score in groups:
            cost = costs[state] + best - label_score
            if cost > max(beam, 0.0) + SCORE_TOLERANCE:
                continue
            subset = slot_keys[slots[start:stop]] % node_count
            scores = slot_scores[slots[start:stop]]
            totals = scores + beta[subset]
            best_member = totals.argmax()
            # Members are pruned against their own subset alone, so that equal subsets stay equal.
            digest = np.uint64(0)
            for member in range(len(subset)):
                if totals[member] >= totals[best_member] - max(beam, 0.0):
                    nodes.append(subset[member])
                    residuals.append(scores[member] - scores[best_member])
                    digest = _update_hash(_update_hash(digest, subset[member]), round(residuals[-1] / _WEIGHT_QUANTUM))
            if digest in state_by_hash:
                while len(nodes) > bounds[-1]:
                    nodes.pop()
                    residuals.pop()
                costs[state_by_hash[digest]] = min(costs[state_by_hash[digest]], cost)
            else:
                state_by_hash[digest] = len(costs)
                heapq.heappush(queue, (nodes[bounds[-1]], len(costs)))
                bounds.append(len(nodes))
                costs.append(cost)
            sources.append(len(order) - 1)
            targets.append(state_by_hash[digest])
            labels.append(slot_keys[slots[start]] // node_count - 1)
            weights.append(scores[best_member])
            if beam < 0:
                break
        slot_scores[slots] = -np.inf

    if queue:
        no_arcs = np.zeros(0, np.int32)
        return no_arcs, no_arcs, no_arcs, np.zeros(0), np.zeros(0)
    rank = np.argsort(np.array(order))
    source_ids, target_ids = np.array(sources).astype(np.int32), rank[np.array(targets)].astype(np.int32)
    return source_ids, target_ids, np.array(labels).astype(np.int32), np.array(weights), np.array(finals)


@jit_compile
def _update_hash(digest: np.uint64, value: int) -> np.uint64:
    """Apply one round of a 64-bit hash, with splitmix64's constants."""
    digest = (digest + np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xBF58476D1CE4E5B9)
    digest = (digest ^ (digest >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return digest ^ (digest >> np.uint64(31))
