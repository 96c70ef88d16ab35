"""A user's n-gram model as a grammar."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lexicon.grammar.base import Grammar, Parse
from lexicon.grammar.interpretation import parse_transcript
from lexicon.grammar.network import WordFst
from lexicon.grammar.number_parser import NumberSpan


@dataclass(frozen=True, eq=False)
class NGramGrammar(Grammar):
    """An n-gram model. The weights of `fst` are compiled into the search graph, so parses carry none."""

    fst: WordFst

    @property
    def words(self) -> frozenset[str]:
        """The model's vocabulary."""
        return self.fst.words

    @property
    def search_fst(self) -> WordFst:
        """The model as a weighted acceptor."""
        return self.fst

    @cached_property
    def word_log_weights(self) -> dict[str, float]:
        """Zero for every word, because `fst` holds the weights."""
        return dict.fromkeys(self.words, 0.0)

    @property
    def is_language_model(self) -> bool:
        """Always true."""
        return True

    @property
    def is_list(self) -> bool:
        """True unless the answer is constrained."""
        return not self.constraints

    def get_reference_answer(self, words: Sequence[str]) -> str:
        """Return the in-vocabulary text of a transcript, with its numbers written in digits."""
        return "".join(parse.answer for parse in parse_transcript(self, self.language.verbalize(words)))

    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        """Return the numbers in a transcript, excluding ordinals."""
        return self.language.number_parser.extract_numbers(words)

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the longest word sequence from `words[start]` that the model accepts."""
        if length := max((length for length, _ in self.fst.match_prefixes(words[start:])), default=0):
            yield self._parse_as_text(words[start : start + length], start)
