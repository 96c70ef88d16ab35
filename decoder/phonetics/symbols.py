"""Phone symbols: the mapping of TIMIT's 61 labels to a model's inventory, the 39 scoring classes, and manners."""

import unicodedata
from collections.abc import Sequence

from corpora.labels import Label
from decoder.acoustic.tying import SILENCE_STATE, SPECIAL_PHONES
from lexicon import Language

PAUSE = SPECIAL_PHONES[SILENCE_STATE]
STOPS = ("P", "T", "K", "B", "D", "G")
"""A stop's index is its place (labial, alveolar, velar), plus 3 if it is voiced."""
CLOSURES = {f"{stop}cl".lower(): stop for stop in STOPS}

_PAUSE_LABELS = {"", "h#", "pau", "epi", "sil", "sp", "spn", "<p:>", "_", PAUSE}
_TIMIT_TO_ARPABET = {
    "ax": "AH", "ax-h": "AH", "axr": "ER", "ix": "IH", "ux": "UW", "el": "L", "em": "M", "en": "N", "nx": "N",
    "eng": "NG", "hv": "HH", "dx": "DX", "q": "Q",
}  # fmt: skip
_RELEASES_BY_CLOSURE = {"tcl": ("t", "ch"), "dcl": ("d", "jh")}
_FOLDED_PHONES = {"AO": "AA", "ZH": "SH"}
_SYMBOLS_BY_MANNER = {
    "stop": "P T K B D G DX Q p t k b d g \u0261 q \u0294 c",
    "fricative": "F V TH DH S Z SH ZH CH JH HH f v θ ð s z ʃ ʒ x \u0263 χ ħ h ɦ ç ts tʃ dz dʒ",
    "nasal": "M N NG m n ŋ ɲ",
    "approximant": "L R W Y l r w j ɹ ɾ ɫ \u028b ʕ",
    "vowel": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW a e i o u y \u0251 ɐ æ ə ɚ ɛ ɜ ɝ \u026a ɨ ɔ ɒ ʊ ʌ ø œ",
}
_MANNER_BY_SYMBOL = {symbol: manner for manner, symbols in _SYMBOLS_BY_MANNER.items() for symbol in symbols.split()}


def normalize_label(label: str, language: Language) -> str:
    """Convert a label to the symbol of `language`. A label that is not in its inventory is returned unchanged."""
    name = label.strip()
    if name.lower() in _PAUSE_LABELS:
        return PAUSE
    if language.code == "en" and name.lower() in _TIMIT_TO_ARPABET:
        return _TIMIT_TO_ARPABET[name.lower()]
    return language.phone_set.find_phone(name) or name


def merge_closures(labels: Sequence[Label]) -> list[tuple[Label, float | None]]:
    """Merge each stop's closure and release, which TIMIT labels separately.

    Returns:
        Each phone with its release time in seconds, or None if that is not labeled. An unreleased closure has its end
        as the release time, and a release without a closure has its start.
    """
    phones: list[tuple[Label, float | None]] = []
    closure, has_closures = "", any(label.text.lower() in CLOSURES for label in labels)
    for label in labels:
        name = label.text.lower()
        if closure and name in _RELEASES_BY_CLOSURE.get(closure, (closure[0],)):
            phones[-1] = label._replace(start=phones[-1][0].start), label.start
        elif name in CLOSURES:
            phones.append((label._replace(text=CLOSURES[name]), label.end))
        else:
            phones.append((label, label.start if has_closures and name.upper() in STOPS else None))
        closure = name if name in CLOSURES else ""
    return phones


def fold_phone(phone: str) -> str:
    """Map a phone to one of Lee and Hon's 39 classes, which merge AO into AA and ZH into SH."""
    return _FOLDED_PHONES.get(phone, phone)


def get_manner(phone: str) -> str:
    """Return the manner of an ARPAbet or IPA phone: stop, fricative, nasal, approximant, vowel, pause or other."""
    if phone == PAUSE:
        return "pause"
    base = _strip_diacritics(phone)
    # An unlisted IPA sequence, such as a diphthong, has the manner of its first symbol.
    return _MANNER_BY_SYMBOL.get(base) or _MANNER_BY_SYMBOL.get(base[:1] if base.islower() else "", "other")


def get_stop_index(phone: str) -> int | None:
    """Return the index in `STOPS` of an ARPAbet or IPA phone, or None if it is not one of them."""
    base = _strip_diacritics(phone).replace("\u0261", "g").upper()
    return STOPS.index(base) if base in STOPS else None


def _strip_diacritics(phone: str) -> str:
    """Remove the marks of length, aspiration and similar features."""
    return "".join(letter for letter in phone if unicodedata.category(letter) in ("Lu", "Ll", "Lo"))
