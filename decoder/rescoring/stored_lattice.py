"""A lattice as read from a file, before its words are looked up in a lexicon."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from decoder.model.calibration import Calibration
from decoder.runtime.errors import DecoderError
from lexicon import Phones

_MAX_MAGNITUDE = 1e12


class StoredLink(NamedTuple):
    """One word hypothesis between two nodes."""

    source: int
    target: int
    word: str
    acoustic: float = 0.0
    """The unscaled acoustic log likelihood, as a natural log."""
    language: float = 0.0
    """The language model score including the word penalty, as a natural log."""
    variant_number: int = 0
    """The one-based index of the pronunciation; 0 if the file does not give it."""
    phones: Phones = ()
    normalized_cost: float = 0.0
    """The normalized acoustic cost, which only soundscheme's lattices have."""


@dataclass(frozen=True, eq=False)
class StoredLattice:
    """A trimmed, topologically sorted lattice, which starts at node 0 and ends at the last node."""

    name: str
    toolkit: str
    """The toolkit that wrote the file: soundscheme, HTK, PocketSphinx or Kaldi."""
    links: Sequence[StoredLink]
    starts: Sequence[float]
    """The start time of each node's outgoing words, in seconds."""
    ends: Sequence[float]
    """The end time of each node's incoming words, in seconds."""
    acoustic_scale: float | None = None
    """The acoustic scale relative to the language model's, if the file states it."""
    has_language_model: bool = True
    calibration: Calibration | None = None
    grammar: str | None = None


def trim_and_sort(name: str, links: Sequence[StoredLink], start: int, end: int) -> tuple[list[StoredLink], list[int]]:
    """Keep the links with finite scores that lie on a path from `start` to `end`, and number the nodes topologically.

    Returns:
        The renumbered links sorted by source, and the original id of each node.

    Raises:
        DecoderError: If the lattice, called `name` in the message, has a cycle or no complete path.
    """
    links = [link for link in links if math.isfinite(link.acoustic + link.language)]
    predecessors, successors = defaultdict(list), defaultdict(list)
    for link in links:
        predecessors[link.target].append(link.source)
        successors[link.source].append(link.target)
    nodes = _find_reachable(start, successors) & _find_reachable(end, predecessors)
    if end not in nodes or start == end:
        raise DecoderError(f"{name}: no path leads from the lattice's start node to its end node")
    try:
        sorter = TopologicalSorter({node: [other for other in predecessors[node] if other in nodes] for node in nodes})
        order = list(sorter.static_order())
    except CycleError:
        raise DecoderError(f"{name}: the lattice has a cycle") from None
    new_ids = {node: index for index, node in enumerate(order)}
    trimmed = (link for link in links if link.source in nodes and link.target in nodes)
    renumbered = (StoredLink(new_ids[link.source], new_ids[link.target], *link[2:]) for link in trimmed)
    return sorted(renumbered, key=lambda link: link.source), order


def parse_number(text: str, *, infinity: float | None = None) -> float:
    """Parse a finite number, or the signed `infinity` that denotes zero probability; otherwise raise ValueError."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (abs(value) < _MAX_MAGNITUDE or value == infinity):
        raise ValueError(f"{text[:40]!r} is not a finite number")
    return value


def _find_reachable(start: int, neighbors: Mapping[int, Collection[int]]) -> set[int]:
    visited, stack = {start}, [start]
    while stack:
        unvisited = set(neighbors.get(stack.pop(), ())) - visited
        visited |= unvisited
        stack += unvisited
    return visited
