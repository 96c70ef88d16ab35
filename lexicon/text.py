"""Normalization and tokenization of transcripts."""

import re
import unicodedata
from functools import cache

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2019\u02bc\u2018`\u00b4\u2032", "'"))
_THOUSANDS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_WORD = re.compile(r"(?:(?<![^ ])-(?=\d))?\d+(?:\.\d+)?(?![^ '.-])|[^ '.-]+(?:'[^ '.-]+)*")
_NON_SPEECH_TAG = re.compile(
    r"</?[^\W\d][^<>]{0,60}>|\[[^\W\d][^\[\]]{0,60}\]|\{[^\W\d][^{}]{0,60}\}|\+\+\w+\+\+|!sil\b"
)
"""Transcript tags for silence, noise and unknown speech: <s>, <unk>, [noise], ++BREATH++."""
_NUMERIC_LITERAL = re.compile(r"-?\d+(\.\d+)?")


def normalize_apostrophes(text: str) -> str:
    """Replace typographic apostrophes with the ASCII one."""
    return text.translate(_APOSTROPHES)


def split_words(text: str) -> list[str]:
    """Return lower-case words without hyphens, punctuation or tags. A literal such as -3.5 is one word, in ASCII."""
    text = _NON_SPEECH_TAG.sub(" ", unicodedata.normalize("NFKC", normalize_apostrophes(text)).lower())
    text = _THOUSANDS.sub(lambda match: match.group().replace(",", ""), re.sub(r'(?<=\w)["*](?=\w)', "'", text))
    return _WORD.findall("".join(map(_normalize_character, text)))


def is_numeric_literal(word: str) -> bool:
    """Return whether `word` is a number written in digits, such as 1205 or -3.5."""
    return _NUMERIC_LITERAL.fullmatch(word) is not None


@cache
def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Cf":  # Soft hyphens and directional marks.
        return ""
    return character if category[0] in "LMN" or character in "'.-" else " "
