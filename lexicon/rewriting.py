"""Phonological rewrite rules, which propose variants."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lexicon.errors import LexiconError
from lexicon.textfile import read_text

WORD_BOUNDARY = "#"
MAX_RULES = 1000
_EPSILON_SYMBOLS = ("0", "\u2205")
_RULE = re.compile(r"(?P<old>[^/]*?)(?:->|\u2192)(?P<new>[^/]*)(?:/(?P<left>[^_]*)_+(?P<right>[^_]*))?")

Pattern = tuple[tuple[str, ...], ...]
"""The set of matching phones at each position."""


class RewriteRule(NamedTuple):
    """An optional rewrite of `old` to `new`, between the contexts `left` and `right`."""

    old: Pattern
    new: tuple[str, ...]
    left: Pattern = ()
    right: Pattern = ()


def read_rewrite_rules(path: Path, phones: Collection[str]) -> list[RewriteRule]:
    """Read lines of `OLD -> NEW / LEFT _ RIGHT` and of `class = PHONE ...`. 0 is epsilon and # a word boundary.

    Raises:
        LexiconError: A line is invalid, or there are more than `MAX_RULES` rules.
    """
    classes: dict[str, tuple[str, ...]] = {name: (phone,) for phone in phones for name in (phone.lower(), phone)}
    rules = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        text = line.partition("//")[0].strip()
        try:
            if match := _RULE.fullmatch(text):
                rules.append(_parse_rule(match, classes))
            elif "=" in text:
                name, _, members = text.partition("=")
                classes[name.strip().lower()] = sum(_parse_pattern(members, classes), ())
            elif text:
                raise ValueError("expected OLD -> NEW, OLD -> NEW / LEFT _ RIGHT, or class = PHONES")
        except ValueError as error:
            raise LexiconError(f"{path}:{line_number}: {error}") from None
        if len(rules) > MAX_RULES:
            raise LexiconError(f"{path}: more than the limit of {MAX_RULES} rules")
    return rules


def _parse_rule(match: re.Match[str], classes: dict[str, tuple[str, ...]]) -> RewriteRule:
    old, new = (_parse_pattern(match[part], classes) for part in ("old", "new"))
    context_classes = classes | {WORD_BOUNDARY: (WORD_BOUNDARY,)}
    left, right = (_parse_pattern(match[part] or "", context_classes) for part in ("left", "right"))
    if any(len(options) > 1 for options in new):
        raise ValueError("a rule must write phones, not a class")
    if not old and not new:
        raise ValueError("the rule changes nothing")
    return RewriteRule(old, tuple(options[0] for options in new), left, right)


def _parse_pattern(text: str, classes: dict[str, tuple[str, ...]]) -> Pattern:
    pattern = []
    for name in text.split():
        if options := classes.get(name) or classes.get(name.lower()):
            pattern.append(options)
        elif name not in _EPSILON_SYMBOLS:
            raise ValueError(f"{name!r} is neither a phone nor a class defined above")
    return tuple(pattern)
