"""Reading delimited tables as spreadsheets save them."""

import csv
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

_SEPARATORS = "\t,;|"
_HEADER_SEARCH_LINES = 50
_MAX_LINES_PER_ROW = 50


class DelimitedTable(NamedTuple):
    """The lines of a delimited table, with its detected header."""

    name: str
    """The file's name in error messages."""
    lines: Sequence[str]
    header_line: int
    """The line number of the header, counted from 1."""
    separator: str
    columns: list[str]
    """The column names, in lower case."""
    quoted: bool = True
    """Whether cells may be quoted."""

    @classmethod
    def from_text(
        cls, text: str, name: str, required: Collection[str], synonyms: Mapping[str, str] | None = None
    ) -> DelimitedTable | None:
        """Detect the header and separator, or return None if there is no header.

        Args:
            text: The content. Its header is the first line with all `required` columns, so titles may precede it.
            name: The file's name in error messages.
            required: Column names, in lower case.
            synonyms: Maps alternative column names to the canonical ones.
        """
        lines = text.split("\n")
        for (number, line), separator in itertools.product(enumerate(lines[:_HEADER_SEARCH_LINES], 1), _SEPARATORS):
            columns = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            columns = [(synonyms or {}).get(column, column) for column in columns]
            if set(required) <= set(columns):
                return cls(name, lines, number, separator, columns)
        return None

    def iter_rows(self, used_columns: Collection[str], error: type[Exception]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each row's `file:line` location and its cells by column. A missing cell reads as empty.

        Args:
            used_columns: The columns that the caller reads, which must be unique in the header.
            error: The exception type to raise for a malformed header or row.
        """
        if duplicates := [column for column in used_columns if self.columns.count(column) > 1]:
            raise error(f"{self.name}:{self.header_line}: the column {duplicates[0]!r} appears twice")
        header, index = [cell.lower() for cell in self._parse_row(self.header_line - 1)[0]], self.header_line
        while index < len(self.lines):
            origin, (cells, line_count) = f"{self.name}:{index + 1}", self._parse_row(index)
            index += line_count
            # Concatenated tables repeat their header.
            is_header = [cell.lower().lstrip("\ufeff") for cell in cells] == header
            if is_header or not any(cells) or cells[0].startswith("# "):
                continue
            if any(cells[len(self.columns) :]):
                raise error(f"{origin}: more cells than the header has; quote any cell that holds {self.separator!r}")
            if len(cells) == 1 < len(self.columns) and re.search(f"[{_SEPARATORS} ]", cells[0]):
                raise error(f"{origin}: the cells are not separated by {self.separator!r}, as the header's are")
            yield origin, defaultdict(str, zip(self.columns, cells, strict=False))

    def _parse_row(self, index: int) -> tuple[list[str], int]:
        """Return the cells and line count of the row at line `index`. An unmatched quote ends with its cell."""
        if not self.quoted:
            return [cell.strip() for cell in self.lines[index].split(self.separator)], 1
        if '"' in self.lines[index]:
            span = (line + "\n" for line in self.lines[index : index + _MAX_LINES_PER_ROW])
            reader = csv.reader(span, delimiter=self.separator, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                cells = ["\n"]
            continuations = [cell.partition("\n")[2] for cell in cells if "\n" in cell]
            if not continuations or (len(self.columns) > 1 and all(map(self._is_continuation, continuations))):
                return [cell.strip() for cell in cells], reader.line_num
        return [cell.strip().strip('"') for cell in self.lines[index].split(self.separator)], 1

    def _is_continuation(self, text: str) -> bool:
        """Return whether the later lines of a quoted cell are properly closed text, not further rows."""
        return bool(text) and not text.endswith("\n") and self.separator not in text
