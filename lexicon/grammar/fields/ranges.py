"""Parsing of users' ranges of amounts, dates and times."""

import calendar
import datetime
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from lexicon.errors import LexiconError


@dataclass(frozen=True)
class FieldRange:
    """An inclusive range of one field's values. A range of times wraps past midnight if `low > high`."""

    field: str
    low: Any
    high: Any

    def __contains__(self, value: object) -> bool:
        if self.low > self.high:
            return bool(value >= self.low or value <= self.high)
        return bool(self.low <= value <= self.high)


def _parse_date(text: str, is_upper_bound: bool) -> datetime.date:
    """Parse a date. A year or a month stands for its first day in a lower bound, and its last in an upper bound."""
    year, *month_and_day = map(int, text.split("-"))
    if not month_and_day:
        month_and_day.append(12 if is_upper_bound else 1)
    if len(month_and_day) == 1:
        month_and_day.append(calendar.monthrange(year, month_and_day[0])[1] if is_upper_bound else 1)
    return datetime.date(year, *month_and_day)


def _parse_time(text: str, is_upper_bound: bool) -> datetime.time:
    hour, minute, *_ = *map(int, text.split(":")), 0
    return datetime.time.max if is_upper_bound and (hour, minute) == (24, 0) else datetime.time(hour, minute)


class _BoundSyntax(NamedTuple):
    pattern: str
    parse: Callable[[str, bool], Any]
    example: str


_AMOUNT = r"-?(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d{1,9})?"
_DATE = r"\d{4}(?:-\d\d?){0,2}"
_SYNTAX_BY_FIELD = {
    "amount": _BoundSyntax(_AMOUNT, lambda text, _: Decimal(text.replace(",", "")), "0.01-500"),
    "date": _BoundSyntax(_DATE, _parse_date, "2025-01-01..2025-06-30"),
    "expiry": _BoundSyntax(_DATE, lambda *bound: _parse_date(*bound).replace(day=1), "2025-06..2035-12"),
    "time": _BoundSyntax(r"\d\d?(?::\d\d){0,2}", _parse_time, "09:00-17:30"),
}
RANGED_FIELDS = tuple(_SYNTAX_BY_FIELD)
"""The fields that accept a range."""


def parse_range(text: str, fields: Collection[str]) -> FieldRange:
    """Parse `text` as a range for the first of `RANGED_FIELDS` that is in `fields` and whose syntax matches.

    Raises:
        LexiconError: No field accepts a range in this syntax, or the bounds are invalid or out of order.
    """
    syntaxes = {field: syntax for field, syntax in _SYNTAX_BY_FIELD.items() if field in fields}
    if not syntaxes:
        raise LexiconError(f"range applies only to numbers and to the fields {', '.join(RANGED_FIELDS)}")
    for field, (pattern, parse_bound, _) in syntaxes.items():
        if match := re.fullmatch(rf"({pattern})(?:\s*(?:-|\u2013|\.\.|to)\s*({pattern}))?", text.strip()):
            try:
                low, high = parse_bound(match[1], False), parse_bound(match[2] or match[1], True)
            except ValueError as error:
                raise LexiconError(f"range {text!r} has an invalid bound: {error}") from None
            if low > high and field != "time":
                raise LexiconError(f"range must satisfy low <= high, got low={low}, high={high}")
            return FieldRange(field, low, high)
    examples = " or ".join(syntax.example for syntax in syntaxes.values())
    raise LexiconError(f"range must be written like {examples}, got {text[:100]!r}")
