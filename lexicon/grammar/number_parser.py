"""The parser from number words to digits, shared by recognized paths, users' grammars and transcripts."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from lexicon.grammar.jsgf.rules import RuleSet
from lexicon.text import is_numeric_literal

ENTRY_PAUSE = 1.0
"""A pause of this many seconds ends an entry: a run of numbers that form one digit string, such as a PIN."""
MAX_SEGMENTATIONS = 4
"""The number of most probable segmentations that are kept for one word sequence."""
_MAX_NUMBER_WORDS = 40
"""No single number has more words; the bound keeps parsing linear in the length of the text."""
_SEGMENTATION_BEAM = 8.0
"""Segmentations whose log weight is further than this below the best are dropped."""
_SPLIT_LOG_ODDS = -5.5
"""The log odds that "twenty four", with no pause, is 20 and 4."""
_SPLIT_LOG_ODDS_PER_SECOND = 10.0
_MAX_SPLIT_PAUSE = 1.5
"""A pause longer than this many seconds gives no further evidence of a split."""
_BASELINE_PAUSE_RATIO = 0.7
"""The fraction of a speaker's shortest pause that is attributed to their speaking rate, and not to a boundary."""
_LARGE_NEIGHBOR_LOG_PRIOR = -3.0
"""Added for two adjacent numbers of which one has more than three digits."""
_COMPOUND_LOG_PRIOR_PER_DIGIT = -0.8
"""Added for each single digit in an entry that also has a longer number, such as "sixty"."""
_MIN_COMPOUND_LOG_PRIOR = -7.0
_CACHE_SIZE = 4096


class NumberSpan(NamedTuple):
    """The digits of `words[start_index:end_index]`."""

    start_index: int
    end_index: int
    digits: str

    def shift(self, offset: int) -> NumberSpan:
        """Return the span with `offset` added to both indices."""
        return NumberSpan(self.start_index + offset, self.end_index + offset, self.digits)


class Segmentation(NamedTuple):
    """One division of adjacent words into numbers, with its log prior."""

    numbers: tuple[NumberSpan, ...]
    weight: float

    @property
    def entry(self) -> NumberSpan:
        """The numbers, concatenated."""
        digits = "".join([number.digits for number in self.numbers])
        return NumberSpan(self.numbers[0].start_index, self.numbers[-1].end_index, digits)


type _ChartItem = tuple[float, NumberSpan | None, _ChartItem | None]
"""A partial segmentation: its log weight, its last number, and a back-pointer."""


class RuleMatcher:
    """Matches one number at a time against those of the rules `names` that a language defines.

    Attributes:
        fst: The union of the rules.
        get_word_digits: Returns the digits of a word that is a number by itself, or None.
        get_followers: Returns the words that can follow a word inside one number.
    """

    def __init__(self, rules: RuleSet, *names: str) -> None:
        self.fst = rules.build_fst(*(name for name in names if name in rules.rules))
        self._targets_by_word = defaultdict(list)
        for arc in self.fst.arcs:
            self._targets_by_word[arc.word].append(arc.target)
        self.get_word_digits = lru_cache(_CACHE_SIZE)(self._find_word_digits)
        self.get_followers = lru_cache(_CACHE_SIZE)(self._find_followers)

    def match(self, words: Sequence[str], start: int) -> list[NumberSpan]:
        """Return each number that begins at `words[start]`, shortest first."""
        if start + 1 == len(words) or words[start + 1] not in self.get_followers(words[start]):
            digits = self.get_word_digits(words[start])
            return [] if digits is None else [NumberSpan(start, start + 1, digits)]
        matches = self.fst.match_prefixes(words[start : start + _MAX_NUMBER_WORDS])
        return [NumberSpan(start, start + length, digits) for length, digits in matches if length]

    def _find_word_digits(self, word: str) -> str | None:
        return dict(self.fst.match_prefixes([word])).get(1)

    def _find_followers(self, word: str) -> frozenset[str]:
        followers: set[str] = set()
        visited, pending = set(), list(self._targets_by_word.get(word, ()))
        while pending:
            if (node := pending.pop()) not in visited:
                visited.add(node)
                arcs = self.fst.arcs_by_source[node]
                followers.update(arc.word for arc in arcs)
                pending += [arc.target for arc in arcs if not arc.word]
        return frozenset(followers - {""})


