"""Word-level transducers as plain data, which can be traversed without OpenFst."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

START = 0
"""The initial node of every `WordFst`."""
END = 1
"""The only final node of every `WordFst`."""
ANY_WORD = "<garbage>"
"""The label of an arc that reads any one word."""
MAX_ROUTES = 8
"""The number of most probable epsilon paths with distinct output symbols that are kept to each node."""
MAX_OUTPUT_SYMBOLS = 500
"""The maximum number of output symbols between two words."""
_STEP_CACHE_SIZE = 4096
_MAX_CACHED_NODES = 2_000_000
_GARBAGE_LOG_WEIGHT = math.log(0.9)
_RESERVED_GARBAGE_LOG_WEIGHT = math.log(0.002)
"""<GARBAGE> matches a numeral or a word of the grammar only if nothing else can."""


class OutputSymbol(NamedTuple):
    """A symbol that a path emits between two words.

    By `kind`: `write` appends the digits `text`. `open` begins a span, which is ended by `garbage`, or by `tag` with
    the name `text` and an optional `value`. `enter` begins a field, which `field` ends, with its name in `text`; inside
    it, `iteration` begins each iteration of a repetition. `numbers` stands at both ends of the built-in rule <numbers>.
    """

    kind: str
    text: str = ""
    value: str | None = None


type OutputSymbols = tuple[OutputSymbol, ...]


class Arc(NamedTuple):
    """An arc of a `WordFst`, from node `source` to node `target`.

    Attributes:
        word: The input label; empty for epsilon.
        output: The digits that it writes.
        weight: A log probability.
        symbol: The structural symbol that it emits. Only an epsilon arc without `output` has one.
    """

    source: int
    target: int
    word: str = ""
    output: str = ""
    weight: float = 0.0
    symbol: OutputSymbol | None = None


class VariantGraph(NamedTuple):
    """A `WordFst` compiled with a lexicon. Node 0 is the start, and weights are log probabilities.

    Attributes:
        arcs: Shape (arcs, 3): source, target, and variant id or -1 for silence; sorted by source.
        weight: Shape (arcs,).
        final: Shape (nodes,): each node's final weight.
    """

    arcs: NDArray[np.int32]
    weight: NDArray[np.float64]
    final: NDArray[np.float64]


type _Closure = dict[str, list[tuple[OutputSymbols, int, float]]]
"""For each next word, the output symbols, target node and log weight of each route. The key "" holds those that end."""


@dataclass(eq=False, slots=True)
class State:
    """A set of nodes with their residual log weights. `Automaton` fills in the other attributes on first use."""

    nodes: dict[int, float]
    closure: _Closure | None = None
    arcs: dict[str, list[tuple[OutputSymbols, float, State]]] = field(default_factory=dict)


class Automaton:
    """The on-demand weighted determinization of an FST over (output symbols, word) labels. Every parser runs on it.

    Args:
        fst: Its epsilon arcs must have log weights <= 0, except those that lead to `END`.
        reserved_words: The words that an `ANY_WORD` arc reads only at a high cost.
    """

    def __init__(self, fst: WordFst, reserved_words: frozenset[str] = frozenset()) -> None:
        self._arcs_by_source, self._reserved_words = fst.arcs_by_source, reserved_words
        self._states: dict[frozenset[tuple[int, float]], State] = {}
        self._cached_node_count = 0

    def get_start(self) -> State:
        """Return the initial state, after emptying the state cache if it is full."""
        if self._cached_node_count > _MAX_CACHED_NODES:
            self._states, self._cached_node_count = {}, 0
        return self._intern_state({START: 0.0})

    def get_arcs(self, state: State, word: str) -> list[tuple[OutputSymbols, float, State]]:
        """Return the output symbols before `word`, the log weight and the next state, for each way to read it."""
        if (arcs := state.arcs.get(word)) is None:
            closure = self._get_closure(state)
            garbage_weight = _RESERVED_GARBAGE_LOG_WEIGHT if word in self._reserved_words else _GARBAGE_LOG_WEIGHT
            targets: dict[OutputSymbols, dict[int, float]] = defaultdict(dict)
            for label, label_weight in ((word, 0.0), (ANY_WORD, garbage_weight)):
                for symbols, node, weight in closure.get(label, ()):
                    targets[symbols][node] = max(weight + label_weight, targets[symbols].get(node, -math.inf))
            arcs = []
            for symbols, nodes in targets.items():
                best = max(nodes.values())
                residuals = {node: weight - best for node, weight in nodes.items()}
                arcs.append((symbols, best, self._intern_state(residuals)))
            state.arcs[word] = arcs
            self._cached_node_count += 1
        return arcs

    def get_endings(self, state: State) -> list[tuple[OutputSymbols, int, float]]:
        """Return the final output symbols, `END` and the log weight, for each way to end in `state`."""
        return self._get_closure(state)[""]

    def _intern_state(self, nodes: dict[int, float]) -> State:
        key = frozenset((node, round(weight, 6)) for node, weight in nodes.items())
        if (state := self._states.get(key)) is None:
            state = self._states[key] = State(nodes)
            self._cached_node_count += len(nodes)
        return state

    def _get_closure(self, state: State) -> _Closure:
        """Follow epsilon arcs by Dijkstra's algorithm, visiting a node once for each route that is kept."""
        if state.closure is not None:
            return state.closure
        closure: _Closure = {"": []}
        routes: dict[int, list[OutputSymbols]] = defaultdict(list)
        tie_breaker = count()
        queue: list[tuple[float, int, int, OutputSymbols]]
        queue = sorted((-weight, next(tie_breaker), node, ()) for node, weight in state.nodes.items())
        while queue:
            cost, _, node, symbols = heapq.heappop(queue)
            if len(routes[node]) >= MAX_ROUTES or symbols in routes[node] or len(symbols) > MAX_OUTPUT_SYMBOLS:
                continue
            routes[node].append(symbols)
            if node == END:
                closure[""].append((symbols, END, -cost))
            for _, target, word, output, weight, symbol in self._arcs_by_source.get(node, ()):
                emitted = (*symbols, symbol or OutputSymbol("write", output)) if symbol or output else symbols
                if word:
                    closure.setdefault(word, []).append((emitted, target, weight - cost))
                else:
                    heapq.heappush(queue, (cost - weight, next(tie_breaker), target, emitted))
        state.closure = closure
        self._cached_node_count += len(routes) + sum(map(len, closure.values()))
        return closure


