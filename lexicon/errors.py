"""Exceptions for lexicons, languages and grammars. Each message is one line that names the cause."""

from collections.abc import Iterable


class LexiconError(Exception):
    """A lexicon, language or grammar cannot be used."""


class UnknownWordError(LexiconError):
    """Some words, listed in the attribute `words`, have no pronunciation."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = sorted(set(words))
        super().__init__(f"the lexicon has no {', '.join(map(repr, self.words))}")
