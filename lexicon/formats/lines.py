"""Dictionaries with one pronunciation on each line: CMUdict, Sphinx, Kaldi, the Montreal Forced Aligner and HTK."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lexicon.entries import Lexicon, Variant
from lexicon.errors import LexiconError
from lexicon.estimation import estimate_pause_probability, estimate_variant_probabilities
from lexicon.formats.entry import SOURCE_IMPORTED, DictionaryEntry, normalize_word, parse_amount
from lexicon.phoneset import PhoneSet
from lexicon.rules import Rule, compute_variant_log_weights

_LINE = re.compile(
    r"""(?P<word>\S+?)(?:\(\d+\))?\s+  # word(2) is the word's second variant
    (?P<output>\[[^\]]*\]\s*)?         # HTK's output symbol
    (?P<numbers>(?:[-+]?[\d.][\d.,eE+-]*\s+)*)
    (?P<phones>.*?)(?:\s+\#.*)?""",
    re.VERBOSE,
)
_COMMENT = re.compile(r";;;|#(\s|#|$)|//")
_WEIGHTED_LINE = re.compile(r"^[^\S\n]*(?![;#/])\S+[^\S\n]+(?:\[[^\]\n]*\][^\S\n]*)?[\d.]", re.MULTILINE)
_IPA_LETTER = re.compile("[\u0250-\u02af\u02d0]")
_NON_SPEECH_PHONES = {"sil", "sp", "spn", "nsn", "<eps>"}
_MIN_PROBABILITY = 1e-6


class LineLayout(NamedTuple):
    """How a format writes one pronunciation.

    Attributes:
        template: The line's format string.
        numbered: Whether variants after the first are written as word(2), word(3) and so on.
        max_normalize: Whether each word's most probable variant is scaled to 1, rather than the sum of its variants.
        escaped: Whether a leading quotation mark is escaped with a backslash, as HTK requires.
    """

    template: str
    numbered: bool = False
    max_normalize: bool = True
    escaped: bool = False


LAYOUTS = {
    "cmudict": LineLayout("{word} {phones}", numbered=True),
    "sphinx": LineLayout("{word} {phones}", numbered=True),
    "kaldi": LineLayout("{word} {phones}"),
    "kaldi-prob": LineLayout("{word} {probability:.6f} {phones}"),
    "kaldi-silprob": LineLayout("{word} {probability:.6f} {pause:.4f} 1.0 1.0 {phones}"),
    "mfa": LineLayout("{word}\t{probability:.6f}\t{pause:.4f}\t1.0\t1.0\t{phones}"),
    "htk": LineLayout("{word} {probability:.6f} {phones}", max_normalize=False, escaped=True),
}


def parse_entries(text: str, origin: str, phone_set: PhoneSet) -> Iterator[DictionaryEntry | str]:
    """Yield each entry, or its error message. Non-speech entries and silence probabilities are dropped."""
    ipa = bool(_IPA_LETTER.search(text))
    # Where some lines have a probability, the formats give the others 1.
    default_probability = 1.0 if _WEIGHTED_LINE.search(text) else None
    for line_number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or _COMMENT.match(line):
            continue
        try:
            match = _LINE.fullmatch(line) if len(line) < 2000 else None
            if match is None:
                raise LexiconError("expected a word and then its phones, separated by spaces or a tab")
            numbers, symbols = match["numbers"].split(), match["phones"].split()
            if len(numbers) > 4:
                raise LexiconError(f"expected at most 4 numbers before the phones, got {len(numbers)}")
            speech_symbols = [
                symbol for symbol in symbols if symbol.lower() not in _NON_SPEECH_PHONES and symbol[0] != "+"
            ]
            if speech_symbols or not symbols:
                phones = phone_set.parse(" ".join(speech_symbols), ipa=ipa)
                variant = Variant(normalize_word(match["word"].removeprefix("\\")), phones, SOURCE_IMPORTED)
                probability = parse_amount(numbers[0], "probability") if numbers else default_probability
                yield DictionaryEntry(variant, probability, is_normalized=bool(match["output"]))
        except LexiconError as error:
            yield f"{origin}:{line_number}: {error}"


def format_lexicon(lexicon: Lexicon, layout: LineLayout, speaker: str | None, group: str | None) -> str:
    """Return the dictionary's text, sorted by word, with the probabilities of `speaker` or `group`."""
    probabilities = estimate_variant_probabilities(lexicon, speaker=speaker, group=group)
    log_weights = compute_variant_log_weights(Rule.R2, lexicon, probabilities, max_normalize=layout.max_normalize)
    weights = np.maximum(np.exp(log_weights), _MIN_PROBABILITY).tolist()
    pause = estimate_pause_probability(lexicon, speaker=speaker, group=group)
    lines = []
    for word, ids in sorted(lexicon.ids_by_word.items()):
        for rank, index in enumerate(ids, start=1):
            name = f"{word}({rank})" if layout.numbered and rank > 1 else word
            name = "\\" + name if layout.escaped and name[0] in "'\"" else name
            phones = lexicon.variants[index].pronunciation
            lines.append(layout.template.format(word=name, phones=phones, probability=weights[index], pause=pause))
    return "\n".join(lines) + "\n"
