"""Parsing of word sequences under a JSGF grammar, memoized in a prefix tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

from lexicon.grammar.jsgf.rules import ITERATION, NUMBERS_BOUNDARY
from lexicon.grammar.jsgf.semantics import SemanticValue
from lexicon.grammar.network import Automaton, OutputSymbols, State

MAX_WORDS = 1000
"""The maximum length of one parse."""
MAX_PATHS = 48
"""The number of most probable paths through the rules that are kept at each word."""
_PREFIX_CACHE_SIZE = 20_000
_SPLIT_LOG_WEIGHT = -2.0
"""Used only to rank paths: the real weight of a split depends on the pause there."""


class Derivation(NamedTuple):
    """One path through the rules. Word indices count from its first word.

    Attributes:
        value: The answer and the tagged parts.
        weight: A log probability, relative to the rules' most probable alternatives.
        splits: The indices of the words before which it ends a number that could continue, as in "twenty, four".
        symbols: The output symbols before each word and after the last.
        number_spans: The start and end index of each match of the built-in rule <numbers>.
    """

    value: SemanticValue
    weight: float
    splits: tuple[int, ...]
    symbols: tuple[OutputSymbols, ...]
    number_spans: tuple[tuple[int, ...], ...]


class _Path(NamedTuple):
    state: State
    symbols: tuple[OutputSymbols, ...]
    weight: float
    splits: tuple[int, ...]


@dataclass(eq=False, slots=True)
class _Prefix:
    words: tuple[str, ...]
    paths: list[_Path]
    is_accepted: bool = False
    derivations: list[Derivation] | None = None
    children: dict[str, _Prefix] = field(default_factory=dict)


class DerivationParser:
    """Finds the derivations of word sequences.

    Args:
        automaton: The determinization of the grammar's FST.
        evaluate: Returns the semantic value of some words, given the output symbols of one path through them.
        get_followers: Returns the words that can follow a word inside one number.
    """

    def __init__(
        self,
        automaton: Automaton,
        evaluate: Callable[[tuple[str, ...], Sequence[OutputSymbols]], SemanticValue],
        get_followers: Callable[[str], frozenset[str]],
    ) -> None:
        self._automaton, self._evaluate, self._get_followers = automaton, evaluate, get_followers
        self._root: _Prefix | None = None
        self._cache_size = 0

    def find_parse_lengths(self, words: Sequence[str], start: int = 0) -> list[int]:
        """Return the word counts of the parses that begin at `words[start]`, in ascending order."""
        prefixes = self._find_prefixes(words[start : start + MAX_WORDS])
        return [len(prefix.words) for prefix in prefixes if prefix.is_accepted]

    def find_derivations(self, words: Sequence[str]) -> list[Derivation]:
        """Return the best derivation of exactly `words` for each distinct answer and parts, most probable first."""
        prefixes = self._find_prefixes(words)
        if len(prefixes) < len(words) or not words:
            return []
        if (prefix := prefixes[-1]).derivations is None:
            final_paths = [
                _Path(path.state, (*path.symbols, symbols), path.weight + weight, path.splits)
                for path in prefix.paths
                for symbols, _, weight in self._automaton.get_endings(path.state)
            ]
            derivations: dict[object, Derivation] = {}
            for _, groups, weight, splits in _prune_paths(final_paths):
                value = self._evaluate(prefix.words, groups)
                bounds = (index for index, group in enumerate(groups) for symbol in group if symbol is NUMBERS_BOUNDARY)
                derivation = Derivation(value, weight, splits, groups, tuple(batched(bounds, 2, strict=True)))
                derivations.setdefault((value.answer, value.parts, value.reason), derivation)
            prefix.derivations = list(derivations.values())
        return prefix.derivations

    def _find_prefixes(self, words: Sequence[str]) -> list[_Prefix]:
        """Return the tree's node for each prefix of `words` that a path through the rules begins with."""
        prefix, prefixes = self._root, []
        if prefix is None or self._cache_size > _PREFIX_CACHE_SIZE:
            prefix = self._root = _Prefix((), [_Path(self._automaton.get_start(), (), 0.0, ())])
            self._cache_size = 0
        for word in words:
            prefix = prefix.children.get(word) or self._add_child(prefix, word)
            if not prefix.paths:
                break
            prefixes.append(prefix)
        return prefixes

    def _add_child(self, prefix: _Prefix, word: str) -> _Prefix:
        may_continue = prefix.words and word in self._get_followers(prefix.words[-1])
        paths = []
        for path in prefix.paths:
            for symbols, weight, state in self._automaton.get_arcs(path.state, word):
                splits = (*path.splits, len(prefix.words)) if may_continue and _ends_number(symbols) else path.splits
                paths.append(_Path(state, (*path.symbols, symbols), path.weight + weight, splits))
        paths = _prune_paths(paths) if len(paths) > MAX_PATHS else paths
        is_accepted = any(self._automaton.get_endings(path.state) for path in paths)
        child = prefix.children[word] = _Prefix((*prefix.words, word), paths, is_accepted)
        self._cache_size += 1 + len(paths) * len(child.words) // 32
        return child


def _ends_number(symbols: OutputSymbols) -> bool:
    return any(symbol is ITERATION or (symbol.kind in ("tag", "field") and symbol.text) for symbol in symbols)


def _prune_paths(paths: list[_Path]) -> list[_Path]:
    return sorted(paths, key=lambda path: -path.weight - _SPLIT_LOG_WEIGHT * len(path.splits))[:MAX_PATHS]
