"""A language's phone set, and conversion from the notations that dictionaries use."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lexicon.entries import Phones
from lexicon.errors import LexiconError

MAX_PHONES = 100
_PHONE_SEPARATORS = ".'\u02c8\u02cc\u02d0"
"""No phone continues past a dot, a stress mark or a length mark."""
_DIACRITICS = re.compile("[\u02b0-\u02ff\u0300-\u0326\u0328-\u036f]")
"""The IPA's diacritics and suprasegmentals. The cedilla is part of a letter."""
_EXPANDING_DIACRITICS = re.compile("[\u02b7\u0329\u030d]")
"""Labialization and syllabicity, which a dictionary entry expands to a second phone."""
_EXTENDED_ARPABET = {
    "AX": "AH", "AXR": "ER", "IX": "IH", "UX": "UW", "EL": "AH L", "EM": "AH M", "EN": "AH N", "ENG": "IH NG",
    "DX": "D", "NX": "N", "HV": "HH", "OH": "AA", "IA": "IH AH", "EA": "EH AH", "UA": "UH AH",
}  # fmt: skip
"""The symbols that TIMIT's, HTK's and BEEP's dictionaries add to CMUdict's."""
_STRESS_AND_POSITION = re.compile(r"[0-2]?(_[BEIS])?$")


@dataclass(frozen=True, eq=False)
class PhoneSet:
    """A phone inventory.

    Attributes:
        phones: The phones' names.
        ipa: The IPA spellings of each phone or space-separated phone sequence; empty if the names need no mapping.
    """

    phones: tuple[str, ...]
    ipa: dict[str, list[str]]

    def parse(self, text: str, *, ipa: bool = False) -> Phones:
        """Parse phone names in any case, with optional CMUdict stress digits; or IPA, with optional spaces.

        Non-ASCII text is read as IPA, and with `ipa` so is ASCII text.

        Raises:
            LexiconError: A symbol is unknown, or the phone count is not from 1 to `MAX_PHONES`.
        """
        symbols = text.split()
        convert = self._parse_ipa if self.ipa and (ipa or not all(map(str.isascii, symbols))) else self._parse_name
        phones = tuple(phone for item in symbols for phone in ((item,) if item in self._names else convert(item)))
        if not 0 < len(phones) <= MAX_PHONES:
            raise LexiconError(f"a pronunciation has from 1 to {MAX_PHONES} phones, not {len(phones)}")
        return phones

    def find_phone(self, label: str) -> str | None:
        """Return the phone that the label of one segment names, or None if it names none or several."""
        try:
            phones = self.parse(label if label in self._names else _EXPANDING_DIACRITICS.sub("", label))
        except LexiconError:
            return None
        return phones[0] if len(phones) == 1 else None

    def to_ipa(self, phones: Phones) -> str:
        """Return the IPA transcription, with spaces between phones, since "t ʃ" and "tʃ" differ."""
        return " ".join(self.ipa.get(phone, [phone])[0] for phone in phones)

    def _parse_name(self, symbol: str) -> Sequence[str]:
        name = _STRESS_AND_POSITION.sub("", symbol.upper(), count=1)
        phones = [name] if name in self._names else _EXTENDED_ARPABET.get(name, name).split(" ")
        if not self._names.issuperset(phones):
            raise LexiconError(f"the language has no phone {symbol!r}")
        return phones

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.phones)

    def _parse_ipa(self, symbol: str) -> Sequence[str]:
        # A diacritic is dropped unless some spelling in `ipa` has it.
        text = unicodedata.normalize("NFC", symbol)
        text = _DIACRITICS.sub(lambda mark: mark[0] if mark[0] in self._ipa_letters else "", text)
        phones = []
        for token in self._ipa_token_pattern.findall(text):
            if token in self._phones_by_ipa:
                phones += self._phones_by_ipa[token].split()
            elif token not in _PHONE_SEPARATORS and not _DIACRITICS.match(token):
                raise LexiconError(f"the language has no phone for the IPA letter {token!r} in {symbol!r}")
        return phones

    @cached_property
    def _ipa_letters(self) -> frozenset[str]:
        return frozenset(_PHONE_SEPARATORS).union(*self._phones_by_ipa)

    @cached_property
    def _phones_by_ipa(self) -> dict[str, str]:
        return {spelling: phone for phone, spellings in self.ipa.items() for spelling in spellings}

    @cached_property
    def _ipa_token_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join([*sorted(map(re.escape, self._phones_by_ipa), key=len, reverse=True), "."]))
