"""The W3C's Pronunciation Lexicon Specification."""

import logging
from collections.abc import Iterator
from xml.etree import ElementTree

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from lexicon.entries import Lexicon, Variant
from lexicon.errors import LexiconError
from lexicon.formats.entry import SOURCE_IMPORTED, DictionaryEntry, normalize_word
from lexicon.language import Language
from lexicon.phoneset import PhoneSet

_MAX_REPORTED_SKIPS = 50
_NAMESPACE = "http://www.w3.org/2005/01/pronunciation-lexicon"


def is_pls(text: str) -> bool:
    """Return whether `text` starts like an XML document."""
    return text.lstrip().startswith(("<?xml", "<lexicon", "<!"))


def parse_entries(text: str, origin: str, phone_set: PhoneSet) -> Iterator[DictionaryEntry | str]:
    """Yield each entry, or the error message of a malformed one.

    Entries that are valid PLS but unusable (phrases, aliases and SAMPA) are skipped, and named in one warning.
    """
    try:
        root = fromstring(text.lstrip())
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise LexiconError(f"{origin}: not a well-formed PLS file ({error})") from None
    skipped = []
    for number, lexeme in enumerate(root.iterfind("{*}lexeme"), start=1):
        phonemes = sorted(lexeme.iterfind("{*}phoneme"), key=lambda phoneme: phoneme.get("prefer") != "true")
        try:
            for grapheme in lexeme.iterfind("{*}grapheme"):
                word = " ".join((grapheme.text or "").split())
                if " " in word or not phonemes:
                    skipped.append(f"{word[:40]!r} ({'several words' if phonemes else 'no phoneme'})")
                    continue
                for phoneme in phonemes:
                    alphabet = (phoneme.get("alphabet") or root.get("alphabet") or "ipa").lower()
                    if "sampa" in alphabet:
                        skipped.append(f"{word[:40]!r} (SAMPA; use the alphabet ipa or x-arpabet)")
                    else:
                        phones = phone_set.parse(phoneme.text or "", ipa=alphabet == "ipa")
                        yield DictionaryEntry(Variant(normalize_word(word), phones, SOURCE_IMPORTED))
        except LexiconError as error:
            yield f"{origin}: lexeme {number}: {error}"
    if skipped:
        summary = ", ".join(skipped[:_MAX_REPORTED_SKIPS])
        logging.getLogger(__name__).warning("%s: skipped %d of its entries: %s", origin, len(skipped), summary)


def format_lexicon(lexicon: Lexicon, language: Language) -> str:
    """Return a PLS document with the pronunciations in IPA."""
    attributes = {"version": "1.0", "xmlns": _NAMESPACE, "alphabet": "ipa", "xml:lang": language.code}
    root = ElementTree.Element("lexicon", attributes)
    for word in sorted(lexicon.words):
        lexeme = ElementTree.SubElement(root, "lexeme")
        ElementTree.SubElement(lexeme, "grapheme").text = word
        for variant in lexicon.get_variants(word):
            ElementTree.SubElement(lexeme, "phoneme").text = language.phone_set.to_ipa(variant.phones)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True).decode() + "\n"
