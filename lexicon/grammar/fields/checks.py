"""Field validation: from the parts that a language's rules tag to a valid answer in canonical format."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any

from lexicon.errors import LexiconError
from lexicon.grammar.constraints import Bounds, find_length_violation
from lexicon.grammar.fields.ranges import FieldRange
from lexicon.grammar.jsgf.semantics import FieldValidation, Parts

MAX_CODE_LENGTH = 40
MAX_PATTERN_LENGTH = 500
_DEFAULT_PHONE_LENGTH = (7, 20)
_MINUTES_PER_DAY = 24 * 60
_PERIOD_MINUTES = {
    "am": range(12 * 60),
    "pm": range(12 * 60, _MINUTES_PER_DAY),
    "morning": range(12 * 60),
    "afternoon": range(12 * 60, 20 * 60),
    "evening": range(15 * 60, _MINUTES_PER_DAY + 1),
    "night": range(16 * 60, _MINUTES_PER_DAY + 5 * 60),
}
"""The times that each period of the day covers, in minutes after midnight."""
_DTMF_FORMATS = {
    "yesno": (r"[12]", 0),
    "amount": (r"(?P<units>\d{1,15}(?:\*\d{0,2})?|\*\d\d?)", 2),
    "date": (r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)", 8),
    "time": (r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<exact>)", 4),
    "expiry": (r"(?P<month>\d\d)(?P<year>\d\d|\d{4})", 4),
    "phone": (r"(?P<number>\d+)(?:\*(?P<extension>\d+))?", 1),
    "code": (r"(?P<characters>\d+)", 1),
}
"""Each field's pattern of DTMF keys, and the key count below which a mismatch is reported as "too-short"."""

type FieldValue = bool | Decimal | datetime.date | datetime.time | None
type _PartsByName = Mapping[str, str]


def parse_field_value(field: str | None, answer: str | None) -> FieldValue:
    """Convert a field's answer to a Python value. Return None if it has no such type or has unspecified parts."""
    if answer is None or "?" in answer:
        return None
    parsers: dict[str | None, Callable[[str], FieldValue]] = {
        "yesno": "yes".__eq__,
        "amount": Decimal,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
    }
    return parsers[field](answer) if field in parsers else None


@dataclass(frozen=True)
class FieldValidator:
    """Validates the fields of one grammar, and formats their answers.

    Attributes:
        locale: Such as en-GB.
        range: The allowed values of one field.
        pattern: A regular expression that a whole code must match.
        length: Bounds on the length of a code, or of a phone number without its extension.
        min_letter_count: The minimum length of an all-letter code when neither `pattern` nor `length` is set.
    """

    locale: str
    range: FieldRange | None = None
    pattern: str | None = None
    length: Bounds | None = None
    min_letter_count: int = 0

    def __post_init__(self) -> None:
        if self.pattern is not None:
            _compile_pattern(self.pattern)

    def validate_dtmf(self, field: str, keys: str) -> FieldValidation:
        """Validate DTMF keys, without the terminating #, by VoiceXML's conventions."""
        pattern, min_key_count = _DTMF_FORMATS[field]
        if not (match := re.fullmatch(pattern, keys)):
            return FieldValidation(keys, reason="too-short" if len(keys) < min_key_count else "not-allowed")
        parts = {name: text.replace("*", ".") for name, text in match.groupdict().items() if text is not None}
        if field == "yesno":
            parts["choice"] = {"1": "yes", "2": "no"}[keys]
        return self.validate(field, tuple(parts.items()))

    @cached_property
    def validate(self) -> Callable[[str, Parts], FieldValidation]:
        """The memoized function that validates a field, given its name and its tagged parts."""
        return lru_cache(4096)(self._validate)

    def get_range(self, field: str) -> FieldRange | None:
        """Return `range` if it applies to `field`."""
        return self.range if self.range and self.range.field == field else None

    def _validate(self, field: str, parts: Parts) -> FieldValidation:
        if "other" in dict(parts):
            return FieldValidation("", reason="other-speech")
        try:
            return _VALIDATORS[field](dict(parts), self)
        except KeyError, ValueError, ArithmeticError:
            raise LexiconError(f"the language's field <{field}> cannot be read from the parts {dict(parts)}") from None


