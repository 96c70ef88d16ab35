"""A Vosk-style list of phrases as a grammar."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from lexicon.errors import LexiconError
from lexicon.grammar.base import Grammar, Parse
from lexicon.grammar.constraints import AnswerConstraints
from lexicon.language import Language

MAX_WORDS = 5000
"""The maximum total number of words in the phrases."""
_DIGIT_COUNT = 10


@dataclass(frozen=True, eq=False)
class PhraseListGrammar(Grammar):
    """The words of a list of phrases, in any order."""

    vocabulary: frozenset[str]
    phrases: frozenset[tuple[str, ...]]

    @classmethod
    def from_phrases(cls, phrases: Sequence[str], language: Language) -> PhraseListGrammar:
        """Build the grammar. A digit string in a phrase contributes the words of all its verbalizations.

        Raises:
            LexiconError: The phrases have no words, or more than `MAX_WORDS`.
        """
        tokenized = [tuple(language.tokenize(phrase)) for phrase in phrases]
        tokens = [token for phrase in tokenized for token in phrase]
        if not 0 < len(tokens) <= MAX_WORDS:
            raise LexiconError(f"a list of phrases must have from 1 to {MAX_WORDS} words, got {len(tokens)}")
        vocabulary = frozenset(word for token in set(tokens) for word in language.build_verbalization_fst(token).words)
        return cls("phrases", language, AnswerConstraints(), vocabulary, frozenset(tokenized))

    @property
    def words(self) -> frozenset[str]:
        """The words of the phrases."""
        return self.vocabulary

    @cached_property
    def word_log_weights(self) -> dict[str, float]:
        """Each word's log weight. The non-numerals together are no more probable than the ten digits."""
        numerals = self.language.number_fst.words
        default = math.log(_DIGIT_COUNT / max(len(self.vocabulary - numerals), _DIGIT_COUNT))
        return {word: weight if word in numerals else default for word, weight in super().word_log_weights.items()}

    def has_phrase(self, words: Sequence[str]) -> bool:
        """Return whether `words` are one of `phrases`."""
        return tuple(words) in self.phrases

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the longest run of in-vocabulary words that begins at `words[start]`."""
        if run := list(takewhile(self.vocabulary.__contains__, words[start:])):
            yield self._parse_as_text(run, start)
