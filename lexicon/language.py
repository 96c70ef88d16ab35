"""A language: its phones, its numerals with their variants, its number grammars and a general dictionary."""

import gzip
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lexicon.bigram import Bigram
from lexicon.entries import Lexicon, Phones, Variant
from lexicon.errors import LexiconError
from lexicon.grammar.fields.files import FieldFiles
from lexicon.grammar.jsgf.rules import RuleSet
from lexicon.grammar.network import Arc, WordFst
from lexicon.grammar.number_parser import NumberParser, get_matcher
from lexicon.phoneset import PhoneSet
from lexicon.text import is_numeric_literal, split_words
from lexicon.textfile import read_text

_MAX_LITERAL_LENGTH = 40
"""A longer digit string is not verbalized."""
_MAX_CONTEXT_WORDS = 16
"""The number of preceding words that may form one number with a digit string."""
_MAX_CARDINAL_DIGITS = 6
"""A digit string that is longer than this, trailing zeros aside, is treated as a code and verbalized digit by digit."""


@dataclass(frozen=True, eq=False)
class Orthography:
    """A language's text normalization and grapheme-to-phoneme rules.

    Attributes:
        vocabulary: The canonical spellings, which are also recognized without their apostrophes.
        ignored_characters: Characters that are removed from words, such as stress marks.
        aliases: The canonical spelling of each alternative spelling.
        grapheme_phones: The phones of each letter or group of letters.
    """

    vocabulary: frozenset[str]
    ignored_characters: str = ""
    aliases: dict[str, str] = field(default_factory=dict)
    grapheme_phones: dict[str, Phones] = field(default_factory=dict)

    def tokenize(self, text: str) -> list[str]:
        """Split `text` into words in their canonical spellings."""
        words = (word.translate(self._deletion_table) for word in split_words(text))
        return [self._canonical_spellings.get(word, word) for word in words if word]

    def pronounce(self, word: str) -> Phones:
        """Convert a spelling to phones, longest grapheme first. Return () if a letter has no entry."""
        graphemes = self._grapheme_pattern.findall(word if "'" in self.grapheme_phones else word.replace("'", ""))
        is_covered = all(grapheme in self.grapheme_phones for grapheme in graphemes)
        return tuple(phone for grapheme in graphemes for phone in self.grapheme_phones[grapheme]) if is_covered else ()

    @cached_property
    def _deletion_table(self) -> dict[int, None]:
        return dict.fromkeys(map(ord, self.ignored_characters))

    @cached_property
    def _canonical_spellings(self) -> dict[str, str]:
        without_apostrophe = {word.replace("'", ""): word for word in self.vocabulary}
        return without_apostrophe | self.aliases | {word: word for word in self.vocabulary}

    @cached_property
    def _grapheme_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join([*sorted(map(re.escape, self.grapheme_phones), key=len, reverse=True), "."]))


