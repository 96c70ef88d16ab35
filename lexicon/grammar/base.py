"""The interface of every grammar: a vocabulary for the search, and a parser for the interpretation of paths."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from lexicon.errors import LexiconError
from lexicon.grammar.constraints import AnswerConstraints, Reason
from lexicon.grammar.network import WordFst
from lexicon.grammar.number_parser import NumberSpan
from lexicon.language import Language
from lexicon.text import is_numeric_literal

OOV_WORD = "<unk>"
"""Stands for a run of out-of-grammar speech on a word path."""


class Parse(NamedTuple):
    """One parse of `words[start_index:end_index]`.

    Attributes:
        answer: The value of the words, such as "0742" or "18:30".
        numbers: The numbers among the words.
        weight: A log prior, in addition to the words' own weights.
        parts: The name and value of each tagged part of the answer.
        reason: Why a field among the words is invalid, if one is.
        entry_boundaries: The indices of words that begin a new entry although no pause or other word precedes them.
        field: The name of the field, if the answer is one field's value and nothing else.
    """

    start_index: int
    end_index: int
    answer: str
    numbers: tuple[NumberSpan, ...]
    weight: float = 0.0
    parts: tuple[tuple[str, str], ...] = ()
    reason: Reason | None = None
    entry_boundaries: frozenset[int] = frozenset()
    field: str | None = None

    @property
    def digits(self) -> str:
        """The concatenated digits of `numbers`."""
        return "".join([number.digits for number in self.numbers])


@dataclass(frozen=True, eq=False)
class Grammar(ABC):
    """The word sequences that a speaker may say, and the answers that they give.

    Attributes:
        name: A built-in grammar's name, or the path of a user's file.
        constraints: The conditions that a valid answer meets.
        files: The user's files that it was read from, imports included. Caches are keyed by their content.
    """

    name: str
    language: Language
    constraints: AnswerConstraints
    _: KW_ONLY
    files: tuple[Path, ...] = ()

    @property
    @abstractmethod
    def words(self) -> frozenset[str]:
        """The vocabulary."""

    @abstractmethod
    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterable[Parse]:
        """Yield the parses that begin at `words[start]`. `pauses[i]` is the silence before word i, in seconds."""

    @property
    def search_fst(self) -> WordFst | None:
        """The FST to compile into the search graph, or None if a loop over `words` suffices."""
        return None

    def has_phrase(self, words: Sequence[str]) -> bool:
        """Return whether `words` are a whole phrase that the user has listed, and so are never context."""
        return self.search_fst is not None and self.search_fst.accepts(words)

    def build_acceptor(self) -> WordFst:
        """Return the word sequences that the grammar accepts, for export as G.

        Raises:
            LexiconError: The grammar depends on validation or on out-of-grammar speech, which no acceptor expresses.
        """
        if self.search_fst is None:
            raise LexiconError(f"{self.name} has no G: it is or contains a field, <GARBAGE>, or taught words")
        return self.search_fst

    @cached_property
    def word_log_weights(self) -> Mapping[str, float]:
        """Each word's log weight in the search, relative to 0 for a plain digit."""
        return {word: math.log(self.language.word_weights.get(word, 1.0)) for word in self.words}

    @cached_property
    def quantity_words(self) -> frozenset[str]:
        """The words that cannot be skipped next to an answer, because they would change it."""
        return self.language.quantity_words.union(self.language.number_words)

    @property
    def field(self) -> str | None:
        """The field's name, if the grammar is a single field."""
        return None

    @property
    def acoustic_scale(self) -> float:
        """An extra factor on the acoustic scores, whose default scale was fitted on numerals."""
        return 1.0

    @property
    def is_list(self) -> bool:
        """Whether any count of numbers is valid, so that each segment of a long recording is decided separately."""
        return False

    @property
    def is_language_model(self) -> bool:
        """Whether the weights are normalized probabilities, which need no word penalty."""
        return False

    @property
    def is_spotting(self) -> bool:
        """Whether out-of-grammar speech is expected, and each number in it is a separate answer."""
        return False

    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        """Return the numbers in a transcript, which may contain digit strings and out-of-grammar words."""
        return self.language.ordinal_parser.extract_numbers(words)

    def get_reference_answer(self, words: Sequence[str]) -> str:
        """Return the correct answer for a transcript, or "" if it contains none."""
        return "".join(number.digits for number in self.extract_numbers(words))

    def with_constraints(self, constraints: AnswerConstraints) -> Self:
        """Return the grammar under `constraints`. If both list values, an answer must be in both lists.

        Raises:
            LexiconError: A constraint does not apply to this grammar, or no listed value remains.
        """
        file_values, values = self.constraints.values, constraints.values
        if file_values and values and not (values := values & file_values):
            raise LexiconError("none of the given values is in the grammar's list file")
        constraints = replace(constraints, values=values or file_values).resolve_numeric()
        return replace(self, constraints=constraints) if constraints and constraints != self.constraints else self

    def parse_dtmf(self, keys: str) -> Parse:
        """Parse DTMF keys, without the terminating #, as a number in which * is the decimal point."""
        digits = (f"0{keys}" if keys.startswith("*") else keys).replace("*", ".")
        is_valid = digits.isdecimal() or (is_numeric_literal(digits) and self.name in ("numbers", "decimal", "spot"))
        reason: Reason | None = None if is_valid else "not-allowed"
        return Parse(0, len(keys), digits, (NumberSpan(0, len(keys), digits),), reason=reason)

    def find_violation(self, parse: Parse) -> Reason | None:
        """Return why `parse` is not a valid answer, or None if it is."""
        return parse.reason or self.constraints.find_violation(parse.digits)

    def _parse_as_text(self, words: Sequence[str], start: int) -> Parse:
        """Parse `words`, which begin at index `start` of a path, as text with its numbers written in digits."""
        numbers, tokens = self.language.number_parser.extract_numbers(words), list(words)
        for number in reversed(numbers):
            tokens[number.start_index : number.end_index] = [number.digits]
        return Parse(start, start + len(words), " ".join(tokens), tuple(number.shift(start) for number in numbers))
