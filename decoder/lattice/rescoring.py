"""The n-best word sequences of a lattice under a decision rule."""

from typing import NamedTuple

import numpy as np

from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.acceptor import EPSILON, Acceptor, compute_arc_offsets, compute_arc_posteriors, find_n_best
from decoder.lattice.determinize import determinize
from decoder.lattice.lattice import Lattice
from decoder.runtime.arrays import FloatArray, IntArray


class Candidate(NamedTuple):
    """A word sequence in an n-best list.

    Attributes:
        score: The log of the quantity that the rule maximizes.
        path: The lattice arcs of its best alignment, including silences.
    """

    score: float
    path: IntArray


def rank_word_sequences(
    lattice: Lattice,
    *,
    sum_variants: bool,
    beam: float,
    count: int = 1,
    labels: IntArray | None = None,
    oov_label: int = EPSILON,
) -> list[Candidate]:
    """Return the best word sequences of a lattice, best first.

    Args:
        lattice: The lattice, with the rule's pronunciation weights.
        sum_variants: Whether a word sequence scores the sum over its variant sequences (R2), or their maximum.
        beam: How far below the best path a sequence may score.
        count: The maximum number of sequences.
        labels: Each arc's word label; by default `lattice.word`.
        oov_label: The label of out-of-grammar speech. A run of it counts as one word, whatever its variants.
    """
    words = lattice.to_acceptor()._replace(label=lattice.word if labels is None else labels)
    candidates = [Candidate(*entry) for entry in find_n_best(words, count, beam=beam, collapsed_label=oov_label)]
    if not sum_variants:
        return candidates
    labels = np.where(words.label == oov_label, EPSILON, words.label)
    gains = _compute_marginalization_gains(lattice, labels, beam, [labels[path] for _, path in candidates])
    rescored = (Candidate(score + gain, path) for (score, path), gain in zip(candidates, gains, strict=True))
    return sorted(rescored, key=lambda candidate: -candidate.score)


def compute_variant_posteriors(lattice: Lattice, variant_count: int, *, beam: float) -> FloatArray:
    """Return the expected number of occurrences of each variant, as (variant_count,)."""
    acceptor = determinize(lattice.to_acceptor(), log_semiring=False, beam=beam)
    return np.bincount(acceptor.label, compute_arc_posteriors(acceptor)[0], variant_count).astype(float)


def _compute_marginalization_gains(
    lattice: Lattice, labels: IntArray, beam: float, sequences: list[IntArray]
) -> list[float]:
    """Return log sum_t P(t|W) P(X|t) - log max_t P(t|W) P(X|t) for each word sequence W in `sequences`.

    Each variant sequence t first keeps only its best segmentation, so that the sum is over variants alone.
    """
    variants = lattice.to_acceptor()._replace(label=np.where(labels == EPSILON, SILENCE_ID, lattice.variant))
    variant_labels = np.zeros(lattice.variant.max() + 2, np.int32)
    variant_labels[lattice.variant] = labels
    variants = determinize(variants, log_semiring=False, beam=beam)
    words = variants._replace(label=variant_labels[variants.label])
    totals = _score_sequences(determinize(words, log_semiring=True, beam=beam), sequences)
    maxima = _score_sequences(determinize(words, log_semiring=False, beam=beam), sequences)
    # A sequence at the edge of the beam may have been pruned.
    return [max(total - best, 0.0) if best > -np.inf else 0.0 for total, best in zip(totals, maxima, strict=True)]


def _score_sequences(acceptor: Acceptor, sequences: list[IntArray]) -> list[float]:
    """Return the weight of each label sequence in a deterministic acceptor."""
    offsets, arc_labels = compute_arc_offsets(acceptor).tolist(), acceptor.label.tolist()

    def score_sequence(labels: list[int]) -> float:
        node, total = 0, 0.0
        for label in labels:
            if label not in (outgoing := arc_labels[offsets[node] : offsets[node + 1]]):
                return -np.inf
            arc = offsets[node] + outgoing.index(label)
            node, total = acceptor.target[arc], total + acceptor.weight[arc]
        return float(total + acceptor.final[node])

    return [score_sequence(labels[labels != EPSILON].tolist()) for labels in sequences]
