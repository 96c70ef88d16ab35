"""Estimation of probabilities from raw counts. Smoothed values are always computed, never stored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexicon.entries import Count, Lexicon, PauseCounts

MAP_PRIOR_COUNT = 4.0
"""The number of observations at which a speaker's or group's counts weigh as much as the back-off distribution."""


class VariantFrequency(NamedTuple):
    """A row of the table of variant frequencies. `group` is empty for the totals over all speakers."""

    word: str
    phones: str
    group: str
    count: float  # type: ignore[assignment]
    probability: float


def get_word_ids(lexicon: Lexicon) -> NDArray[np.int32]:
    """Return the word id of each variant."""
    return np.array([lexicon.word_ids[variant.word] for variant in lexicon.variants], np.int32)


def estimate_variant_probabilities(
    lexicon: Lexicon, *, speaker: str | None = None, group: str | None = None, smoothing: float = 1.0
) -> NDArray[np.float64]:
    """Return P(t|w) for each variant t, backing off from `speaker` to `group` to all speakers.

    The global estimate is proportional to c(t) + smoothing * prior(t); smoothing 0 is the estimator of Bisikalo et al.
    For a group, and then a speaker, it is (c(t) + k * P_backoff(t|w)) / (c(w) + k), with k = `MAP_PRIOR_COUNT`.
    """
    word_ids = get_word_ids(lexicon)

    def normalize(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        amounts = np.where(np.bincount(word_ids, amounts)[word_ids] == 0, 1.0, amounts)  # Unseen words are uniform.
        return amounts / np.bincount(word_ids, amounts)[word_ids]

    def sum_counts(counts: Iterable[Count]) -> NDArray[np.float64]:
        totals = np.zeros(len(word_ids))
        for count in counts:
            totals[lexicon.ids[count.variant]] += count.amount
        return totals

    others, peers, speaker_counts = _split_backoff_levels(lexicon.counts, speaker, group)
    priors = np.array([variant.prior for variant in lexicon.variants])
    estimate = normalize(sum_counts(count for count in others if not count.inferred) + smoothing * priors)
    estimate = normalize(sum_counts(count for count in peers if not count.inferred) + MAP_PRIOR_COUNT * estimate)
    return normalize(sum_counts(speaker_counts) + MAP_PRIOR_COUNT * estimate)


def tabulate_frequencies(lexicon: Lexicon) -> list[VariantFrequency]:
    """Return each variant's count and probability: over all speakers, and then for each group that has counts."""
    rows = []
    for group in (None, *sorted({count.group for count in lexicon.counts if count.group and not count.inferred})):
        probabilities = estimate_variant_probabilities(lexicon, group=group).tolist()
        totals = lexicon.sum_counts(group=group)
        for variant, total, probability in zip(lexicon.variants, totals, probabilities, strict=True):
            values = round(total, 3), round(probability, 4)
            rows.append(VariantFrequency(variant.word, variant.pronunciation, group or "", *values))
    return rows


def estimate_pause_probability(lexicon: Lexicon, *, speaker: str | None = None, group: str | None = None) -> float:
    """Return the probability of a pause between two words, backed off as in `estimate_variant_probabilities`."""
    probability = 0.5
    for level in _split_backoff_levels(lexicon.pauses, speaker, group):
        paused, gaps = sum(counts.paused for counts in level), sum(counts.gaps for counts in level)
        probability = (paused + MAP_PRIOR_COUNT * probability) / (gaps + MAP_PRIOR_COUNT)
    return probability


def compute_observed_entropy(lexicon: Lexicon) -> float:
    """Return the conditional entropy H(variant | word) of the observed counts, in bits per token."""
    word_ids, counts = get_word_ids(lexicon), np.array(lexicon.sum_counts())
    is_observed = counts > 0
    probabilities = counts[is_observed] / np.bincount(word_ids, counts)[word_ids][is_observed]
    return float(counts[is_observed] @ np.log2(1 / probabilities) / counts.sum()) if is_observed.any() else 0.0


def _split_backoff_levels[T: (Count, PauseCounts)](
    counts: Sequence[T], speaker: str | None, group: str | None
) -> tuple[list[T], list[T], list[T]]:
    """Partition `counts`: outside the group, the rest of the group, and `speaker`, whose group is the default."""
    speaker_counts = [count for count in counts if speaker is not None and count.speaker == speaker]
    group = speaker_counts[-1].group if group is None and speaker_counts else group
    others = [count for count in counts if speaker is None or count.speaker != speaker]
    peers = [count for count in others if group is not None and count.group == group]
    return [count for count in others if group is None or count.group != group], peers, speaker_counts
