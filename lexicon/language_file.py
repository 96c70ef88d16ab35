"""Loading of a language from its TOML file. docs/training.md describes the keys."""

import os
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, NonPositiveFloat, PositiveFloat

from lexicon.bigram import Bigram
from lexicon.entries import Lexicon, Variant
from lexicon.errors import LexiconError
from lexicon.formats.entry import normalize_word
from lexicon.grammar.fields.files import FieldFiles
from lexicon.grammar.jsgf.rules import RuleSet
from lexicon.grammar.jsgf.syntax import parse_jsgf
from lexicon.language import Language, Orthography
from lexicon.phoneset import PhoneSet
from lexicon.textfile import read_text
from lexicon.tomlfile import STRICT_SCHEMA, read_toml

BUILT_IN_DIRECTORY = Path(__file__).parent / "languages"
MAIN_FILE = "language.toml"
MAX_PHONES = 120

_FILE_KEYS = ("grammar", "dictionary", "rewrites", "bigram", "common_words", "fields")
"""The keys of language.toml whose values are file names."""
_RETIRED_KEYS = ("beside_answers", "spotting_seconds", "spotting_weights")
"""Keys of the languages in models of formats 1 and 2. The bigram has replaced them."""
_DEFAULT_PRIORS = {"standard": 1.0, "casual": 0.5, "accent": 0.2}
"""The prior weight of each kind of variant."""

type _Pronunciations = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
type _VariantsByKind = Annotated[
    dict[str, _Pronunciations], BeforeValidator(lambda value: value if isinstance(value, dict) else {"standard": value})
]


class _LanguageTable(BaseModel):
    """The schema of language.toml."""

    model_config = STRICT_SCHEMA

    name: str
    code: str = ""
    phones: str = ""
    ignore: str = ""
    grammar: str | None = None
    dictionary: str | None = None
    rewrites: str | None = None
    bigram: str | None = None
    common_words: str | None = None
    fields: str | None = None
    connectives: list[str] = []
    quantities: str = ""
    hesitations: str = ""
    corrections: str = ""
    interjections: str = ""
    ordinal_nouns: str = ""
    padded_number_log_prior: NonPositiveFloat = 0.0
    mixed_verbalization_log_prior: NonPositiveFloat = 0.0
    digits: dict[str, Annotated[str, Field(pattern="^[0-9]+$"), BeforeValidator(lambda value: str(value))]] = {}
    words: dict[str, _VariantsByKind] = {}
    spelling: dict[str, str] = {}
    aliases: dict[str, str] = {}
    ipa: dict[str, str] = {}
    priors: dict[str, PositiveFloat] = {}
    weights: dict[str, PositiveFloat] = {}
    weights_alone: dict[str, PositiveFloat] = {}


def list_built_in_languages() -> list[str]:
    """Return the codes of the built-in languages, sorted."""
    return sorted(path.parent.name for path in BUILT_IN_DIRECTORY.glob(f"*/{MAIN_FILE}"))


def load_language(source: str | os.PathLike[str]) -> Language:
    """Load a language.

    Args:
        source: A built-in language's code, a TOML file, or a directory that contains language.toml.

    Raises:
        LexiconError: The language does not exist, or its files are invalid.
    """
    codes, path = list_built_in_languages(), Path(source)
    if str(source).lower() in codes:
        return _load_built_in(str(source).lower())
    if not path.exists():
        raise LexiconError(f"there is no language {str(source)!r}; choose {', '.join(codes)} or a file")
    return _read_language(path / MAIN_FILE if path.is_dir() else path)


@cache
def _load_built_in(code: str) -> Language:
    return _read_language(BUILT_IN_DIRECTORY / code / MAIN_FILE)


def _read_language(path: Path) -> Language:
    try:
        return _build_language(read_toml(path, _LanguageTable, _RETIRED_KEYS), path)
    except ValueError as error:
        raise LexiconError(f"{path}: {error}") from None


