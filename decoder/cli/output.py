"""Terminal output. Results go to standard output; progress and messages go to standard error."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import typer

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""C0 and C1 controls, the line and paragraph separators, and bidirectional overrides."""


def format_line(*fields: object) -> str:
    """Join `fields` with tabs. Control characters are backslash-escaped, so no field can add a column or a line."""
    return "\t".join(_CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], str(field)) for field in fields)


def print_line(*fields: object) -> None:
    """Print `fields` on standard output as `format_line` formats them."""
    print(format_line(*fields))


def print_info(message: str) -> None:
    """Print `message` on standard error, with control characters escaped."""
    print(format_line(message), file=sys.stderr)


def print_error(message: str) -> None:
    """Print `message` on standard error, prefixed with "error: "."""
    print_info(f"error: {message}")


def exit_on_errors(errors: Sequence[str], skipped: Sequence[str] = ()) -> None:
    """Report the `skipped` recordings, print each of `errors`, and exit with status 1 if there is any error."""
    if skipped:
        print_info(f"{len(skipped)} recordings could not be learned from. The first: {skipped[0]}")
    for error in errors:
        print_error(error)
    if errors:
        raise typer.Exit(1)


def print_json(content: Any, *, indent: int | None = None) -> None:
    """Print `content` as JSON. Dataclasses become objects."""
    print(json.dumps(content, ensure_ascii=False, indent=indent, default=asdict), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` columns are left-aligned, and the others right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="left" if index < text_columns else "right") for index, name in enumerate(header)]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(_format_cell, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return "-" if cell is None else format_line(cell)


def track_progress[Item](items: Iterable[Item], description: str, total: int, /) -> Iterable[Item]:
    """Wrap `items` in a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    return track(items, escape(description), total, console=Console(stderr=True), transient=True)
