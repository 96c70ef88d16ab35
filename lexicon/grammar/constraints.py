"""Constraints on a valid answer: length, range, list of values and check digit."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from lexicon.errors import LexiconError
from lexicon.text import is_numeric_literal

MAX_LENGTH = 100
"""The maximum number of digits in a constrained answer."""
_MAX_CARD_LENGTH = 19
"""The number of digits in the longest payment card number."""

type Bounds = tuple[int, int]
"""An inclusive minimum and maximum."""
type Reason = Literal[
    "unsure", "other-speech", "too-short", "too-long", "not-allowed", "check-digit", "several-answers"
]
"""Why an answer is rejected."""


@dataclass(frozen=True)
class AnswerConstraints:
    """The conditions that a valid answer meets. An instance is false if it sets none of the first four.

    Attributes:
        length: Bounds on the number of digits.
        range: Bounds on the numeric value.
        values: The allowed answers.
        luhn: Whether the last digit must be a Luhn check digit.
        range_text: An unparsed range, which the grammar parses as integers, amounts, dates or times.
        pattern: A regular expression that a whole code must match.
        locale: Such as en-GB. It gives the order of day and month, and the country of phone numbers.
    """

    length: Bounds | None = None
    range: Bounds | None = None
    values: frozenset[str] | None = None
    luhn: bool = False
    range_text: str | None = None
    pattern: str | None = None
    locale: str | None = None

    def __post_init__(self) -> None:
        if self.values is not None and not self.values:
            raise LexiconError("values is empty, so no answer would be allowed")
        if self.length and not 1 <= self.length[0] <= self.length[1] <= MAX_LENGTH:
            raise LexiconError(f"length must lie from 1 to {MAX_LENGTH} digits, low to high, got {self.length}")
        if self.range and not 0 <= self.range[0] <= self.range[1] < 10**MAX_LENGTH:
            raise LexiconError("range must satisfy 0 <= low <= high, got low={}, high={}".format(*self.range))

    def __bool__(self) -> bool:
        return bool(self.length or self.range or self.values is not None or self.luhn)

    @cached_property
    def max_length(self) -> int | None:
        """The maximum number of digits in a valid answer, or None if there is no bound."""
        bounds = [self.length[1]] if self.length else []
        bounds += [max(map(len, self.values))] if self.values else []
        return min(bounds, default=_MAX_CARD_LENGTH if self.luhn else None)

    def resolve_numeric(self) -> AnswerConstraints:
        """Return the constraints for a grammar of plain numbers, with `range_text` parsed into `range`.

        Raises:
            LexiconError: `pattern` is set, `range_text` is malformed, or no listed value meets the other constraints.
        """
        if self.pattern is not None:
            raise LexiconError("pattern applies only to the field code")
        resolved = replace(self, range=parse_bounds(self.range_text, "range") or self.range, range_text=None)
        if resolved.values is not None and all(map(resolved.find_violation, resolved.values)):
            raise LexiconError("length, range and luhn allow none of the listed values")
        return resolved

    def find_violation(self, digits: str) -> Reason | None:
        """Return the constraint that a number violates, if any. Its length excludes a sign and a decimal point."""
        if not self:
            return None
        bare_digits = digits.lstrip("-").replace(".", "")
        if reason := find_length_violation(bare_digits, self.length or (1, MAX_LENGTH)):
            return reason
        if not is_numeric_literal(digits) or (self.values is not None and digits not in self.values):
            return "not-allowed"
        if self.range and not self.range[0] <= (float(digits) if "." in digits else int(digits)) <= self.range[1]:
            return "not-allowed"
        return "check-digit" if self.luhn and not passes_luhn(bare_digits) else None


def find_length_violation(text: str, length: Bounds) -> Reason | None:
    """Return "too-short" or "too-long" if the length of `text` is out of bounds."""
    if len(text) < length[0]:
        return "too-short"
    return "too-long" if len(text) > length[1] else None


def parse_bounds(bounds: int | str | Bounds | None, option_name: str) -> Bounds | None:
    """Parse bounds given as 4, "4", "10-11" or (10, 11). `option_name` appears in the error message."""
    if bounds is None:
        return None
    text = "-".join(map(str, bounds)) if isinstance(bounds, tuple) else str(bounds)
    if not (match := re.fullmatch(r"\s*(\d{1,50})\s*(?:(?:-|\u2013|\.\.)\s*(\d{1,50})\s*)?", text)):
        raise LexiconError(f"{option_name} must be written like 4 or 10-11, got {bounds!r}")
    return int(match[1]), int(match[2] or match[1])


def passes_luhn(digits: str) -> bool:
    """Return whether `digits` is at least one digit followed by its Luhn check digit."""
    checksum = sum(sum(divmod(int(digit) * (1 + index % 2), 10)) for index, digit in enumerate(reversed(digits)))
    return len(digits) > 1 and checksum % 10 == 0
