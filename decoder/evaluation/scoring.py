"""Error counts of a result against its reference, and rates, intervals and significance tests over many."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import kaldialign
import numpy as np
from numpy.typing import ArrayLike

from corpora import Utterance
from decoder.recognition.result import Result
from decoder.runtime.arrays import BoolArray, IntArray
from lexicon import Grammar
from lexicon.text import is_numeric_literal

SIGNIFICANCE_LEVEL = 0.05
RESAMPLE_COUNT = 2000
"""The number of bootstrap samples."""
_RESAMPLE_BATCH_SIZE = 250
"""Bootstrap samples are drawn in batches to bound memory."""
_CALIBRATION_BIN_COUNT = 10


class ErrorCounts(NamedTuple):
    """The numerator and denominator of a rate: usually edit errors and reference length."""

    errors: int
    total: int


@dataclass(frozen=True)
class Rate:
    """A percentage with its 95% confidence interval, from a bootstrap over speakers."""

    percent: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return "{:.1f} ({:.1f}-{:.1f})".format(self.percent, *self.interval)


@dataclass(frozen=True)
class UtteranceScore:
    """One recognition result, scored against the utterance's transcript.

    Attributes:
        expected_answer: The correct answer; empty if the transcript has none.
        numeral_matches: For keyword spotting, 2 * matched numerals over reference + hypothesis numerals, which is F1.
        oracle_errors: The word errors of the lattice path that is closest to the reference.
    """

    utterance: Utterance
    result: Result
    reference_digits: str
    expected_answer: str
    reference_words: list[str]
    digit_errors: ErrorCounts
    word_errors: ErrorCounts
    numeral_matches: ErrorCounts | None = None
    oracle_errors: ErrorCounts | None = None

    @property
    def phrase_errors(self) -> ErrorCounts:
        """One error out of one if the digit string differs from the reference, otherwise none."""
        return ErrorCounts(int(self.result.digits != self.reference_digits), 1)

    @property
    def is_best_candidate_correct(self) -> bool:
        """Whether the top hypothesis, accepted or not, is the expected answer."""
        candidates = [self.result] if self.result.accepted else self.result.alternatives
        return bool(candidates) and candidates[0].answer == self.expected_answer

    @property
    def outcome(self) -> Literal["right", "wrong", "refused"]:
        """Whether the answer was correct, incorrect or rejected."""
        if not self.result.accepted:
            return "refused"
        return "right" if self.is_best_candidate_correct else "wrong"

    @property
    def speaker(self) -> str:
        """The speaker ID, or the audio path if the speaker is unknown."""
        return self.utterance.speaker or str(self.utterance.path)


type Metric = Callable[[UtteranceScore], ErrorCounts]
METRICS: dict[str, Metric] = {
    "digit_error": lambda score: score.digit_errors,
    "word_error": lambda score: score.word_errors,
    "phrase_error": lambda score: score.phrase_errors,
}
"""The error metrics, by their key in results.json."""


def count_edit_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Return the Levenshtein distance and the length of `reference`."""
    # kaldialign divides by the reference's length.
    errors = kaldialign.edit_distance(reference, hypothesis)["total"] if reference else len(hypothesis)
    return ErrorCounts(int(errors), len(reference))


def score_utterance(utterance: Utterance, result: Result, grammar: Grammar) -> UtteranceScore:
    """Score `result` against the utterance's transcript.

    A transcript of numeric literals matches any verbalization of them. With a spotting grammar, only the transcript's
    numbers are scored.
    """
    language = grammar.language
    tokens, hypothesis = language.tokenize(utterance.text or ""), result.text.split()
    numbers, expected_answer = grammar.extract_numbers(tokens), grammar.get_reference_answer(tokens)
    if grammar.is_spotting:
        tokens = [token for start, end, _ in numbers for token in tokens[start:end]]
    digits = "".join(number.digits for number in numbers)
    is_literal_match = digits == result.digits and tokens and all(map(is_numeric_literal, tokens))
    reference = hypothesis if is_literal_match else language.verbalize(tokens)
    numeral_matches = None
    if grammar.is_spotting:
        expected = Counter(word for word in reference if word in language.number_words)
        detected = Counter(word for word in hypothesis if word in language.number_words)
        numeral_matches = ErrorCounts(2 * (expected & detected).total(), expected.total() + detected.total())
    errors = count_edit_errors(digits, result.digits), count_edit_errors(reference, hypothesis)
    return UtteranceScore(utterance, result, digits, expected_answer, reference, *errors, numeral_matches)


def compute_percent(counts: Iterable[ErrorCounts]) -> float | None:
    """Return the pooled rate in percent, to two decimals; None if the total is zero."""
    errors, total = np.sum([(0, 0), *counts], axis=0)
    return round(float(100 * errors / total), 2) if total else None


