"""A parser of HTK's Standard Lattice Format (SLF), as HTK, SRILM, Kaldi, PocketSphinx and soundscheme write it."""

import math
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from decoder.model.calibration import Calibration
from decoder.rescoring.stored_lattice import StoredLattice, StoredLink, parse_number, trim_and_sort
from decoder.runtime.errors import DecoderError

_FIELD = re.compile(r"""(?<!\S)([^\s=]+)=("(?:[^"\\]|\\.){0,999}"|\S*)""")
_QUOTING = re.compile(r"""["'\\]""")
_ESCAPE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")
_FIELD_ABBREVIATIONS = {"NODES": "N", "LINKS": "L", "time": "t", "WORD": "W", "var": "v", "START": "S", "END": "E"}
_FIELD_ABBREVIATIONS |= {"div": "d", "acoustic": "a", "language": "l", "ngram": "n"}
_NULL_WORD = "!NULL"
_MAX_SECONDS = 24 * 3600
_SCORE_SCALES = {"l": ("lmscale", "1"), "n": ("ngscale", "1"), "ds": ("duscale", "0")}
"""For each score that adds to the language model's, the header field that scales it and that field's default."""
_SCORE_SCALES |= {f"x{index}": (f"x{index}scale", "0") for index in range(1, 10)}

Fields = dict[str, str]


def is_slf(text: str) -> bool:
    """Return whether a line of `text` starts with an SLF header, node or link field."""
    return bool(re.search(r"^[^\S\n]*(VERSION|N|NODES|I|J)=", text, re.MULTILINE))


class _ScoreModel(NamedTuple):
    """How a header combines a link's scores. All but the acoustic score are divided by the language model's scale."""

    log_base: float
    acoustic_scale: float
    scales: dict[str, float]
    """The nonzero factors, by link field."""
    word_penalty: float
    """A natural log, added for each word other than !NULL."""

    @classmethod
    def from_header(cls, header: Fields, *, is_srilm: bool) -> _ScoreModel:
        base = parse_number(header.get("base", str(math.e)))
        if base < 0 or base == 1:
            raise ValueError(f"base={base:g} is not a valid logarithm base")
        scales = {field: parse_number(header.get(*scale)) for field, scale in _SCORE_SCALES.items()}
        divisor = max(scales["l"], parse_number(header.get("ngscale", "0"))) or 1.0
        penalty = 0.0
        if "wdpenalty" in header:  # SRILM writes it in the file's base, and HTK always as a natural log.
            penalty = _parse_score(header["wdpenalty"], base if is_srilm else math.e)
        scales = {field: scale / divisor for field, scale in scales.items() if scale}
        return cls(base, parse_number(header.get("acscale", "1")) / divisor, scales, penalty / divisor)

    def build_link(self, source: int, target: int, fields: Fields, *, is_native: bool = False) -> StoredLink:
        word = fields.get("W", _NULL_WORD)
        acoustic = _parse_score(fields["a"], self.log_base) if "a" in fields else 0.0
        language = self.word_penalty if word != _NULL_WORD else 0.0
        for field in self.scales.keys() & fields.keys():
            language += self.scales[field] * _parse_score(fields[field], self.log_base)
        # A division is :label,duration,score:label...: and a triphone's label is left-phone+right.
        labels = (segment.split(",")[0] for segment in fields.get("d", "").split(":") if segment)
        phones = tuple(label.rpartition("-")[2].partition("+")[0] for label in labels)
        variant = int(parse_number(fields.get("v", "0")))  # Kaldi writes v=0.000000.
        cost = parse_number(fields.get("x1", fields.get("m", "0"))) if is_native else 0.0
        return StoredLink(source, target, word, acoustic, language, variant, phones, cost)


