"""The grammar `taught`: any sequence of the words that were enrolled with `soundscheme teach`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from lexicon.errors import LexiconError
from lexicon.grammar.base import Grammar, Parse
from lexicon.grammar.constraints import AnswerConstraints
from lexicon.grammar.number_parser import NumberSpan
from lexicon.language import Language
from lexicon.text import is_numeric_literal

TAUGHT = "taught"


@dataclass(frozen=True, eq=False)
class TaughtGrammar(Grammar):
    """A loop over the taught words.

    Attributes:
        digits_by_word: The digits that each word stands for, or "" if it stands for itself.
    """

    digits_by_word: Mapping[str, str]

    @classmethod
    def from_words(cls, language: Language, digits_by_word: Mapping[str, str]) -> TaughtGrammar:
        """Build the grammar.

        Raises:
            LexiconError: `digits_by_word` is empty.
        """
        if not digits_by_word:
            raise LexiconError(f"the grammar {TAUGHT} needs a lexicon that `soundscheme teach` has added words to")
        return cls(TAUGHT, language, AnswerConstraints(), digits_by_word)

    @cached_property
    def words(self) -> frozenset[str]:
        """The taught words."""
        return frozenset(self.digits_by_word)

    @cached_property
    def word_log_weights(self) -> Mapping[str, float]:
        """Zero for every word."""
        return dict.fromkeys(self.digits_by_word, 0.0)

    @cached_property
    def quantity_words(self) -> frozenset[str]:
        """The empty set: the language's numerals have no special status here."""
        return frozenset()

    @property
    def is_list(self) -> bool:
        """True unless the answer is constrained."""
        return not self.constraints

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the longest run of taught words that begins at `words[start]`."""
        if run := list(takewhile(self.words.__contains__, words[start:])):
            numbers = tuple(number.shift(start) for number in self.extract_numbers(run))
            yield Parse(start, start + len(run), self.get_reference_answer(run), numbers)

    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        """Return one number for each digit string, and for each taught word that stands for digits."""
        values = (self.digits_by_word.get(word, word if is_numeric_literal(word) else "") for word in words)
        return [NumberSpan(index, index + 1, digits) for index, digits in enumerate(values) if digits]

    def get_reference_answer(self, words: Sequence[str]) -> str:
        """Return a transcript's answer, with digits concatenated and other taught words separated by spaces."""
        tokens = [word for word in words if word in self.words or is_numeric_literal(word)]
        return " ".join("".join(self.digits_by_word.get(token, token) or f" {token} " for token in tokens).split())
