"""Parsing of lists of allowed values, from plain text or from a spreadsheet's CSV export."""

import csv
import re
from collections.abc import Iterator

from lexicon.errors import LexiconError
from lexicon.grammar.constraints import MAX_LENGTH

_MAX_REPORTED_LINES = 10
_VALUE = re.compile(rf"[0-9]{{1,{MAX_LENGTH}}}")
_DATE_OR_TIME = re.compile(r"(?<= )(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d(?::\d\d)?|(?<![A-Z]{2} )20\d\d)\b")


def parse_value_list(text: str, origin: str) -> frozenset[str]:
    """Parse one value from each line of a plain list, or from the one numeric column of a table.

    Spaces, hyphens and brackets in a value are ignored, and so are comments and titles above the first value.

    Args:
        text: The file's content.
        origin: Its name in error messages.

    Raises:
        LexiconError: There is no value, or some lines hold none or several. The message names those lines.
    """
    values: set[str] = set()
    errors: list[str] = []
    value_column = None
    for line_number, cells in _iter_rows(text, origin):
        if not any(cells) or (value_column is None and _is_title(cells)):
            continue
        values_by_column = {column: value for column, cell in enumerate(cells) if (value := _parse_value(cell))}
        if value_column is None:
            # Not the first valid cell: beside the mistyped account AB15219, that may be a balance.
            value_column = next((column for column, cell in enumerate(cells) if re.search(r"\d", cell)), None)
        if value_column is not None and list(values_by_column) == [value_column]:
            values.add(values_by_column[value_column])
            continue
        advice = "; keep one numeric column" if len(values_by_column) > 1 else ""
        row = ",".join(cells)[:50]
        errors.append(f"{origin}:{line_number}: expected one value of up to {MAX_LENGTH} digits, got {row!r}{advice}")
        if len(errors) == _MAX_REPORTED_LINES:
            break
    if errors or not values:
        raise LexiconError("; ".join(errors) or f"{origin}: neither JSGF, nor ARPA, nor a list of values")
    return frozenset(values)


def _iter_rows(text: str, origin: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells. The delimiter is the one that occurs most often."""
    text = re.sub(r"(?m)(?:^|(?<=[\s\d]))#(?:[ \t].*)?$", "", text)
    delimiter = max("\t;|,", key=text.count)
    lines = (f"{line.rstrip()}\n" for line in text.split("\n"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for cells in reader:
            yield line_number, [cell.strip() for cell in cells]
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise LexiconError(f"{origin}:{line_number}: expected one value, got invalid CSV: {error}") from None


def _parse_value(cell: str) -> str | None:
    """Return a cell's digits, or None if it is not a value. Spreadsheets escape leading zeros as '0702 or ="0702"."""
    digits = cell if cell.isdecimal() else re.sub(r"""^=?["']|["']$|(?<=.)-|[,;]+$|[ \u00a0\u202f()]""", "", cell)
    return digits if _VALUE.fullmatch(digits) else None


def _is_title(cells: list[str]) -> bool:
    """Return whether a row has letters, and no digits except in a date or time, as in "Accounts for 2026"."""
    text = ",".join(cells)
    return bool(re.search(r"[^\W\d]", text)) and not re.search(r"\d", _DATE_OR_TIME.sub("", text))
