"""The arcs of a search graph as prefix trees of HMM states, so that words which begin alike are searched together."""

from typing import NamedTuple

import numpy as np

from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

NONE = -1
"""Ends a linked list."""


class PrefixTree(NamedTuple):
    """A forest whose first nodes are the roots, which emit nothing. A child has a greater id than its parent.

    Attributes:
        state: (tree nodes,), the HMM state that each emits.
        parent: (tree nodes,)
        first_child: (tree nodes,), the head of a list that `next_sibling` continues.
        next_sibling: (tree nodes,)
        first_arc: (tree nodes,), the head of the list of arcs whose state sequence ends there.
        next_arc: (arcs,), continues that list.
    """

    state: IntArray
    parent: IntArray
    first_child: IntArray
    next_sibling: IntArray
    first_arc: IntArray
    next_arc: IntArray


@jit_compile
def build_prefix_tree(root: IntArray, root_count: int, begin: IntArray, end: IntArray, states: IntArray) -> PrefixTree:
    """Insert the states `states[begin[a]:end[a]]` of each arc a below the root `root[a]`."""
    state, parent, first_child, next_sibling, first_arc = np.full((5, root_count + (end - begin).sum()), NONE, np.int32)
    next_arc, size = np.empty(len(root), np.int32), root_count
    for arc in range(len(root)):
        node = root[arc]
        for position in range(begin[arc], end[arc]):
            child = first_child[node]
            while child != NONE and state[child] != states[position]:
                child = next_sibling[child]
            if child == NONE:
                child, size = size, size + 1
                state[child], parent[child] = states[position], node
                next_sibling[child], first_child[node] = first_child[node], child
            node = child
        next_arc[arc], first_arc[node] = first_arc[node], arc
    return PrefixTree(state[:size], parent[:size], first_child[:size], next_sibling[:size], first_arc[:size], next_arc)


@jit_compile
def compute_weight_bounds(tree: PrefixTree, arc_weight: FloatArray) -> FloatArray:
    """Return, for each tree node, the greatest weight of any arc that ends at or below it."""
    _, parent, _, _, first_arc, next_arc = tree
    bounds = np.full(len(parent), -np.inf)
    for node in range(len(parent) - 1, -1, -1):
        arc = first_arc[node]
        while arc != NONE:
            bounds[node], arc = max(bounds[node], arc_weight[arc]), next_arc[arc]
        if parent[node] != NONE:
            bounds[parent[node]] = max(bounds[parent[node]], bounds[node])
    return bounds


class StateTransitions(NamedTuple):
    """Which HMM states follow one another anywhere in a prefix tree. The ids are unsigned, for fast indexing.

    Attributes:
        source: (transitions,)
        target: (transitions,)
        first_states: The states that begin an arc.
        last_states: The states that end one.
    """

    source: IntArray
    target: IntArray
    first_states: IntArray
    last_states: IntArray

    @classmethod
    def from_tree(cls, tree: PrefixTree) -> StateTransitions:
        """Collect the distinct transitions."""
        emitting = tree.parent != NONE
        before, state = tree.state[tree.parent[emitting]], tree.state[emitting]
        pairs = np.sort((before.astype(np.int64) << 32 | state)[before != NONE])
        pairs = pairs[np.diff(pairs, prepend=NONE) > 0]
        ends = np.unique(state[before == NONE]), np.unique(tree.state[tree.first_arc != NONE])
        return cls(*(ids.astype(np.uint32) for ids in (pairs >> 32, pairs & 0xFFFFFFFF, *ends)))