get_matcher = cache(RuleMatcher)
"""Returns the shared `RuleMatcher` for a rule set and rule names."""


@dataclass(frozen=True, eq=False)
class NumberParser:
    """Divides a run of number words into numbers, weighing pauses and the language's priors.

    Attributes:
        inner: Matches the numbers that may occur anywhere in an entry.
        initial: Matches those that may only begin an entry.
        quantity_words: The numerals and words such as "half", without connectives such as "and".
        hesitations: The words that are skipped in a transcript.
        padded_log_prior: Added where a digit directly follows a number such as "eight hundred five".
    """

    inner: RuleMatcher
    initial: RuleMatcher
    quantity_words: frozenset[str]
    hesitations: frozenset[str]
    padded_log_prior: float

    @cached_property
    def words(self) -> frozenset[str]:
        """The vocabulary."""
        return self.inner.fst.words | self.initial.fst.words

    def parse(
        self, words: Sequence[str], pauses: Sequence[float], start: int, max_pause: float = math.inf
    ) -> list[Segmentation]:
        """Return the most probable segmentations of the longest parsable run that begins at `words[start]`.

        Args:
            words: A word sequence.
            pauses: The silence before each word, in seconds.
            start: The index of the run's first word.
            max_pause: A pause of this many seconds between two numbers ends the run.
        """
        vocabulary = self.words
        if words[start] not in vocabulary:
            return []
        baseline = _BASELINE_PAUSE_RATIO * min(pauses[start + 1 :], default=0.0) if len(words) - start > 2 else 0.0
        chart: dict[int, list[_ChartItem]] = {start: [(0.0, None, None)]}
        longest: list[_ChartItem] = []
        while chart:
            index = min(chart)
            if len(items := chart.pop(index)) > 1:
                items = sorted(items, key=lambda item: -item[0])[:MAX_SEGMENTATIONS]
            # An entry cannot end with a sign or a decimal point.
            longest = [item for item in items if item[1] and item[1].digits[-1:].isdecimal()] or longest
            if index == len(words) or words[index] not in vocabulary or (index > start and pauses[index] >= max_pause):
                continue
            pause = pauses[index] - baseline
            split_weight = self._score_boundary(words, index, pause)[1] if index > start else 0.0
            for number in self.inner.match(words, index) + (self.initial.match(words, index) if index == start else []):
                join_weight = 0.0
                for position in range(index + 1, number.end_index):
                    join_weight += self._score_boundary(words, position, pauses[position] - baseline)[0]
                successors = chart.setdefault(number.end_index, [])
                for item in items:
                    weight, previous = item[0] + split_weight + join_weight, item[1]
                    if previous and pause < ENTRY_PAUSE:
                        weight += self.padded_log_prior if self._is_padded(words, previous, number) else 0.0
                        weight += _LARGE_NEIGHBOR_LOG_PRIOR if max(len(previous.digits), len(number.digits)) > 3 else 0
                    successors.append((weight, number, item))
        survivors = [(item[0], _backtrace(item)) for item in longest if item[0] >= longest[0][0] - _SEGMENTATION_BEAM]
        # Without normalization, words that have two segmentations would lose to similar words that have one.
        log_total = sum_log_weights([weight for weight, _ in survivors]) if survivors else 0.0
        return [Segmentation(numbers, weight - log_total + _score_compounds(numbers)) for weight, numbers in survivors]

    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        """Return the most probable entry for each run of number words in a text, and each digit string as it is."""
        return list(self._extract_cached(tuple(words)))

    @cached_property
    def _extract_cached(self) -> Callable[[tuple[str, ...]], list[NumberSpan]]:
        """`_extract`, memoized because the paths of one utterance share most of their spans."""
        return lru_cache(_CACHE_SIZE)(self._extract)

    def _extract(self, words: Sequence[str]) -> list[NumberSpan]:
        indices = [index for index, word in enumerate(words) if word not in self.hesitations]
        words, pauses, entries, start = [words[index] for index in indices], [0.0] * len(indices), [], 0
        while start < len(words):
            end, digits = start + 1, words[start] if is_numeric_literal(words[start]) else ""
            if segmentations := self.parse(words, pauses, start):
                _, end, digits = max(segmentations, key=lambda segmentation: segmentation.weight).entry
            if digits:
                entries.append(NumberSpan(indices[start], indices[end - 1] + 1, digits))
            start = end
        return entries

    def _score_boundary(self, words: Sequence[str], index: int, pause: float) -> tuple[float, float]:
        """Return the log probabilities that a number continues into `words[index]`, and that a new one begins there."""
        if words[index] not in self.inner.get_followers(words[index - 1]):
            return 0.0, 0.0
        log_odds = compute_split_log_odds(pause)
        join_log_prob = -math.log1p(math.exp(log_odds))
        return join_log_prob, log_odds + join_log_prob

    def _is_padded(self, words: Sequence[str], number: NumberSpan, following: NumberSpan) -> bool:
        """Return whether `number` has an unspoken zero before its last word, without "and", and one digit follows."""
        start, end, digits = number
        if end - start == 1:
            return False
        suffix = self.inner.get_word_digits(words[end - 1]) or ""
        has_zero = suffix.strip("0") and digits.endswith("0" + suffix)
        return bool(has_zero and words[end - 2] in self.quantity_words and len(following.digits.strip(".")) == 1)