@dataclass(frozen=True, eq=False)
class Language:
    """The linguistic resources of one language, as `load_language` reads them.

    Attributes:
        numerals: The words of the number grammars, with their pronunciation variants.
        number_words: The numerals without connectives such as "and".
        rules: The JSGF rules of the number grammars.
        word_weights: Each word's prior weight, relative to 1 for a plain digit.
        isolated_word_weights: A further factor on a word that is a whole entry by itself.
        padded_number_log_prior: Added where a digit directly follows a number with an unspoken zero, such as "eight
            hundred five".
        mixed_verbalization_log_prior: Added for each digit that is verbalized in two ways in one entry, such as "zero"
            and "oh".
        quantity_words: Non-numerals that change an adjacent number, such as "dozen".
        hesitations: Filled pauses, which are skipped inside an answer.
        corrections: Words that retract what precedes them, such as "no".
        interjections: Numerals that are also other words, such as "oh", and so may be context.
        ordinal_nouns: Nouns that make the ordinal before them a name, such as "street".
        bigram: The general language model. It is empty if the language has none.
        files: The files that the language was read from, the main one first.
        dictionary_path: The general pronunciation dictionary.
        rewrites_path: The phonological rewrite rules.
        fields: The definitions of fields such as `date`.
    """

    code: str
    name: str
    phone_set: PhoneSet
    orthography: Orthography
    numerals: Lexicon
    number_words: tuple[str, ...]
    rules: RuleSet
    word_weights: dict[str, float]
    isolated_word_weights: dict[str, float]
    padded_number_log_prior: float
    mixed_verbalization_log_prior: float
    quantity_words: frozenset[str]
    hesitations: frozenset[str]
    corrections: frozenset[str]
    interjections: frozenset[str]
    ordinal_nouns: frozenset[str]
    bigram: Bigram
    files: tuple[Path, ...]
    dictionary_path: Path | None
    rewrites_path: Path | None
    fields: FieldFiles | None = None
    _fst_cache: dict[str, WordFst] = field(default_factory=dict, repr=False)
    _verbalization_cache: dict[str, list[str]] = field(default_factory=dict, repr=False)

    @property
    def phones(self) -> tuple[str, ...]:
        """The phone inventory."""
        return self.phone_set.phones

    def tokenize(self, text: str) -> list[str]:
        """Split `text` into normalized words.

        A digit string is verbalized only if it forms one number with adjacent words, as in "2 hundred and 5".
        """
        tokens = self.orthography.tokenize(text)
        words: list[str] = []
        run_length = 0  # The number of words since the last digit string that was not verbalized.
        for token, following in itertools.zip_longest(tokens, tokens[1:], fillvalue=""):
            preceding = words[len(words) - min(run_length, _MAX_CONTEXT_WORDS) :]
            spoken = self._verbalize_in_context(token, preceding, following) if is_numeric_literal(token) else [token]
            words += spoken or [token]
            run_length = run_length + len(spoken) if spoken else 0
        return words

    def _verbalize_in_context(self, digits: str, preceding: list[str], following: str) -> list[str]:
        """Return the words for `digits` if they form one number with their context, or else []."""
        fst = self.number_fst
        if not (fst.words & {*preceding[-1:], following} and digits.isdecimal() and len(digits) <= _MAX_LITERAL_LENGTH):
            return []
        words = fst.restrict_outputs([digits]).find_shortest_input(self.numerals.word_ids)
        continues_number = any(fst.accepts(preceding[start:] + words) for start in range(len(preceding)))
        return words if continues_number or (following and fst.accepts([*words, following])) else []

    def get_fst(self, grammar: str) -> WordFst:
        """Return the transducer of a built-in number grammar.

        Raises:
            LexiconError: `grammar` is not a public rule of the language.
        """
        name = grammar.lower()
        if name not in self.rules.public:
            choices = ", ".join(self.rules.public)
            raise LexiconError(f"there is no grammar {grammar!r}; choose {choices}, spot or a file")
        if name not in self._fst_cache:
            self._fst_cache[name] = self.rules.build_fst(name)
        return self._fst_cache[name]

    @cached_property
    def number_fst(self) -> WordFst:
        """The transducer from the words of one number to its digits."""
        return self.rules.build_fst("number")

    @cached_property
    def number_parser(self) -> NumberParser:
        """The parser of the grammar `numbers`."""
        return NumberParser(
            inner=get_matcher(self.rules, "number", "rare_number", "point"),
            initial=get_matcher(self.rules, "bare_number", "sign"),
            quantity_words=self.quantity_words.union(self.number_words),
            hesitations=self.hesitations,
            padded_log_prior=self.padded_number_log_prior,
        )

    @cached_property
    def ordinal_parser(self) -> NumberParser:
        """`number_parser` extended with ordinals, and with <decimal> in a language that has no <point>."""
        decimal = "point" if "point" in self.rules.rules else "decimal"
        return replace(self.number_parser, inner=get_matcher(self.rules, "number", "rare_number", "ordinal", decimal))

    @cached_property
    def _number_sequence_fst(self) -> WordFst:
        """<number>+: the common verbalizations, without the rare ones that <numbers> also accepts."""
        arcs = WordFst.concatenate([self.number_fst]).arcs
        return WordFst((*arcs, Arc(arcs[-1].source, arcs[0].target)))

    def extract_digits(self, text: str) -> str:
        """Return the concatenated digits of the numbers in `text`: "fifty one oh six" gives "5106"."""
        return "".join(entry.digits for entry in self.number_parser.extract_numbers(self.tokenize(text)))

    def build_verbalization_fst(self, token: str) -> WordFst:
        """Build the FST of every verbalization of a digit string. Any other token, or one with none, accepts itself."""
        if is_numeric_literal(token) and len(token) <= _MAX_LITERAL_LENGTH:
            if token not in self._fst_cache:
                is_decimal = not token.isdecimal() and "decimal" in self.rules.public
                fst = self.get_fst("decimal") if is_decimal else self._number_sequence_fst
                self._fst_cache[token] = fst.restrict_outputs([token])
            if self._fst_cache[token].arcs:
                return self._fst_cache[token]
        return WordFst.from_words([token])

    def build_transcript_fst(self, tokens: Sequence[str]) -> WordFst:
        """Build the FST of a transcript, with every verbalization of each digit string in it."""
        if any(map(is_numeric_literal, tokens)):
            return WordFst.concatenate(map(self.build_verbalization_fst, tokens))
        return WordFst.from_words(tokens)

    def verbalize(self, tokens: Sequence[str]) -> list[str]:
        """Replace each digit string by its default verbalization: 100 as one number, 0742 digit by digit."""
        return [word for token in tokens for word in self._verbalize_token(token)]

    def _verbalize_token(self, token: str) -> list[str]:
        if not is_numeric_literal(token):
            return [token]
        ranks = self.numerals.word_ids
        if not token.isdecimal() or len(token) > _MAX_LITERAL_LENGTH:
            return self.build_verbalization_fst(token).find_shortest_input(ranks)
        if token not in self._verbalization_cache:
            rule = "cardinal" if len(token.rstrip("0")) <= _MAX_CARDINAL_DIGITS else "digits"
            candidates = (self.get_fst(name).restrict_outputs([token]) for name in (rule, "digits"))
            fst = next((fst for fst in candidates if fst.arcs), None) or self.build_verbalization_fst(token)
            self._verbalization_cache[token] = fst.find_shortest_input(ranks)
        return self._verbalization_cache[token]

    def get_dictionary_variants(self, word: str) -> list[Variant]:
        """Return a word's variants in the general dictionary, in the dictionary's order."""
        return [Variant(word, tuple(phones.split()), "dictionary") for phones in self._dictionary.get(word, ())]

    def look_up_variants(self, words: Iterable[str]) -> list[Variant]:
        """Return each word's variants from the first source that has it: numerals, fields, dictionary or spelling.

        A word that no source can pronounce is omitted.
        """
        variants = []
        for word in words:
            if numeral_variants := self.numerals.get_variants(word):
                variants += numeral_variants
            elif self.fields and (pronunciations := self.fields.table.words.get(word)):
                variants += [Variant(word, tuple(phones.split()), "dictionary") for phones in pronunciations]
            elif common_variants := self.bigram.lexicon.get_variants(word):  # Avoids loading the dictionary.
                variants += [Variant(word, variant.phones, "dictionary") for variant in common_variants]
            elif word in self._dictionary:
                variants += self.get_dictionary_variants(word)
            elif phones := self.orthography.pronounce(word):
                variants.append(Variant(word, phones, "spelling"))
        return variants

    @cached_property
    def _dictionary(self) -> dict[str, list[str]]:
        entries: dict[str, list[str]] = defaultdict(list)
        if path := self.dictionary_path:
            text = gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else read_text(path)
            for word, *phones in (line.split(maxsplit=1) for line in text.splitlines() if line.strip()):
                entries[word.lower()] += phones
        return entries
