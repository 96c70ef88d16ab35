"""A CSV or TSV table of variants with their raw counts."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator

from corpora.table import DelimitedTable
from lexicon.entries import Count, Lexicon, Variant
from lexicon.errors import LexiconError
from lexicon.formats.entry import SOURCE_IMPORTED, DictionaryEntry, normalize_word, parse_amount
from lexicon.phoneset import PhoneSet

COLUMNS = ("word", "phones", "count", "speaker", "group", "source", "prior")
_SYNONYMS = {"pronunciation": "phones", "variant": "phones"}
# A spreadsheet would run a cell that starts like a formula; an apostrophe before it keeps it text.
_FORMULA = re.compile(r"^(?='*[=+@-])")
_ESCAPED_FORMULA = re.compile(r"^'(?='*[=+@-])")


def detect_table(text: str, origin: str = "") -> DelimitedTable | None:
    """Return the table in `text`, or None if it has no header with the columns `word` and `phones`."""
    return DelimitedTable.from_text(text, origin, COLUMNS[:2], _SYNONYMS)


def parse_entries(text: str, origin: str, phone_set: PhoneSet) -> Iterator[DictionaryEntry | str]:
    """Yield each entry, or its error message."""
    table = detect_table(text, origin)
    assert table
    decimal_commas = table.separator != "," and re.search(r"\d,\d", text) is not None
    for location, row in table.iter_rows(COLUMNS, LexiconError):
        row.update({column: _ESCAPED_FORMULA.sub("", cell) for column, cell in row.items()})
        try:
            yield _parse_row(row, phone_set, decimal_commas)
        except LexiconError as error:
            yield f"{location}: {error}"


def _parse_row(row: dict[str, str], phone_set: PhoneSet, decimal_commas: bool) -> DictionaryEntry:
    def parse_cell(column: str) -> float:
        return parse_amount(row[column], column, decimal_commas=decimal_commas)

    prior = parse_cell("prior") if row["prior"] else 1.0
    source = row["source"] or SOURCE_IMPORTED
    variant = Variant(normalize_word(row["word"]), phone_set.parse(row["phones"]), source, max(prior, 1e-6))
    count = row["count"] and Count(variant, parse_cell("count"), row["speaker"] or None, row["group"] or None)
    probability = parse_cell("probability") if row["probability"] else None
    return DictionaryEntry(variant, probability, count or None, has_prior=bool(row["prior"]), is_normalized=True)


def format_lexicon(lexicon: Lexicon) -> str:
    """Return a TSV table with one row for each observed count, and one for each variant that has none."""
    observed_counts = defaultdict(list)
    for count in lexicon.counts:
        if not count.inferred:
            observed_counts[count.variant].append(count)
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerow(COLUMNS)
    for variant in sorted(lexicon.variants, key=lambda variant: variant.word):
        for count in observed_counts[variant] or [Count(variant, 0.0)]:
            amount = f"{count.amount:.10g}"
            texts = variant.word, variant.pronunciation, amount, count.speaker, count.group, variant.source
            writer.writerow([*(_FORMULA.sub("'", text or "") for text in texts), f"{variant.prior:.10g}"])
    return buffer.getvalue()