def _validate_amount(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    value = Decimal(parts.get("units", 0)) * int(parts.get("scale", 1)) + Decimal(parts.get("cents", 0)) / 100
    value = -value if "minus" in parts and value else value
    allowed = validator.get_range("amount")
    currency = tuple(part for part in parts.items() if part[0] == "currency")
    if value * 100 != int(value * 100):
        return FieldValidation(f"{value:f}", currency, "not-allowed")
    return FieldValidation(f"{value:.2f}", currency, None if not allowed or value in allowed else "not-allowed")


def _validate_date(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    month, day = parts.get("month"), parts.get("day")
    if "first" in parts:
        _, is_month_first = parse_locale(validator.locale)
        month, day = (parts["first"], parts["second"]) if is_month_first else (parts["second"], parts["first"])
    year = parts.get("year", "").rjust(4, "?")
    answer = "-".join([year, *(text.zfill(2) if text else "??" for text in (month, day))])
    allowed = validator.get_range("date")
    dates = _expand_date(answer, *((allowed.low.year, allowed.high.year) if allowed else (1900, 2099)))
    if "weekday" in parts:
        dates = (date for date in dates if date.isoweekday() == int(parts["weekday"]))
    matches = list(islice((date for date in dates if not allowed or date in allowed), 2))
    if allowed and len(matches) == 1:
        answer = matches[0].isoformat()
    return FieldValidation(answer, reason=None if matches else "not-allowed")


def _expand_date(template: str, min_year: int, max_year: int) -> Iterator[datetime.date]:
    """Yield the calendar dates that match a template such as ??62-10-??."""
    year, month, day = template.split("-")
    suffix = year.lstrip("?")
    matching_years = (value for value in range(min_year, max_year + 1) if f"{value:04}".endswith(suffix))
    months = range(1, 13) if "?" in month else [int(month)]
    days = range(1, 32) if "?" in day else [int(day)]
    for full_year in matching_years if "?" in year else [int(year)]:
        for month_and_day in product(months, days):
            with suppress(ValueError):
                yield datetime.date(full_year, *month_and_day)


def _validate_time(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    hour, minute, minutes_before = (int(parts.get(name, 0)) for name in ("hour", "minute", "before"))
    minutes = hour * 60 + minute - minutes_before
    periods = [parts[name] for name in ("meridiem", "period") if name in parts]
    if hour > 24 or max(minute, minutes_before) > 59 or minutes > _MINUTES_PER_DAY:
        return FieldValidation(f"{hour:02}:{minute:02}", reason="not-allowed")
    # An hour past twelve, or one with a leading zero, is on the 24-hour clock.
    is_24_hour = hour > 12 or (parts["hour"].startswith("0") and not periods) or hour == 0 or "exact" in parts
    earlier = (minutes - 60) % (12 * 60) + 60
    times = [minutes % _MINUTES_PER_DAY] if is_24_hour else [earlier, (earlier + 12 * 60) % _MINUTES_PER_DAY]
    answer = _format_time(times[0]) + ("" if is_24_hour else "?")
    for period in periods:
        # "Ten to twelve p.m." may be before noon or before midnight.
        if not (hour == 12 and minutes_before and period in ("am", "pm")):
            covered = _PERIOD_MINUTES[period]
            times = [time for time in times if time in covered or time + _MINUTES_PER_DAY in covered]
    answer = _format_time(times[0]) if len(times) == 1 else answer
    if allowed := validator.get_range("time"):
        times = [time for time in times if datetime.time(*divmod(time, 60)) in allowed]
    answer = _format_time(times[0]) if len(times) == 1 else answer
    return FieldValidation(answer, reason=None if times else "not-allowed")


def _format_time(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _validate_expiry(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    month, allowed = int(parts["month"]), validator.get_range("expiry")
    is_valid = 1 <= month <= 12 and year // 100 == 20 and (not allowed or datetime.date(year, month, 1) in allowed)
    return FieldValidation(f"{year}-{month:02}", reason=None if is_valid else "not-allowed")


def _validate_phone(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    import phonenumbers

    digits, region = parts["number"], parse_locale(validator.locale)[0]
    extension = f"x{parts['extension']}" if "extension" in parts else ""
    answer = digits + extension
    if reason := find_length_violation(digits.lstrip("+"), validator.length or _DEFAULT_PHONE_LENGTH):
        return FieldValidation(answer, reason=reason)
    try:
        number = phonenumbers.parse(digits, region, keep_raw_input=True)
    except phonenumbers.NumberParseException as error:
        return FieldValidation(answer, reason="too-long" if error.error_type == error.TOO_LONG else "not-allowed")
    sources, statuses = phonenumbers.CountryCodeSource, phonenumbers.ValidationResult
    has_country_code = number.country_code_source in (sources.FROM_NUMBER_WITH_PLUS_SIGN, sources.FROM_NUMBER_WITH_IDD)
    if phonenumbers.is_valid_number(number):
        e164 = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
        return FieldValidation(e164 + extension if has_country_code else answer, (("e164", e164),))
    status = phonenumbers.is_possible_number_with_reason(number)
    is_local = status == statuses.IS_POSSIBLE_LOCAL_ONLY and not has_country_code
    if is_local and (example := phonenumbers.example_number(region)):
        # A local number is validated with the area code of the country's example number.
        national = phonenumbers.national_significant_number(example)[: -len(digits)] + digits
        if len(national) > len(digits) and phonenumbers.is_valid_number(phonenumbers.parse(national, region)):
            return FieldValidation(answer)
    if status in (statuses.TOO_SHORT, statuses.INVALID_LENGTH):
        return FieldValidation(answer, reason="too-short")
    return FieldValidation(answer, reason="too-long" if status == statuses.TOO_LONG else "not-allowed")


def _validate_code(parts: _PartsByName, validator: FieldValidator) -> FieldValidation:
    code, pattern = parts["characters"], validator.pattern
    is_short_word = len(code) < validator.min_letter_count and code.isalpha() and "spelled" not in parts
    if is_short_word and not (pattern or validator.length):
        return FieldValidation(code, reason="too-short")
    reason = find_length_violation(code, validator.length or (1 if pattern else 2, MAX_CODE_LENGTH))
    if not reason and pattern and not _compile_pattern(pattern).fullmatch(code):
        reason = "not-allowed"
    return FieldValidation(code, reason=reason)


_VALIDATORS: dict[str, Callable[[_PartsByName, FieldValidator], FieldValidation]] = {
    "yesno": lambda parts, _: FieldValidation(parts["choice"]),
    "amount": _validate_amount,
    "date": _validate_date,
    "time": _validate_time,
    "expiry": _validate_expiry,
    "phone": _validate_phone,
    "code": _validate_code,
}


@lru_cache(64)
def parse_locale(name: str) -> tuple[str, bool]:
    """Return a locale's country code, and whether its dates put the month before the day, by Unicode's CLDR.

    Raises:
        LexiconError: `name` is not a language and a known country.
    """
    import babel

    try:
        language, country = re.split("[-_]", name.strip().partition(".")[0])
        if country.upper() not in babel.Locale("en").territories or not country.isalpha():
            raise ValueError
        identifier = f"{language}_{country}" if babel.localedata.exists(f"{language}_{country}") else f"und_{country}"
        date_format = babel.Locale.parse(identifier).date_formats["short"].pattern
    except ValueError, babel.UnknownLocaleError:
        raise LexiconError(f"locale must be a language and a country, like en-GB, got {name[:50]!r}") from None
    return country.upper(), date_format.index("M") < date_format.index("d")


@lru_cache(64)
def _compile_pattern(pattern: str) -> Any:
    """Compile a user's pattern with RE2, which matches in linear time whatever the pattern."""
    import re2

    if not 0 < len(pattern) <= MAX_PATTERN_LENGTH:
        raise LexiconError(f"pattern must have from 1 to {MAX_PATTERN_LENGTH} characters, got {len(pattern)}")
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.max_mem = False, False, 1 << 20
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        raise LexiconError(f"pattern must be a regular expression like [A-Z]{{2}}[0-9]+: {cause}") from None
