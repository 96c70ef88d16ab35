"""The dictionary entry, and the field parsers that all formats share."""

import math
import re
import unicodedata
from dataclasses import dataclass

from lexicon.entries import Count, Variant
from lexicon.errors import LexiconError
from lexicon.text import normalize_apostrophes

SOURCE_IMPORTED = "imported"
MAX_WORD_LENGTH = 200


@dataclass(slots=True)
class DictionaryEntry:
    """One pronunciation in a dictionary file.

    Attributes:
        variant: The word and its phones.
        probability: Its probability, if the file has one.
        count: Its count, if the file has one.
        has_prior: Whether `variant.prior` comes from the file.
        is_normalized: Whether a word's probabilities sum to 1, as in HTK. In Kaldi and the MFA, their maximum is 1.
    """

    variant: Variant
    probability: float | None = None
    count: Count | None = None
    has_prior: bool = False
    is_normalized: bool = False


def normalize_word(text: str) -> str:
    """Normalize a word as in transcripts: lower case, ASCII apostrophes. Raises `LexiconError` unless it is one."""
    word = (text if text.isascii() else unicodedata.normalize("NFKC", normalize_apostrophes(text))).strip().lower()
    if len(word.split()) != 1 or not word.isprintable() or len(word) > MAX_WORD_LENGTH:
        raise LexiconError(f"{text[:40]!r} is not one word")
    return word


def parse_amount(text: str, field: str, *, decimal_commas: bool = False) -> float:
    """Parse a non-negative number with a decimal point or comma. `field` names it in error messages.

    Raises:
        LexiconError: `text` is invalid, or ambiguous like 1,200; with `decimal_commas`, 1.200 is ambiguous too.
    """
    if parts := re.fullmatch(r"([1-9]\d{0,2})[,.](\d{3})" if decimal_commas else r"([1-9]\d{0,2}),(\d{3})", text):
        raise LexiconError(f"the {field} {text} is ambiguous; write {parts[1]}{parts[2]} or {parts[1]}.{parts[2]}0")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1e12:
        raise LexiconError(f"the {field} must be a number from 0 to 1e12, not {text!r}")
    return value