def compute_split_log_odds(pause: float) -> float:
    """Return the log odds that a number which could continue ends at a silence of `pause` seconds."""
    return _SPLIT_LOG_ODDS + _SPLIT_LOG_ODDS_PER_SECOND * min(pause, _MAX_SPLIT_PAUSE)


def sum_log_weights(weights: Sequence[float]) -> float:
    """Return log(sum(exp(weights))). NumPy's call overhead would dominate for these few values."""
    best = max(weights)
    return best + math.log(sum([math.exp(weight - best) for weight in weights]))


def _backtrace(item: _ChartItem) -> tuple[NumberSpan, ...]:
    numbers = []
    while item[1] and item[2]:
        numbers.append(item[1])
        item = item[2]
    return _merge_decimal(tuple(reversed(numbers)))


def _merge_decimal(numbers: tuple[NumberSpan, ...]) -> tuple[NumberSpan, ...]:
    """Merge numbers that include a decimal point: "point five" is 0.5, and "two point five million" is 2500000."""
    if all(number.digits != "." for number in numbers):
        return numbers
    start, end, last_digits = numbers[-1]
    digits = "".join(number.digits for number in numbers)
    digits = digits.replace(".", "0.", 1) if digits.lstrip("-").startswith(".") else digits
    zero_count = len(last_digits) - len(last_digits.rstrip("0"))
    if zero_count > 1 and last_digits.strip("0") and end - start > 1 and is_numeric_literal(digits):
        digits = f"{Decimal(digits).scaleb(zero_count).normalize():f}"
    return (NumberSpan(numbers[0].start_index, end, digits),)


def _score_compounds(numbers: Sequence[NumberSpan]) -> float:
    """Return the log prior for mixing single digits with longer numbers in one entry."""
    digit_count = sum(len(number.digits) == 1 for number in numbers)
    has_compound = digit_count < len(numbers)
    return max(_COMPOUND_LOG_PRIOR_PER_DIGIT * digit_count, _MIN_COMPOUND_LOG_PRIOR) if has_compound else 0.0
