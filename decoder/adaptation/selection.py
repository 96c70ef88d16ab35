"""Variant selection by the net reduction of expected errors under leave-one-speaker-out cross-validation.

Throughout, `pseudo_counts` has the count of each variant of `lexicon` before the tokens of `likelihoods` are added,
and `scale` is the acoustic scale that is applied to the log likelihoods when computing posteriors.
"""

from collections.abc import Collection, Sequence

import numpy as np

from decoder.adaptation.likelihoods import NON_WORD_VARIANTS, LikelihoodTable, estimate_responsibilities
from decoder.runtime.arrays import FloatArray
from lexicon import Lexicon, Variant
from lexicon.estimation import get_word_ids

_NON_WORD_PRIOR = 0.1
"""The prior weight of the filler and of silence, relative to a word's."""
_MIN_DENOMINATOR = 1e-300


def prune_by_error_reduction(
    likelihoods: LikelihoodTable,
    lexicon: Lexicon,
    pseudo_counts: FloatArray,
    candidates: Collection[Variant],
    scale: float,
    min_reduction: float,
) -> list[Variant]:
    """Return the variants of `lexicon` without the `candidates` that remove fewer than `min_reduction` errors.

    Each iteration drops at most the worst candidate of each word, then recomputes the reductions.
    """
    while candidates:
        reductions = compute_error_reductions(likelihoods, lexicon, pseudo_counts, scale)
        candidate_ids = ([i for i in ids if lexicon.variants[i] in candidates] for ids in lexicon.ids_by_word.values())
        worst_ids = (min(ids, key=reductions.__getitem__) for ids in candidate_ids if ids)
        if not (dropped_ids := {i for i in worst_ids if reductions[i] < min_reduction}):
            break
        keep_ids = [i for i in range(len(pseudo_counts)) if i not in dropped_ids]
        lexicon, pseudo_counts = Lexicon(tuple(lexicon.variants[i] for i in keep_ids)), pseudo_counts[keep_ids]
    return list(lexicon.variants)


def compute_error_reductions(
    table: LikelihoodTable, lexicon: Lexicon, pseudo_counts: FloatArray, scale: float
) -> FloatArray:
    """Return, for each variant, how much the sum of 1 - P(correct word | audio) increases when it is removed."""
    word_ids = get_word_ids(lexicon)
    joint, priors, by_word = _cross_validate(table, lexicon, pseudo_counts, scale)
    references = np.array([lexicon.word_ids.get(token.word, len(lexicon.words)) for token in table.tokens], int)
    total, correct = by_word.sum(axis=1, keepdims=True), np.take_along_axis(by_word, references[:, None], axis=1)
    # Removing a variant renormalizes the probabilities of its word's other variants.
    change = np.maximum(by_word[:, word_ids] - joint, 0) / np.maximum(1 - priors, 1e-9) - by_word[:, word_ids]
    without = (correct + change * (word_ids == references[:, None])) / np.maximum(total + change, _MIN_DENOMINATOR)
    return (correct / total - np.clip(without, 0, 1)).sum(axis=0)


def compute_held_out_posteriors(
    table: LikelihoodTable, lexicon: Lexicon, pseudo_counts: FloatArray, scale: float
) -> FloatArray:
    """Return P(word | audio), of shape (tokens, words + 1). The last column is for the filler and silence."""
    by_word = _cross_validate(table, lexicon, pseudo_counts, scale)[2]
    return by_word / by_word.sum(axis=1, keepdims=True)


def estimate_soft_counts(likelihoods: LikelihoodTable, lexicon: Lexicon, pseudo_counts: FloatArray) -> FloatArray:
    """Return the soft counts, of shape (tokens, variants), by EM over the variants of each token's word."""
    counts = np.zeros((len(likelihoods.tokens), len(pseudo_counts)))
    for word, ids in lexicon.ids_by_word.items():
        if (mask := likelihoods.words == word).any():
            table, total = likelihoods.get_columns(lexicon.get_variants(word), mask), pseudo_counts[ids].sum()
            counts[np.ix_(mask, ids)] = estimate_responsibilities(table, pseudo_counts[ids] / total, float(total))
    return counts


def _cross_validate(
    table: LikelihoodTable, lexicon: Lexicon, pseudo_counts: FloatArray, scale: float
) -> Sequence[FloatArray]:
    """Return each token's P(audio, variant), P(variant | word) and P(audio, word), with its fold's counts left out.

    P(audio, word) has an extra last column for the filler and silence.
    """
    word_ids, size = get_word_ids(lexicon), len(lexicon.variants)
    fold_counts = np.zeros((table.folds.max(initial=0) + 1, size))
    np.add.at(fold_counts, table.folds, estimate_soft_counts(table, lexicon, pseudo_counts))
    counts = np.maximum(fold_counts.sum(axis=0) - fold_counts, 0) + pseudo_counts
    priors = (counts / _sum_by_word(counts, lexicon)[:, word_ids])[table.folds]
    scores = scale * table.get_columns([*lexicon.variants, *NON_WORD_VARIANTS])
    likelihoods = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -200))
    joint, non_word = likelihoods[:, :size] * priors, _NON_WORD_PRIOR * likelihoods[:, size:].sum(axis=1)
    return joint, priors, np.column_stack([_sum_by_word(joint, lexicon), non_word])


def _sum_by_word(by_variant: FloatArray, lexicon: Lexicon) -> FloatArray:
    return np.column_stack([by_variant[:, ids].sum(axis=1) for ids in lexicon.ids_by_word.values()])
