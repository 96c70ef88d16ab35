"""Sampling weights of corpora and utterances."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from decoder.training.corpus import TrainingUtterance, count_hours

_MAX_REPEATS = 5.0
_MAX_EXTRA_COPIES = 8
"""The maximum number of extra copies of an utterance that consists mostly of numerals."""
_MAX_EXTRA_PER_SPEAKER = 200


def group_by_source(utterances: Iterable[TrainingUtterance]) -> list[list[TrainingUtterance]]:
    """Group utterances by their source corpus, in order of first appearance."""
    sources = defaultdict(list)
    for utterance in utterances:
        sources[utterance.source].append(utterance)
    return list(sources.values())


def compute_corpus_weight(utterances: Sequence[TrainingUtterance]) -> float:
    """Return a corpus's sampling weight: the fourth root of its duration in hours."""
    return float(count_hours(utterances) ** 0.25)


def balance_clips(utterances: Sequence[TrainingUtterance], rng: np.random.Generator) -> list[TrainingUtterance]:
    """Resample utterances so that each corpus has its weight and numeric utterances are oversampled.

    Otherwise read speech would dominate the numbers, and the rooms and microphones with which they were recorded.
    """
    corpora = group_by_source(utterances)
    scale = count_hours(utterances) / sum(map(compute_corpus_weight, corpora))
    factors = {group[0].source: scale * compute_corpus_weight(group) / count_hours(group) for group in corpora}
    numeric = {utterance for utterance in utterances if utterance.mostly_numerals}
    if 2 * len(numeric) > len(utterances):
        numeric.clear()
    by_speaker = Counter(utterance.speaker for utterance in numeric)

    def sample_count(utterance: TrainingUtterance) -> int:
        extra = _MAX_EXTRA_PER_SPEAKER // by_speaker[utterance.speaker] if utterance in numeric else 0
        return int(min(factors[utterance.source], _MAX_REPEATS) * (1 + min(extra, _MAX_EXTRA_COPIES)) + rng.random())

    return [utterance for utterance in utterances for _ in range(sample_count(utterance))]