type _Frontier = frozenset[tuple[State, str]]
"""States, each with the output written on the way to it."""


@dataclass(frozen=True)
class WordFst:
    """A weighted transducer from word sequences to digit strings, along paths from node `START` to node `END`."""

    arcs: tuple[Arc, ...]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> WordFst:
        """Build the linear acceptor of one word sequence."""
        nodes = [START, *range(2, len(words) + 2)]
        return cls((*map(Arc, nodes, nodes[1:], words, strict=False), Arc(nodes[-1], END)))

    @classmethod
    def concatenate(cls, fsts: Iterable[WordFst]) -> WordFst:
        """Build the concatenation of `fsts`."""
        arcs: list[Arc] = []
        previous_end, offset = START, 2
        for fst in fsts:
            node_count = 1 + max(END, *(max(arc.source, arc.target) for arc in fst.arcs))
            arcs.append(Arc(previous_end, offset + START))
            arcs += [arc._replace(source=arc.source + offset, target=arc.target + offset) for arc in fst.arcs]
            previous_end, offset = offset + END, offset + node_count
        return cls((*arcs, Arc(previous_end, END)))

    def compose_with_acceptor[T: Hashable](
        self, start: T, step: Callable[[T, str], T | None], is_final: Callable[[T], bool]
    ) -> WordFst:
        """Return the paths whose output a deterministic acceptor accepts.

        Args:
            start: The acceptor's initial state.
            step: Returns the next state, given a state and an arc's output, or None to reject that output.
            is_final: Returns whether a state is final.
        """
        node_ids, pending = {(START, start): START}, [(START, start)]
        arcs_by_target: dict[int, list[Arc]] = defaultdict(list)
        while pending:
            node, state = pending.pop()
            source = node_ids[node, state]
            if node == END and is_final(state):
                arcs_by_target[END].append(Arc(source, END))
            for arc in self.arcs_by_source[node]:
                next_state = step(state, arc.output) if arc.output else state
                if next_state is not None:
                    if (arc.target, next_state) not in node_ids:
                        node_ids[arc.target, next_state] = len(node_ids) + 1
                        pending.append((arc.target, next_state))
                    target = node_ids[arc.target, next_state]
                    arcs_by_target[target].append(arc._replace(source=source, target=target))
        coaccessible: list[Arc] = []
        nodes = [END]
        while nodes:
            arcs = arcs_by_target.pop(nodes.pop(), [])
            coaccessible += arcs
            nodes += [arc.source for arc in arcs]
        return WordFst(tuple(coaccessible))

    def restrict_outputs(self, outputs: Iterable[str]) -> WordFst:
        """Return the paths whose output is one of `outputs`."""
        allowed = set(outputs)
        prefixes = {output[:length] for output in allowed for length in range(len(output) + 1)}
        return self.compose_with_acceptor(
            "", lambda prefix, output: prefix + output if prefix + output in prefixes else None, allowed.__contains__
        )

    def find_shortest_input(self, ranks: Mapping[str, int]) -> list[str]:
        """Return the shortest accepted word sequence, or [] if there is none. The least sum of `ranks` breaks ties."""
        visited = set()
        queue: list[tuple[int, int, int, list[str]]] = [(0, 0, START, [])]
        while queue:
            _, rank_sum, node, words = heapq.heappop(queue)
            if node == END:
                return words
            if node not in visited:
                visited.add(node)
                for arc in self.arcs_by_source[node]:
                    extended = [*words, arc.word] if arc.word else words
                    heapq.heappush(queue, (len(extended), rank_sum + ranks.get(arc.word, 0), arc.target, extended))
        return []

    @cached_property
    def arcs_by_source(self) -> dict[int, list[Arc]]:
        """Each node's outgoing arcs."""
        outgoing = defaultdict(list)
        for arc in self.arcs:
            outgoing[arc.source].append(arc)
        return outgoing

    @cached_property
    def words(self) -> frozenset[str]:
        """The input vocabulary."""
        return frozenset(arc.word for arc in self.arcs if arc.word) - {ANY_WORD}

    def match_prefixes(self, words: Sequence[str]) -> Iterator[tuple[int, str]]:
        """Yield the length and the output of each accepted prefix of `words`, shortest first."""
        frontier, output = self._advance(None, "")
        for length in range(len(words) + 1):
            if output is not None:
                yield length, output
            if length == len(words) or not frontier:
                return
            frontier, output = self._advance(frontier, words[length])

    def accepts(self, words: Sequence[str]) -> bool:
        """Return whether some path reads exactly `words`."""
        return any(length == len(words) for length, _ in self.match_prefixes(words))

    @cached_property
    def _advance(self) -> Callable[[_Frontier | None, str], tuple[_Frontier, str | None]]:
        """Maps a frontier and a word to the next frontier and its final output; None maps to the initial frontier."""
        automaton = Automaton(self)

        @lru_cache(_STEP_CACHE_SIZE)
        def advance(frontier: _Frontier | None, word: str) -> tuple[_Frontier, str | None]:
            reached = frozenset(
                (target, output + _join_output(symbols))
                for state, output in frontier or ()
                for symbols, _, target in automaton.get_arcs(state, word)
            )
            reached = reached if frontier else frozenset([(automaton.get_start(), "")])
            endings = ((output, symbols) for state, output in reached for symbols, _, _ in automaton.get_endings(state))
            return reached, min((output + _join_output(symbols) for output, symbols in endings), default=None)

        return advance


def _join_output(symbols: OutputSymbols) -> str:
    return "".join([symbol.text for symbol in symbols if symbol.kind == "write"])
