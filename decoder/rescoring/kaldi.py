"""A parser of Kaldi's text archives of `Lattice` and `CompactLattice` objects."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpora.textfile import read_text
from decoder.rescoring.stored_lattice import StoredLattice, StoredLink, parse_number, trim_and_sort
from decoder.runtime.errors import DecoderError

_FINAL_NODE = -1
"""The added node to which every final state is linked."""
_EPSILON = "<eps>"


def read_symbols(path: Path) -> dict[str, str]:
    """Read Kaldi's words.txt as a mapping from decimal id to word."""
    words = {}
    for line_number, line in enumerate(read_text(path, DecoderError).split("\n"), start=1):
        if len(fields := line.split()) == 2 and fields[1].isdecimal():
            words[fields[1]] = fields[0]
        elif fields:
            raise DecoderError(f"{path}:{line_number}: expected a word and its integer id")
    return words


def parse_kaldi(text: str, name: str, words: Mapping[str, str] | None, frame_shift: float) -> Iterator[StoredLattice]:
    """Yield each lattice of an archive, named by its key.

    Args:
        text: The archive's content.
        name: The file's name, for error messages.
        words: The result of `read_symbols`, or None if the arcs are labeled with words.
        frame_shift: The duration of one transition id, in seconds, from which the node times are computed.

    Raises:
        DecoderError: If the archive is empty or malformed.
    """
    entries: list[tuple[str, list[StoredLink]]] = []
    expects_key, is_frame_level = True, False
    for line_number, fields in enumerate(map(str.split, text.split("\n")), start=1):
        try:
            if len(fields) == 1 and (expects_key or not fields[0].isdecimal()):
                entries.append((fields[0], []))
            elif fields and not entries:
                raise ValueError("expected an HTK SLF header or the key of a Kaldi lattice")
            elif fields:
                is_frame_level |= len(fields) == 5
                entries[-1][1].append(_parse_arc(fields, words))
        except ValueError as error:
            raise DecoderError(f"{name}:{line_number}: {error}") from None
        expects_key = not fields and bool(not entries or entries[-1][1])
    if not entries:
        raise DecoderError(f"{name}: the file contains no lattice")
    for key, arcs in entries:
        if not arcs:  # Kaldi's search found no path.
            yield StoredLattice(key, "Kaldi", [StoredLink(0, 1, _EPSILON)], [0.0] * 2, [0.0] * 2)
            continue
        links, order = trim_and_sort(f"{name}: {key}", arcs, arcs[0].source, _FINAL_NODE)
        if is_frame_level:
            links, order = trim_and_sort(name, _merge_frame_links(links), 0, len(order) - 1)
        times = [0.0] * len(order)
        for source, target, _, _, _, frame_count, *_ in links:
            times[target] = max(times[target], round(times[source] + frame_count * frame_shift, 3))
        yield StoredLattice(key, "Kaldi", [link._replace(variant_number=0) for link in links], times, times)


def _merge_frame_links(links: Sequence[StoredLink]) -> list[StoredLink]:
    """Merge each unbranched chain of epsilon links, one per frame in a non-compact lattice, into the link before it."""
    in_degree, out_degree = Counter(link.target for link in links), Counter(link.source for link in links)
    merged: list[StoredLink] = []
    index_by_target: dict[int, int] = {}
    for link in links:
        if link.word == _EPSILON and in_degree[link.source] == out_degree[link.source] == 1:
            index = index_by_target[link.source]
            source, _, word, acoustic, language, frame_count, *_ = merged[index]
            scores = acoustic + link.acoustic, language + link.language
            merged[index] = StoredLink(source, link.target, word, *scores, frame_count + link.variant_number)
        else:
            index = len(merged)
            merged.append(link)
        index_by_target[link.target] = index
    return merged


def _parse_arc(fields: list[str], words: Mapping[str, str] | None) -> StoredLink:
    """Parse an arc, or a final state as a link to `_FINAL_NODE`.

    The link's `variant_number` holds its frame count until `parse_kaldi` has computed the node times.
    """
    costs = fields.pop().split(",") if "," in fields[-1] else ["0", "0"]
    if len(fields) not in (1, 3, 4) or len(costs) > 3 or not all(map(str.isdecimal, fields[:2])):
        raise ValueError("expected FROM TO WORD GRAPH,ACOUSTIC,IDS, as lattice-copy writes to ark,t:")
    frame_count = len(costs[2].split("_")) if len(costs) == 3 and costs[2] else 0
    if len(fields) == 4:  # A non-compact arc has at most one transition id, as its input label.
        frame_count = int(fields[2] != "0")
    word = _EPSILON if len(fields) == 1 or fields[-1] == "0" else fields[-1]
    if word.isdecimal():
        if words is None:
            raise ValueError("the word labels are integer ids; pass Kaldi's words.txt with --words")
        if word not in words:
            raise ValueError(f"words.txt has no word with id {word}")
        word = words[word]
    language, acoustic = (-parse_number(cost, infinity=math.inf) for cost in costs[:2])
    target = int(fields[1]) if len(fields) > 1 else _FINAL_NODE
    return StoredLink(int(fields[0]), target, word, acoustic, language, frame_count)
