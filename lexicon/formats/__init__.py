"""Import and export of pronunciation dictionaries in other toolkits' formats."""

from pathlib import Path

from lexicon.entries import Lexicon
from lexicon.errors import LexiconError
from lexicon.formats import lines, pls, table
from lexicon.formats.entry import DictionaryEntry
from lexicon.language import Language
from lexicon.textfile import read_text

FORMATS = (*lines.LAYOUTS, "pls", "table")
_MAX_REPORTED_ERRORS = 50

__all__ = ["FORMATS", "DictionaryEntry", "format_dictionary", "read_dictionary"]


def read_dictionary(path: Path, language: Language) -> list[DictionaryEntry]:
    """Read a dictionary in any of `FORMATS`, which is detected from the content.

    Raises:
        LexiconError: The file has no entries, or invalid ones, which the message lists.
    """
    text = read_text(path)
    parse_entries = table.parse_entries
    if pls.is_pls(text):
        parse_entries = pls.parse_entries
    elif not table.detect_table(text):
        parse_entries = lines.parse_entries
    entries: list[DictionaryEntry] = []
    errors: list[str] = []
    for entry in parse_entries(text, str(path), language.phone_set):
        if isinstance(entry, DictionaryEntry):
            entries.append(entry)
        elif len(errors) < _MAX_REPORTED_ERRORS:
            errors.append(entry)
        else:
            raise LexiconError("; ".join([*errors, f"{path}: there are more than these {_MAX_REPORTED_ERRORS} errors"]))
    if errors:
        raise LexiconError("; ".join(errors))
    if not entries:
        raise LexiconError(f"{path}: the file holds no pronunciations")
    return entries


def format_dictionary(
    lexicon: Lexicon, language: Language, format: str, *, speaker: str | None = None, group: str | None = None
) -> str:
    """Return `lexicon` as text in one of `FORMATS`. Raises `LexiconError` for any other `format`.

    Formats with probabilities give those of `speaker` or `group`; `table` gives all speakers' raw counts.
    """
    if format == "pls":
        return pls.format_lexicon(lexicon, language)
    if format == "table":
        return table.format_lexicon(lexicon)
    if format not in lines.LAYOUTS:
        raise LexiconError(f"there is no format {format!r}; choose {', '.join(FORMATS)}")
    return lines.format_lexicon(lexicon, lines.LAYOUTS[format], speaker, group)
