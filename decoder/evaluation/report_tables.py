"""The report's tables, and their export as CSV and LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from decoder.output.formats import format_csv_row

type Cell = str | int | float | tuple[float, float, float] | None
"""A tuple is a rate followed by the lower and upper bounds of its confidence interval."""

_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's \\, LaTeX would parse "[" and "*" as its options.
    "*": "{*}",
    "\n": " ",
    "\u2013": "--",
    "\u2192": r"$\rightarrow$",
    "\u2205": r"$\emptyset$",
}


class ReportTable(NamedTuple):
    """A named table whose first `text_columns` columns are left-aligned."""

    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1

    @property
    def file_name(self) -> str:
        """The stem of the exported files' names."""
        return re.sub(r"[^\w-]+", "-", self.name)

    def format_cells(self) -> list[list[tuple[str, str]]]:
        """Return each cell's text and its interval's text, which is empty if it has none."""
        return [list(map(_format_cell, row)) for row in self.rows]

    def to_csv(self) -> str:
        """Return the table as CSV, with separate columns for the bounds of intervals."""
        columns: list[list[object]] = []
        for name, *cells in zip(self.header, *self.rows, strict=True):
            suffixes = ("", " low", " high") if any(isinstance(cell, tuple) for cell in cells) else ("",)
            for index, suffix in enumerate(suffixes):
                values = [cell[index] if isinstance(cell, tuple) else cell for cell in cells]
                columns.append([f"{name}{suffix}", *values])
        return "".join(format_csv_row(row) + "\n" for row in zip(*columns, strict=True))

    def to_latex(self) -> str:
        """Return the table as a `tabular` environment that uses the booktabs package."""
        cells = [[f"{text} ({bounds})" if bounds else text for text, bounds in row] for row in self.format_cells()]
        escapes = str.maketrans(_LATEX_ESCAPES)
        header, *rows = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in (self.header, *cells))
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])


def _format_cell(cell: Cell) -> tuple[str, str]:
    if isinstance(cell, tuple):
        return f"{cell[0]:.2f}", f"{cell[1]:.1f}\u2013{cell[2]:.1f}"
    if isinstance(cell, float):
        return f"{cell:.2f}", ""
    return "\u2013" if cell is None else str(cell), ""