def estimate_rate(counts: ArrayLike, speakers: Sequence[str]) -> Rate:
    """Return the pooled rate and its interval.

    Args:
        counts: Each item's count and total, shape (items, 2).
        speakers: Each item's speaker.
    """
    sums = _sum_by_speaker(counts, speakers)
    return Rate(compute_percent([ErrorCounts(*sums.sum(axis=0))]) or 0.0, _bootstrap_interval(sums))


def estimate_accuracy(is_correct: BoolArray, speakers: Sequence[str]) -> Rate:
    """Return the percentage of correct items and its interval, given each item's speaker."""
    return estimate_rate(np.column_stack([is_correct, np.ones(len(is_correct), int)]), speakers)


def compute_rate_interval(scores: Sequence[UtteranceScore], metric: Metric) -> tuple[float, float] | None:
    """Return the 95% bootstrap interval of `metric`, in percent; None if its total is zero."""
    if compute_percent(map(metric, scores)) is None:
        return None
    return _bootstrap_interval(_sum_metric(scores, metric))


def select_metric(scores: Sequence[UtteranceScore]) -> str:
    """Return the key of the primary metric: "digit_error", or "word_error" if no reference has digits."""
    return "digit_error" if any(score.reference_digits for score in scores) else "word_error"


def compute_paired_p_value(baseline: Sequence[UtteranceScore], candidate: Sequence[UtteranceScore]) -> float:
    """Return the p-value of an exact, two-sided, paired permutation test on two systems' error counts.

    Both systems must be scored on the same utterances. `get_sampling_unit` names the unit that is permuted.
    """
    metric = METRICS[select_metric(baseline)]
    differences = (_sum_metric(baseline, metric) - _sum_metric(candidate, metric))[:, 0]
    probabilities = np.ones(1)  # The distribution of the sum of the differences that get a positive sign.
    for magnitude in np.abs(differences[differences != 0]).tolist():
        probabilities = (np.pad(probabilities, (0, magnitude)) + np.pad(probabilities, (magnitude, 0))) / 2
    signed_sums = 2 * np.arange(len(probabilities)) - (len(probabilities) - 1)
    return float(f"{probabilities[np.abs(signed_sums) >= abs(differences.sum())].sum():.4g}")


def get_sampling_unit(scores: Sequence[UtteranceScore]) -> str:
    """Return the name of the unit that the bootstrap resamples and the paired test permutes."""
    if len({score.speaker for score in scores}) < 2:
        return "clips"
    has_speaker = [bool(score.utterance.speaker) for score in scores]
    if all(has_speaker):
        return "speakers"
    return "speakers and recordings" if any(has_speaker) else "recordings"


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, adjusted for multiple comparisons by the Holm-Bonferroni method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(f"{min(value, 1.0):.4g}") for value in corrected]


def compute_calibration_error(scores: Sequence[UtteranceScore]) -> float:
    """Return the expected calibration error: |mean confidence - accuracy|, averaged over equal-width bins."""
    confidences = np.array([score.result.confidence for score in scores])
    bins = np.minimum((confidences * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1)
    gaps = np.bincount(bins, confidences - np.array([score.is_best_candidate_correct for score in scores]))
    return round(float(np.abs(gaps).sum() / len(scores)), 4)


def _sum_metric(scores: Sequence[UtteranceScore], metric: Metric) -> IntArray:
    return _sum_by_speaker(list(map(metric, scores)), [score.speaker for score in scores])


def _sum_by_speaker(counts: ArrayLike, speakers: Sequence[str]) -> IntArray:
    """Return the summed counts, shape (speakers, 2). With a single speaker, each item is its own unit."""
    units = np.unique(speakers, return_inverse=True)[1] if len(set(speakers)) > 1 else np.arange(len(speakers))
    sums = np.zeros((units.max() + 1, 2), int)
    np.add.at(sums, units, np.array(counts))
    return sums


def _bootstrap_interval(sums: IntArray) -> tuple[float, float]:
    """Return the 95% percentile interval of the rate, resampling the units of `sums`, shape (units, 2)."""
    rng, uniform = np.random.default_rng(0), np.full(len(sums), 1 / len(sums))
    batch_count = RESAMPLE_COUNT // _RESAMPLE_BATCH_SIZE
    batches = [rng.multinomial(len(sums), uniform, _RESAMPLE_BATCH_SIZE) @ sums for _ in range(batch_count)]
    errors, totals = np.concatenate(batches).T
    low, high = np.percentile(100 * errors / np.maximum(totals, 1), [2.5, 97.5])
    return round(float(low), 2), round(float(high), 2)
