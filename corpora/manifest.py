"""Manifests: delimited tables that list recordings with their transcripts and speakers."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from corpora.atomic_write import stage_file
from corpora.errors import ManifestError
from corpora.table import DelimitedTable
from corpora.textfile import read_text
from corpora.utterance import Utterance, parse_seconds

COLUMNS = ("path", "text", "speaker", "group", "grammar", "start", "end", "channel", "digits")


def read_manifest(path: str | os.PathLike[str], *, need_text: bool = False) -> list[Utterance]:
    """Read a manifest that is separated by tabs, commas, semicolons or vertical bars.

    Args:
        path: The manifest. The paths in it are relative to its directory.
        need_text: Whether the `text` column is required.

    Raises:
        ManifestError: The file is unreadable, malformed or empty.
    """
    manifest = Path(path)
    if not (table := DelimitedTable.from_text(read_text(manifest), str(manifest), ["path"])):
        raise ManifestError(f"{manifest}: no header with a 'path' column, separated by tabs, commas or semicolons")
    if need_text and "text" not in table.columns:
        raise ManifestError(f"{manifest}:{table.header_line}: the header has no 'text' column")
    utterances = []
    for origin, row in table.iter_rows(COLUMNS, ManifestError):
        channel = row["channel"].removesuffix(".0")  # As pandas writes a column that has gaps.
        if channel and not (channel.isdecimal() and len(channel) < 4):
            raise ManifestError(f"{origin}: the channel must be an integer from 0 to 999, got {row['channel'][:20]!r}")
        if not row["path"]:
            raise ManifestError(f"{origin}: the path is empty")
        grammar = row["grammar"]  # A name with a dot is a file, also relative to the manifest.
        utterances.append(
            Utterance(
                path=manifest.parent / row["path"].replace("\\", "/"),
                text=row["text"] if "text" in table.columns else None,
                speaker=row["speaker"] or None,
                group=row["group"] or None,
                grammar=str(manifest.parent / grammar) if "." in grammar else grammar or None,
                start=parse_seconds(row["start"] or "0", origin),
                end=parse_seconds(row["end"], origin) if row["end"] else None,
                channel=int(channel) if channel else None,
                origin=origin,
                digits=row["digits"] or None,
            )
        )
    if not utterances:
        raise ManifestError(f"{manifest}: no recordings are listed below the header")
    return utterances


def write_manifest(path: Path, utterances: Sequence[Utterance]) -> None:
    """Write a tab-separated manifest atomically, with relative paths and without the columns that are unused."""
    rows = [{column: getattr(utterance, column) for column in COLUMNS} for utterance in utterances]
    for row in rows:
        row["path"] = Path(os.path.relpath(row["path"], path.parent)).as_posix()
    defaults = {"start": 0}
    columns = [column for column in COLUMNS if any(row[column] != defaults.get(column) for row in rows)]
    with stage_file(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([columns, *([_escape_cell(row[column]) for column in columns] for row in rows)])


def _escape_cell(cell: object) -> object:
    """Put a cell on one line, after a space if a spreadsheet would run it as a formula. Reading strips the space."""
    if not isinstance(cell, str):
        return cell
    prefix = " " if cell.startswith(("=", "+", "-", "@")) else ""
    return prefix + " ".join(cell.splitlines())
