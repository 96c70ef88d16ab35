"""Decision-tree tying of context-dependent states, with questions from agglomerative phone clustering."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import SPECIAL_PHONES, STATES_PER_PHONE, WORD_BOUNDARY, StateTying
from decoder.runtime.arrays import BoolArray, FloatArray, IntArray

_MIN_LEAF_FRAMES = 200


class _Leaf(NamedTuple):
    phone: int
    state_position: int
    members: IntArray
    """The indices of the observed contexts in this leaf."""
    context_mask: BoolArray
    """Shape (2, phones): the left and right context phones that lead to this leaf."""


def build_state_tying(tying: StateTying, contexts: IntArray, moments: FloatArray, max_states: int) -> StateTying:
    """Grow one tree for each HMM state position of each phone, greedily by likelihood gain.

    Args:
        tying: The current tying, which defines the phones and the special states.
        contexts: The observed contexts, as flat indices into `tying.table`.
        moments: For each context, the sum of `expand_quadratic(x)` over its frames.
        max_states: The number of tied states at which splitting stops.
    """
    phone_count = len(tying.phones)
    phone, left, right, position = np.unravel_index(contexts, tying.table.shape)
    by_phone = np.zeros((phone_count, moments.shape[1]))
    np.add.at(by_phone, phone[position == 1], moments[position == 1])
    questions = _build_questions(by_phone)
    sides = np.stack([left, right])

    leaves: list[_Leaf] = []
    splits: list[tuple[float, int, _Leaf, int, int]] = []
    serial = itertools.count()

    def enqueue(leaf: _Leaf) -> None:
        leaf_moments = moments[leaf.members]
        yes = questions[:, sides[:, leaf.members]].astype(float) @ leaf_moments  # (questions, sides, moments)
        no = leaf_moments.sum(axis=0) - yes
        gain = _compute_likelihood(yes) + _compute_likelihood(no) - _compute_likelihood(yes + no)
        gain[np.minimum(yes[..., -1], no[..., -1]) < _MIN_LEAF_FRAMES] = 0
        question, side = np.unravel_index(gain.argmax(), gain.shape)
        if gain[question, side] > 0:
            heapq.heappush(splits, (-gain[question, side], next(serial), leaf, int(question), int(side)))
        else:
            leaves.append(leaf)

    for root in itertools.product(range(len(SPECIAL_PHONES), phone_count), range(STATES_PER_PHONE)):
        members = np.flatnonzero((phone == root[0]) & (position == root[1]))
        enqueue(_Leaf(*root, members, np.ones((2, phone_count), bool)))
    while splits and len(SPECIAL_PHONES) + len(leaves) + len(splits) < max_states:
        *_, leaf, question, side = heapq.heappop(splits)
        for answer in (questions[question], ~questions[question]):
            context_mask = leaf.context_mask.copy()
            context_mask[side] &= answer
            enqueue(leaf._replace(members=leaf.members[answer[sides[side, leaf.members]]], context_mask=context_mask))

    table = tying.table.copy()
    ordered = sorted([*leaves, *(split[2] for split in splits)], key=lambda leaf: (leaf.phone, leaf.state_position))
    for state, leaf in enumerate(ordered, start=len(SPECIAL_PHONES)):
        table[leaf.phone, :, :, leaf.state_position][np.outer(*leaf.context_mask)] = state
    return StateTying(tying.phones, table)


def _compute_likelihood(moments: FloatArray) -> FloatArray:
    """Return the log likelihood of frames under their own diagonal Gaussian, up to a constant per frame."""
    counts = np.maximum(moments[..., -1:], 1e-9)
    means, squares = np.split(moments[..., :-1] / counts, 2, axis=-1)
    return np.asarray(-0.5 * counts[..., 0] * np.log(np.maximum(squares - means**2, 1e-3)).sum(axis=-1))


def _build_questions(by_phone: FloatArray) -> BoolArray:
    """Return masks (questions, phones): the word boundary, and every cluster that agglomerative clustering forms."""
    singletons = np.eye(len(by_phone), dtype=bool)
    clusters = list(singletons[len(SPECIAL_PHONES) :])
    questions = [singletons[WORD_BOUNDARY], *clusters]
    while len(clusters) > 1:
        moments = np.array(clusters) @ by_phone
        separate = _compute_likelihood(moments)
        loss = separate[:, None] + separate - _compute_likelihood(moments[:, None] + moments)
        loss[np.tril_indices(len(clusters))] = np.inf
        first, second = np.unravel_index(loss.argmin(), loss.shape)
        clusters[first] = clusters[first] | clusters.pop(second)
        questions.append(clusters[first])
    return np.array(questions)