def parse_slf(text: str, name: str) -> StoredLattice:
    """Parse one SLF lattice.

    A link inherits the word and scores that it lacks from its end node; or from its start node in PocketSphinx's
    lattices and in those with `dir=b`. A node without a time takes that of its latest predecessor.

    Args:
        text: The file's content.
        name: The file's name, for error messages.

    Raises:
        DecoderError: If the lattice is malformed, has a cycle or has no complete path.
    """
    header, nodes, arcs = _parse_records(text, name)
    generators = re.findall(r"#.*generated\sby\s(\w+)", text[:1000].lower())
    is_sphinx = "pocketsphinx" in generators
    is_native = "calibration" in header
    words_start_at_nodes = is_sphinx or header.get("dir", "f").startswith("b")
    with _wrap_parse_errors(name):
        score_model = _ScoreModel.from_header(header, is_srilm="srilm" in generators)
        for key, count, kind in (("N", len(nodes), "nodes"), ("L", len(arcs), "links")):
            if parse_number(header.get(key, str(count))) != count:
                raise ValueError(f"the header declares {key}={header[key]}, but the file has {count} {kind}")
        time_scale = parse_number(header.get("tscale", "1"))

    links = []
    for line_number, fields in arcs:
        with _wrap_parse_errors(f"{name}:{line_number}"):
            source, target = int(fields["S"]), int(fields["E"])
            if missing := {source, target} - nodes.keys():
                raise ValueError(f"there is no node {missing.pop()}")
            inherited = nodes[source if words_start_at_nodes else target][1]
            links.append(score_model.build_link(source, target, inherited | fields, is_native=is_native))
    times: dict[str, dict[int, float]] = {"t": {}, "e": {}}
    for node, (line_number, fields) in nodes.items():
        with _wrap_parse_errors(f"{name}:{line_number}"):
            for key in times.keys() & fields.keys():
                times[key][node] = time_scale * parse_number(fields[key])
                if not 0 <= times[key][node] <= _MAX_SECONDS:
                    raise ValueError(f"a node's time must be from 0 to 24 hours, got {key}={fields[key]}")

    with _wrap_parse_errors(name):
        sources, targets = {link.source for link in links}, {link.target for link in links}
        start = _find_terminal_node(header, "start", sources - targets)
        end = _find_terminal_node(header, "end", targets - sources)
        if {start, end} - nodes.keys():
            raise ValueError(f"start={start} and end={end} must both be defined nodes")
        # No link carries the word on the first node, or on the last if words start at nodes.
        extra_node = min(nodes) - 1
        if words_start_at_nodes:
            links.append(score_model.build_link(end, extra_node, nodes[end][1]))
            end = extra_node
        elif nodes[start][1].get("W", _NULL_WORD) != _NULL_WORD:
            links.append(score_model.build_link(extra_node, start, nodes[start][1]))
            start = extra_node
        links, order = trim_and_sort(name, links, start, end)
        starts = [times["t"].get(node, 0.0) for node in order]
        for link in links:
            if order[link.target] not in times["t"]:
                starts[link.target] = max(starts[link.target], starts[link.source])
            elif starts[link.target] < starts[link.source]:
                raise ValueError(f"link S={order[link.source]} E={order[link.target]} runs backwards in time")
        if words_start_at_nodes and not links[-1].word.startswith("!"):  # Nothing states when the last word ends.
            spans = [starts[link.target] - starts[link.source] for link in links[:-1] if not link.word.startswith("!")]
            starts[-1] += statistics.median(spans or [0.3])
        # soundscheme 0.1.0 wrote scaled scores, with r= on each word and nothing else in the header.
        is_scaled = header.keys() == {"VERSION", "N", "L"} and all("r" in fields for _, fields in arcs if "a" in fields)
        has_scale = is_scaled or header.keys() & {"acscale", "lmscale", "ngscale"}
        calibration, toolkit = None, "PocketSphinx" if is_sphinx else "HTK"
        if is_native:
            *weights, intercept = map(parse_number, header["calibration"].split(","))
            calibration, toolkit = Calibration(tuple(weights), intercept), "soundscheme"
        return StoredLattice(
            name,
            toolkit,
            links,
            starts,
            ends=[times["e"].get(node, time) for node, time in zip(order, starts, strict=True)],
            acoustic_scale=score_model.acoustic_scale if has_scale else None,
            has_language_model=is_native or "l" not in score_model.scales or any(link.language for link in links),
            calibration=calibration,
            grammar=header.get("grammar"),
        )


def _parse_records(text: str, name: str) -> tuple[Fields, dict[int, tuple[int, Fields]], list[tuple[int, Fields]]]:
    """Return the header, the nodes by id, and the links. Each node and link is paired with its line number."""
    header: Fields = {}
    nodes: dict[int, tuple[int, Fields]] = {}
    links = []
    for line_number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith(("#", ".")):
            continue
        fields = {_FIELD_ABBREVIATIONS.get(key, key): value for key, value in _FIELD.findall(line)}
        if _QUOTING.search(line):
            fields = {key: _unquote(value) for key, value in fields.items()}
        with _wrap_parse_errors(f"{name}:{line_number}"):
            if not fields:
                raise ValueError("expected fields such as J=0 S=0 E=1")
            if "SUBLAT" in fields or {"I", "L"} <= fields.keys():
                raise ValueError("sub-lattices are not supported; expand them with HLRescore")
            if "J" in fields:
                links.append((line_number, fields))
            elif "I" not in fields:
                header |= fields
            elif nodes.setdefault(int(fields["I"]), (line_number, fields))[0] != line_number:
                raise ValueError(f"node {fields['I']} is defined twice; a file must contain only one lattice")
    if not links:
        raise DecoderError(f"{name}: the lattice has no links")
    return header, nodes, links


def _parse_score(text: str, base: float) -> float:
    """Return the score as a natural log, which may be -inf. Base 0 denotes linear probabilities."""
    value = parse_number(text, infinity=-math.inf)
    if base:
        return value * math.log(base)
    return math.log(value) if value > 0 else -math.inf


def _find_terminal_node(header: Fields, key: str, candidates: set[int]) -> int:
    """Return the node that the header field `key` ("start" or "end") names, or else the only candidate."""
    if key in header:
        return int(header[key])
    if len(candidates) != 1:
        raise ValueError(f"{len(candidates)} nodes could be the {key}, and the header has no {key}=")
    return candidates.pop()


def _unquote(value: str) -> str:
    """Remove enclosing quotes, and decode backslash escapes, of which octal ones are UTF-8 bytes."""

    def decode_escape(match: re.Match[str]) -> str:
        return match[2] or bytes(int(code, 8) for code in match[1].split("\\")[1:]).decode(errors="replace")

    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return _ESCAPE.sub(decode_escape, value[1:-1] if is_quoted else value)


@contextmanager
def _wrap_parse_errors(location: str) -> Iterator[None]:
    """Convert a missing field or an invalid value to a `DecoderError` that is prefixed with `location`."""
    try:
        yield
    except KeyError as error:
        raise DecoderError(f"{location}: the field {error.args[0]}= is missing") from None
    except ValueError as error:
        raise DecoderError(f"{location}: {error}") from None
