"""The built-in grammars of plain numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lexicon.errors import LexiconError
from lexicon.grammar.base import Grammar, Parse
from lexicon.grammar.constraints import Reason
from lexicon.grammar.jsgf.rules import MAX_LITERAL_DIGITS
from lexicon.grammar.network import WordFst
from lexicon.grammar.number_parser import ENTRY_PAUSE, NumberSpan, RuleMatcher, get_matcher
from lexicon.text import is_numeric_literal

SPOT = "spot"
"""The name of the grammar that spots numbers in running speech."""
_SPOTTING_ACOUSTIC_SCALE = 1.4
"""Whole sentences are recognised best at a greater acoustic weight than that which calibrates digits."""


@dataclass(frozen=True, eq=False)
class _PlainNumberGrammar(Grammar):
    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        if self.name in ("ordinal", "decimal"):
            return super().extract_numbers(words)
        return self.language.number_parser.extract_numbers(words)

    def build_acceptor(self) -> WordFst:
        fst = self.language.get_fst("numbers" if self.is_spotting else self.name)
        if (values := self.constraints.values) is None:
            return fst
        if (digit_count := sum(map(len, values))) > MAX_LITERAL_DIGITS:
            raise LexiconError(f"G is limited to lists of {MAX_LITERAL_DIGITS} digits in all, got {digit_count}")
        return fst.restrict_outputs(values)

    def _score_verbalization(self, words: Sequence[str]) -> float:
        """Return the log prior of `words` as one entry, in addition to each word's own weight."""
        language = self.language
        if len(words) == 1:
            return math.log(language.isolated_word_weights.get(words[0], 1.0))
        digits = list(filter(None, map(get_matcher(language.rules, "digits").get_word_digits, set(words))))
        return language.mixed_verbalization_log_prior * (len(digits) - len(set(digits)))


@dataclass(frozen=True, eq=False)
class SingleNumberGrammar(_PlainNumberGrammar):
    """One number: `cardinal`, `ordinal`, `decimal`, or any other public rule of a language."""

    @cached_property
    def words(self) -> frozenset[str]:
        """The rule's vocabulary."""
        return self._matcher.fst.words

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield each number that begins at `words[start]`, shortest first."""
        for number in self._matcher.match(words, start):
            end = number.end_index
            yield Parse(start, end, number.digits, (number,), self._score_verbalization(words[start:end]))

    @cached_property
    def _matcher(self) -> RuleMatcher:
        extra_rules = ("rare_number", "bare_number") if self.name == "cardinal" else ()
        return get_matcher(self.language.rules, self.name, *extra_rules)


@dataclass(frozen=True, eq=False)
class DigitsGrammar(_PlainNumberGrammar):
    """`digits`: a string of single digits."""

    @cached_property
    def words(self) -> frozenset[str]:
        """The digit words."""
        return self._matcher.fst.words

    @property
    def is_list(self) -> bool:
        """True unless the answer is constrained."""
        return not self.constraints

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the longest run of digits that begins at `words[start]`."""
        numbers: list[NumberSpan] = []
        end = start
        while end < len(words):
            if (digit := self._matcher.get_word_digits(words[end])) is not None:
                numbers.append(NumberSpan(end, end + 1, digit))
            elif matches := self._matcher.match(words, end):  # A language may have a digit of two words.
                numbers.append(matches[0])
            else:
                break
            end = numbers[-1].end_index
        if numbers:
            digits = "".join([number.digits for number in numbers])
            yield Parse(start, end, digits, tuple(numbers), self._score_verbalization(words[start:end]))

    @cached_property
    def _matcher(self) -> RuleMatcher:
        return get_matcher(self.language.rules, "digits")


@dataclass(frozen=True, eq=False)
class NumbersGrammar(_PlainNumberGrammar):
    """`numbers` and `spot`: a sequence of numbers in any verbalization, with an optional sign and decimal point."""

    @cached_property
    def words(self) -> frozenset[str]:
        """The number parser's vocabulary."""
        return self.language.number_parser.words

    @property
    def is_list(self) -> bool:
        """True for `spot`, and for `numbers` unless the answer is constrained."""
        return self.is_spotting or not self.constraints

    @property
    def is_spotting(self) -> bool:
        """True for `spot`."""
        return self.name == SPOT

    @property
    def acoustic_scale(self) -> float:
        """Greater for `spot`."""
        return _SPOTTING_ACOUSTIC_SCALE if self.is_spotting else 1.0

    def find_violation(self, parse: Parse) -> Reason | None:
        """Return why `parse` is invalid, if it is. A length or a check digit rules out a sign and a decimal point."""
        is_code = self.constraints.length or self.constraints.luhn
        if not (parse.answer.isdecimal() or (is_numeric_literal(parse.answer) and not is_code)):
            return "not-allowed"
        return self.constraints.find_violation(parse.answer)

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the most probable segmentations of the longest run of number words that begins at `words[start]`."""
        max_pause = ENTRY_PAUSE if self.is_spotting else math.inf
        for segmentation in self.language.number_parser.parse(words, pauses, start, max_pause):
            _, end, digits = segmentation.entry
            weight = segmentation.weight + self._score_verbalization(words[start:end])
            yield Parse(start, end, digits, segmentation.numbers, weight)