def _build_language(table: _LanguageTable, path: Path) -> Language:
    files: dict[str, Path] = {key: path.parent / name for key in _FILE_KEYS if (name := getattr(table, key))}
    if "fields" in files:
        files["field rules"] = files["fields"].with_suffix(".jsgf")
    for file in files.values():
        if file.parent != path.parent or not file.is_file():
            raise ValueError(f"{file.name} must be a file in the same directory")
    tokenize = Orthography(frozenset(), table.ignore).tokenize
    rules = _build_rules(table, files.get("grammar"), path, tokenize)
    rules.fields = fields = FieldFiles(files["fields"], files["field rules"], rules) if "fields" in files else None
    priors = _DEFAULT_PRIORS | table.priors
    if unknown_kinds := {kind for kinds in table.words.values() for kind in kinds} - set(priors):
        raise ValueError(f"the kind {min(unknown_kinds)!r} in [words] has no entry in [priors]")
    listed_variants = [
        Variant(" ".join(tokenize(word)), tuple(phones.split()), kind, priors[kind])
        for word, pronunciations_by_kind in table.words.items()
        for kind, pronunciations in pronunciations_by_kind.items()
        for phones in pronunciations
    ]
    listed_words = frozenset(variant.word for variant in listed_variants)
    unlisted_words = sorted(rules.build_fst("number", "digits").words - listed_words)
    grapheme_phones = {normalize_word(letters): tuple(phones.split()) for letters, phones in table.spelling.items()}
    if not grapheme_phones and not listed_variants:  # With no pronunciations at all, each letter is a phone.
        grapheme_phones = {letter: (letter,) for word in unlisted_words for letter in word if letter != "'"}
    aliases = {" ".join(tokenize(alias)): " ".join(tokenize(word)) for alias, word in table.aliases.items()}
    orthography = Orthography(listed_words.union(unlisted_words), table.ignore, aliases, grapheme_phones)
    spelled_variants = [Variant(word, orthography.pronounce(word), "standard") for word in unlisted_words]
    numerals = Lexicon(()).with_variants(listed_variants + spelled_variants)

    used_phones = set(chain(*(variant.phones for variant in numerals.variants), *grapheme_phones.values()))
    phones = tuple(dict.fromkeys(table.phones.split() or sorted(used_phones)))
    if missing := [variant.word for variant in numerals.variants if not variant.phones]:
        raise ValueError(f"{missing[0]!r} has no pronunciation in [words], and [spelling] lacks some of its letters")
    if unknown_phones := used_phones - set(phones):
        raise ValueError(f"{min(unknown_phones)!r} is not among the phones")
    if len(phones) > MAX_PHONES:
        raise ValueError(f"{len(phones)} phones exceed the limit of {MAX_PHONES} phones")
    if table.ordinal_nouns and "ordinal" not in rules.public:
        raise ValueError("`ordinal_nouns` needs a public rule <ordinal> in the grammar")
    return Language(
        code=table.code or table.name.lower(),
        name=table.name,
        phone_set=PhoneSet(phones, {phone: text.split() for phone, text in table.ipa.items()}),
        orthography=orthography,
        numerals=numerals,
        number_words=tuple(word for word in numerals.words if word not in table.connectives),
        rules=rules,
        word_weights=table.weights,
        isolated_word_weights=table.weights_alone,
        padded_number_log_prior=table.padded_number_log_prior,
        mixed_verbalization_log_prior=table.mixed_verbalization_log_prior,
        quantity_words=frozenset(tokenize(table.quantities)),
        hesitations=frozenset(tokenize(table.hesitations)),
        corrections=frozenset(tokenize(table.corrections)),
        interjections=frozenset(tokenize(table.interjections)),
        ordinal_nouns=frozenset(tokenize(table.ordinal_nouns)),
        bigram=Bigram.load(files["bigram"]) if "bigram" in files else _read_common_words(files.get("common_words")),
        files=(path, *files.values()),
        dictionary_path=files.get("dictionary"),
        rewrites_path=files.get("rewrites"),
        fields=fields,
    )


def _read_common_words(path: Path | None) -> Bigram:
    """Read a unigram model: lines of a word, the probability of this pronunciation of it, and the phones."""
    if path is None:
        return Bigram.from_unigrams(Lexicon(()))
    rows = (line.split() for line in read_text(path).splitlines() if line.strip())
    variants = tuple(Variant(word, tuple(phones), "dictionary", float(prior)) for word, prior, *phones in rows)
    if invalid := [variant.word for variant in variants if not (variant.phones and variant.prior > 0)]:
        raise ValueError(f"{path.name}: {invalid[0]!r} must be followed by a positive probability and phones")
    return Bigram.from_unigrams(Lexicon(variants))


def _build_rules(
    table: _LanguageTable, grammar_path: Path | None, path: Path, tokenize: Callable[[str], list[str]]
) -> RuleSet:
    """Parse the grammar file or, without one, generate rules from [digits] in which every word is one number."""
    if grammar_path:
        rules = parse_jsgf(read_text(grammar_path), str(grammar_path), tokenize=tokenize)
        if missing := {"digits", "cardinal", "numbers"} - set(rules.public) or {"number"} - set(rules.rules):
            raise ValueError(f"{grammar_path.name} lacks the rule <{min(missing)}>")
        return rules
    if not table.digits:
        raise ValueError("either `grammar` or [digits] is required")
    number, digit = (
        " | ".join(f'"{word}" {{{digits}}}' for word, digits in table.digits.items() if len(digits) <= max_length)
        for max_length in (99, 1)
    )
    text = f"public <digits> = ({digit or '<VOID>'})+; public <cardinal> = <number>; public <numbers> = <number>+;"
    return parse_jsgf(f"{text} <number> = {number};", str(path), tokenize=tokenize)
