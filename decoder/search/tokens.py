"""Token passing on a prefix tree: the inner loop of the beam search."""

from typing import NamedTuple

import numpy as np

from decoder.graph.prefix_tree import NONE, PrefixTree
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile


class Tokens(NamedTuple):
    """A sparse set of tree nodes with scores. Its size is kept by the caller.

    A token's score lacks the weight of its arc, which is not known until the arc ends.

    Attributes:
        node: The tree node of each token.
        score: The score of each token.
        slot: (tree nodes,), the index of a node's token. It is valid only if that token is on the node, so it needs no
            initialization, and the sets of one search can share it.
    """

    node: IntArray
    score: FloatArray
    slot: IntArray


@jit_compile
def allocate_tokens(slot: IntArray) -> Tokens:
    """Allocate a set with room for every tree node."""
    return Tokens(np.empty_like(slot), np.empty(len(slot)), slot)


@jit_compile
def put_token(tokens: Tokens, count: int, node: int, score: float) -> int:
    """Add a token to a set of `count`, or keep the better score if `node` has one. Return the new count."""
    nodes, scores, slot = tokens
    index = slot[np.uint32(node)]  # Unsigned indices need no check for a negative value.
    if index >= count or nodes[index] != node:
        index, count = np.uint32(count), count + 1
        slot[np.uint32(node)], nodes[index], scores[index] = index, node, -np.inf
    scores[index] = max(scores[index], score)
    return count


@jit_compile
def advance_tokens(
    tokens: Tokens,
    token_count: int,
    next_tokens: Tokens,
    next_count: int,
    best_outlook: float,
    tree: PrefixTree,
    weight_bounds: FloatArray,
    emission: FloatArray,
    future: FloatArray,
    max_step: int,
    beam: float,
) -> tuple[int, float]:
    """Move tokens through one frame into `next_tokens`, and return the new `next_count` and `best_outlook`.

    A token stays in its state or descends by up to `max_step` states. A token on a root descends by exactly one.
    Tokens are pruned by their *outlook*: their score, plus their node's weight bound, plus their state's `future`.
    """
    state, parent, first_child, next_sibling, _, _ = tree
    nodes, scores, _ = tokens
    best_future = future.max()
    for index in range(token_count):
        node, depth, score = nodes[index], 0, scores[index]
        max_depth = 1 if state[node] == NONE else max_step
        while True:  # A depth-first walk over the nodes within reach.
            bound = score + weight_bounds[node]
            if bound + best_future > best_outlook - beam:
                if state[node] != NONE and bound + future[np.uint32(state[node])] > best_outlook - beam:
                    best_outlook = max(best_outlook, bound + future[np.uint32(state[node])])
                    next_count = put_token(next_tokens, next_count, node, score + emission[np.uint32(state[node])])
                if depth < max_depth and first_child[node] != NONE:
                    node, depth = np.uint32(first_child[node]), depth + 1
                    continue
            while depth and next_sibling[node] == NONE:
                node, depth = np.uint32(parent[node]), depth - 1
            if not depth:
                break
            node = np.uint32(next_sibling[node])
    return next_count, best_outlook
