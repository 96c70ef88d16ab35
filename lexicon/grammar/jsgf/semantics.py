"""The semantic value of one path through a grammar's rules: its answer, and the parts that its tags name."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lexicon.grammar.constraints import Reason
from lexicon.grammar.jsgf.rules import NUMBERS_BOUNDARY
from lexicon.grammar.network import OutputSymbol, OutputSymbols
from lexicon.grammar.number_parser import NumberSpan

type Parts = tuple[tuple[str, str], ...]
"""The name and value of each tagged part."""


class FieldValidation(NamedTuple):
    """The result of validating a field. If `reason` is set, `answer` is the invalid value as it was recognized."""

    answer: str
    parts: Parts = ()
    reason: Reason | None = None


type ValidateField = Callable[[str, Parts], FieldValidation]
"""Validates a field, given its name and its tagged parts."""
type ExtractNumbers = Callable[[int, int], Sequence[NumberSpan]]
"""Returns the entries between a start and an end word index."""


class Span(NamedTuple):
    """The value of `words[start_index:end_index]`. `kind` is `tag`, `field`, `garbage`, `number` or `word`."""

    kind: str
    start_index: int
    end_index: int
    value: str
    name: str = ""
    parts: Parts = ()


class SemanticValue(NamedTuple):
    """The value of one path through the rules.

    Attributes:
        reason: Why the first invalid field on the path is invalid, if there is one.
        spans: Every tagged item, field and run of garbage, in the order in which they end.
    """

    answer: str
    parts: Parts
    reason: Reason | None
    spans: tuple[Span, ...]


def evaluate_path(
    words: Sequence[str], path: Sequence[OutputSymbols], validate: ValidateField, extract_numbers: ExtractNumbers
) -> SemanticValue:
    """Compute the semantic value of one path.

    Args:
        words: The words on the path.
        path: The output symbols before each word and after the last.
        validate: Validates and formats each field.
        extract_numbers: Parses the numerals outside fields.
    """
    stack: list[tuple[int, list[Span]]] = [(0, [])]  # The start index and the children of each open span.
    spans, reason = [], None
    symbols = ((index, item) for index, group in enumerate(path) for item in group if item is not NUMBERS_BOUNDARY)
    for index, (kind, name, value) in symbols:
        if kind == "open":
            stack.append((index, []))
            continue
        if kind == "enter":
            end, name, field_parts = _consume_field(symbols)
            answer, parts, violation = validate(name, field_parts)
            span, reason = Span("field", index, end, answer, name, ((name, answer), *parts)), reason or violation
        else:
            start, children = stack.pop()
            if start == index and value is None and not children:
                continue
            span = Span(kind, start, index, "", name)
            if kind == "tag":
                span = _evaluate_tag(span, value, children, words, extract_numbers)
        stack[-1][1].append(span)
        spans.append(span)
    root = _evaluate_tag(Span("tag", 0, len(words), ""), None, stack[0][1], words, extract_numbers)
    merged_parts: dict[str, str] = {}
    for name, text in root.parts:
        merged_parts[name] = f"{merged_parts[name]} {text}" if name in merged_parts else text
    return SemanticValue(root.value, tuple(merged_parts.items()), reason, tuple(spans))


def _consume_field(symbols: Iterator[tuple[int, OutputSymbol]]) -> tuple[int, str, Parts]:
    """Return a field's end index, name and parts. Inside a field only tags and number rules produce output."""
    output, offsets = "", []
    parts: dict[str, str] = {}
    while True:
        index, (kind, text, value) = next(symbols)
        if kind == "write":
            output += text
        elif kind == "open":
            offsets.append(len(output))
        elif kind == "field":
            return index, text, tuple(parts.items())
        elif kind != "iteration":
            offset = offsets.pop()
            if value is not None:
                output = output[:offset] + value
            if text and (value is not None or len(output) > offset):
                parts[text] = output[offset:]


def _evaluate_tag(
    span: Span, value: str | None, children: list[Span], words: Sequence[str], extract_numbers: ExtractNumbers
) -> Span:
    """Fill in the value and parts of a tagged span.

    Without an explicit `value`, its value is its words, with numbers, fields and tagged children replaced by their
    values. If it has a tagged child, the plain words are omitted.
    """
    if value is None:
        items, index = [], span.start_index
        for child in [*children, Span("garbage", span.end_index, span.end_index, "")]:
            if index < child.start_index:
                items += _build_untagged_spans(words, index, child.start_index, extract_numbers)
            items.append(child)
            index = child.end_index
        has_tags = any(child.kind == "tag" for child in children)
        value = " ".join([item.value for item in items if item.value and not (has_tags and item.kind == "word")])
    parts = [part for child in children for part in child.parts]
    if span.name and [child.kind for child in children] == ["field"]:
        parts = [(f"{span.name}.{name}", text) for name, text in parts[1:]]
    return span._replace(value=value, parts=((span.name, value), *parts) if span.name else tuple(parts))


def _build_untagged_spans(words: Sequence[str], start: int, end: int, extract_numbers: ExtractNumbers) -> list[Span]:
    spans = [Span("word", index, index + 1, words[index]) for index in range(start, end)]
    for entry in reversed(extract_numbers(start, end)):
        spans[entry.start_index - start : entry.end_index - start] = [Span("number", *entry)]
    return spans
