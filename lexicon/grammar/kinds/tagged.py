"""A user's JSGF, or one of a language's fields, as a grammar."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Self, cast

from lexicon.errors import LexiconError
from lexicon.grammar.base import Grammar, Parse
from lexicon.grammar.constraints import MAX_LENGTH, AnswerConstraints, Reason, passes_luhn
from lexicon.grammar.fields.checks import FieldValidator, parse_locale
from lexicon.grammar.fields.files import DEFAULT_WEIGHT_KEY, FieldTable
from lexicon.grammar.fields.ranges import RANGED_FIELDS, parse_range
from lexicon.grammar.interpretation import parse_transcript
from lexicon.grammar.jsgf.parser import Derivation, DerivationParser
from lexicon.grammar.jsgf.rules import Expansion, RuleSet, expand_rules
from lexicon.grammar.jsgf.semantics import SemanticValue, Span, evaluate_path
from lexicon.grammar.network import ANY_WORD, Automaton, OutputSymbols, WordFst
from lexicon.grammar.number_parser import (
    MAX_SEGMENTATIONS,
    NumberParser,
    NumberSpan,
    Segmentation,
    compute_split_log_odds,
    sum_log_weights,
)
from lexicon.language import Language
from lexicon.text import is_numeric_literal

_DERIVATION_BEAM = 8.0
"""Derivations whose log weight is further than this below the best are dropped."""
_CONSTRAINTS_CACHE_SIZE = 8

type _Words = tuple[str, ...]
type _Choices = Mapping[tuple[int, ...], Segmentation]
"""The chosen segmentation of each match of <numbers>, by its start and end index."""


@dataclass(frozen=True, eq=False)
class TaggedGrammar(Grammar):
    """JSGF rules whose tags give the answer and its parts.

    Attributes:
        expansion: The expanded rules.
        automaton: The determinization of their FST. Copies with other constraints share it and its cached states.
        is_field: Whether the grammar is the built-in field `name`.
    """

    expansion: Expansion
    automaton: Automaton
    is_field: bool = False

    @classmethod
    def from_rules(cls, rules: RuleSet, names: Sequence[str], language: Language, files: tuple[Path, ...] = ()) -> Self:
        """Build the union of the rules `names`. If `rules` defines no rule itself, `names` holds one field."""
        expansion = expand_rules(rules, names, language.build_verbalization_fst)
        automaton = Automaton(expansion.fst, expansion.fst.words | language.ordinal_parser.words)
        return cls(rules.origin, language, AnswerConstraints(), expansion, automaton, not rules.rules, files=files)

    @cached_property
    def field(self) -> str | None:
        """The field's name, if the grammar is a single field."""
        return self.name if self.is_field else None

    def with_constraints(self, constraints: AnswerConstraints) -> Self:
        """Return the grammar under `constraints`. Recent results are cached, along with their parsers' caches.

        Raises:
            LexiconError: A constraint is malformed, or does not apply to this grammar.
        """
        return cast(Self, self._constrain_cached(constraints))

    @cached_property
    def _constrain_cached(self) -> Callable[[AnswerConstraints], TaggedGrammar]:
        return lru_cache(_CONSTRAINTS_CACHE_SIZE)(self._constrain)

    def _constrain(self, constraints: AnswerConstraints) -> TaggedGrammar:
        """Apply `constraints`. A range applies to a field that accepts one, or else to the digits."""
        if not self.expansion.fields:
            return replace(self, constraints=constraints.resolve_numeric())
        if not self.field and not self.expansion.fields & set(RANGED_FIELDS):
            bounds = replace(constraints, pattern=None).resolve_numeric().range
            constraints = replace(constraints, range=bounds, range_text=None)
        elif constraints.range:
            constraints = replace(constraints, range=None, range_text="{}..{}".format(*constraints.range))
        grammar = replace(self, constraints=constraints)
        grammar._validator  # noqa: B018  Raises now, not during recognition, if a constraint is invalid.
        return grammar

    @cached_property
    def _validator(self) -> FieldValidator:
        fields, constraints = self.expansion.fields, self.constraints
        locale = constraints.locale or (self._field_table.locale if fields else "")
        if fields and (constraints.locale or fields & {"date", "phone"}):
            parse_locale(locale)
        if constraints.pattern is not None and "code" not in fields:
            raise LexiconError("pattern applies only to the field code")
        if self.field not in (None, "code", "phone") and (constraints.length or constraints.luhn):
            raise LexiconError(f"length or luhn does not apply to the field {self.field}")
        field_range = None if constraints.range_text is None else parse_range(constraints.range_text, fields)
        length = constraints.length if self.field else None
        min_letter_count = self._field_table.min_letter_count if fields else 0
        return FieldValidator(locale, field_range, constraints.pattern, length, min_letter_count)

    @cached_property
    def words(self) -> frozenset[str]:
        """The rules' vocabulary, without the spellings of weight 0, which occur only in transcripts."""
        return frozenset(word for word in self.expansion.fst.words if self._field_weights.get(word, 1.0))

    @cached_property
    def search_fst(self) -> WordFst | None:
        """The rules' FST, unless it contains a field or <GARBAGE>. The search then applies its weights."""
        fst = self.expansion.fst
        return None if self.expansion.fields or any(arc.word == ANY_WORD for arc in fst.arcs) else fst

    @cached_property
    def word_log_weights(self) -> dict[str, float]:
        """Each word's log weight. The fields' weights override the language's."""
        weights = self.language.word_weights | self._field_weights
        return {word: math.log(weights.get(word, 1.0)) for word in self.words}

    @cached_property
    def quantity_words(self) -> frozenset[str]:
        """A field's `key_words` and, except in the field `yesno`, the language's quantity words.

        A user's grammar has no key words, because its answers need not use its fields.
        """
        keywords = frozenset(self._field_table.key_words.get(self.field, "").split() if self.field else ())
        return keywords if self.field == "yesno" else keywords | super().quantity_words

    @property
    def acoustic_scale(self) -> float:
        """The field's factor on the acoustic scores; 1 for a user's grammar."""
        return self._field_table.acoustic_scale.get(self.field, 1.0) if self.field else 1.0

    def find_violation(self, parse: Parse) -> Reason | None:
        """Return why `parse` is invalid, if it is. A field's validator has already checked its length and range."""
        if parse.reason or not self.field:
            return super().find_violation(parse)
        if self.constraints.values is not None and parse.answer not in self.constraints.values:
            return "not-allowed"
        return "check-digit" if self.constraints.luhn and not passes_luhn(parse.digits) else None

    def iter_parses(self, words: Sequence[str], pauses: Sequence[float], start: int) -> Iterator[Parse]:
        """Yield the most probable parses of the longest accepted word sequence that begins at `words[start]`."""
        if not (lengths := self._parser.find_parse_lengths(words, start)):
            return
        words, pauses = tuple(words[start : start + lengths[-1]]), pauses[start : start + lengths[-1]]
        derivations = self._parser.find_derivations(words)
        weights = [
            derivation.weight + sum(compute_split_log_odds(pauses[index]) for index in derivation.splits)
            for derivation in derivations
        ]
        threshold = max(weights) - _DERIVATION_BEAM
        # The parses share the weight of the best derivation, so that ambiguous words gain nothing over others.
        log_total = sum_log_weights([weight for weight in weights if weight >= threshold])
        # The search has applied the weights of `search_fst`. A pattern tells better than they do if "oh" is a letter.
        if not (self.search_fst or (self.field and self.constraints.pattern)):
            log_total -= derivations[0].weight
        elif self.field:
            log_total -= sum(self._homophone_bonuses.get(word, 0.0) for word in words)
        for derivation, weight in zip(derivations, weights, strict=True):
            if weight >= threshold:
                for choices, log_prob in self._segment_numbers(words, pauses, derivation):
                    value = self._evaluate(words, derivation.symbols, choices) if choices else derivation.value
                    yield self._build_parse(words, start, value, choices, weight - log_total + log_prob)

    @cached_property
    def _homophone_bonuses(self) -> dict[str, float]:
        """The log weight that raises each word to its likeliest homophone, so that only a pattern separates them."""
        phones = {variant.word: variant.phones for variant in reversed(self.language.look_up_variants(self.words))}
        weights = self.word_log_weights
        best = {phones[word]: weights[word] for word in sorted(phones, key=weights.__getitem__)}
        return {word: best[phones[word]] - weights[word] for word in phones}

    def _segment_numbers(
        self, words: _Words, pauses: Sequence[float], derivation: Derivation
    ) -> list[tuple[_Choices, float]]:
        """Return the most probable joint segmentations of the matches of <numbers>, each with its log probability."""
        beam: list[tuple[_Choices, float]] = [({}, 0.0)]
        for start, end in derivation.number_spans:
            segmentations = self.language.number_parser.parse(words[:end], pauses[:end], start) if start < end else []
            if segmentations and segmentations[0].numbers[-1].end_index == end:
                log_total = sum_log_weights([segmentation.weight for segmentation in segmentations])
                beam = [
                    ({**choices, (start, end): segmentation}, weight + segmentation.weight - log_total)
                    for choices, weight in beam
                    for segmentation in segmentations
                ]
                beam = sorted(beam, key=lambda item: -item[1])[:MAX_SEGMENTATIONS]
        return beam

    def _evaluate(self, words: _Words, path: Sequence[OutputSymbols], choices: _Choices | None = None) -> SemanticValue:
        extract_entries = partial(self._extract_entries, words, choices or {})
        return evaluate_path(words, path, self._validator.validate, extract_entries)

    def _extract_entries(self, words: _Words, choices: _Choices, start: int, end: int) -> list[NumberSpan]:
        if segmentation := choices.get((start, end)):
            return [segmentation.entry]
        entries = (entry.shift(start) for entry in self._number_parser.extract_numbers(words[start:end]))
        return [choices[entry[:2]].entry if entry[:2] in choices else entry for entry in entries]

    def get_reference_answer(self, words: Sequence[str]) -> str:
        """Return a transcript's answer, or "" if it has none, an invalid one, or several different ones."""
        parses = self._parse_transcript(words)
        answers = {parse.answer for parse in parses}
        return answers.pop() if len(answers) == 1 and not self.find_violation(parses[0]) else ""

    def extract_numbers(self, words: Sequence[str]) -> list[NumberSpan]:
        """Return the numbers in a transcript, as the rules divide them if they have a field or match all of it."""
        parses = self._parse_transcript(words)
        if self.expansion.fields or [(parse.start_index, parse.end_index) for parse in parses] == [(0, len(words))]:
            return [number for parse in parses for number in parse.numbers]
        return super().extract_numbers(words)

    def _parse_transcript(self, tokens: Sequence[str]) -> list[Parse]:
        words = [word for token in tokens for word in self._verbalize_token(token)]
        if self.search_fst and not self.search_fst.accepts(words):  # Try digit by digit, as for 1234 under <digit>+.
            split_tokens = [part for token in tokens for part in (token if token.isdecimal() else [token])]
            digit_words = self.language.verbalize(split_tokens)
            words = digit_words if self.search_fst.accepts(digit_words) else words
        return [parse for parse in parse_transcript(self, words) if parse.reason != "other-speech"]

    def _verbalize_token(self, token: str) -> list[str]:
        """Verbalize a transcript's token as the fields expect it: 27, 1,205 (dollars), 3rd, 30pm, XR47."""
        language, fields, runs = self.language, self.expansion.fields, re.findall(r"\d+|\D+", token)
        if not fields or not any(map(str.isdecimal, runs)) or (is_numeric_literal(token) and not token.isdecimal()):
            return language.verbalize([token])
        if len(runs) > 1 and ("code" in fields or runs[1] in self.expansion.fst.words):
            return [word for part in (token if "code" in fields else runs) for word in self._verbalize_token(part)]
        rule = "ordinal" if len(runs) > 1 else "cardinal"
        if (len(runs) > 1 or len(token) == 2 or "amount" in fields) and rule in language.rules.public:
            fst = language.get_fst(rule).restrict_outputs(runs[:1])
        else:  # Years, times and codes are spoken in groups: "nineteen eighty four".
            fst = language.build_verbalization_fst(token)
        return fst.find_shortest_input(language.numerals.word_ids) or language.verbalize([token])

    def parse_dtmf(self, keys: str) -> Parse:
        """Parse DTMF keys in the field's format or, under a user's grammar, as digits spoken one by one."""
        if self.field is None:
            words = self.language.verbalize(list(keys)) if keys.isdecimal() and len(keys) <= MAX_LENGTH else []
            parses = self.iter_parses(words, [0.0] * len(words), 0) if words else ()
            rejected = super().parse_dtmf(keys)._replace(reason="not-allowed")
            return next((parse for parse in parses if parse.end_index == len(words)), rejected)
        answer, parts, reason = self._validator.validate_dtmf(self.field, keys)
        numbers = _extract_field_digits(Span("field", 0, len(keys), answer, self.field))
        return Parse(0, len(keys), answer, numbers, 0.0, parts, reason, field=self.field)

    def _build_parse(self, words: _Words, start: int, value: SemanticValue, choices: _Choices, weight: float) -> Parse:
        named = [span for span in value.spans if span.name]
        field_spans = [span for span in named if span.kind == "field"]
        boundaries = {span.end_index for span, following in pairwise(named) if span.name != following.name}
        boundaries |= {index for span in field_spans for index in (span.start_index, span.end_index)}
        numbers = tuple(number.shift(start) for number in self._iter_numbers(words, value, choices, boundaries))
        parts = value.parts[1:] if self.field else value.parts  # A field's first part repeats its answer.
        entry_boundaries = frozenset(start + index for index in boundaries)
        field = next((span.name for span in field_spans if span.value == value.answer), None)
        reason = value.reason if value.answer else "other-speech"
        return Parse(start, start + len(words), value.answer, numbers, weight, parts, reason, entry_boundaries, field)

    def _iter_numbers(
        self, words: _Words, value: SemanticValue, choices: _Choices, boundaries: set[int]
    ) -> Iterator[NumberSpan]:
        """Yield a parse's numbers. An entry is split at tag `boundaries` only if that leaves its digits unchanged."""
        start, sentinel = 0, Span("garbage", len(words), len(words), "")
        for span in [*(span for span in value.spans if span.kind != "tag"), sentinel]:
            entries = self._extract_entries(words, choices, start, span.start_index) if start < span.start_index else []
            for entry in entries:
                splits = sorted(index for index in boundaries if entry.start_index < index < entry.end_index)
                ranges = pairwise([entry.start_index, *splits, entry.end_index]) if splits else ()
                parts = [part for bounds in ranges for part in self._extract_entries(words, choices, *bounds)]
                for part in parts if "".join(part.digits for part in parts) == entry.digits else [entry]:
                    yield from choices[part[:2]].numbers if part[:2] in choices else [part]
            yield from _extract_field_digits(span)
            start = span.end_index

    @cached_property
    def _number_parser(self) -> NumberParser:
        """The parser for words outside <numbers>, where the rules fix the count of numbers and no padding prior may.

        Under `<cardinal> <digit>`, "one hundred five six" is 105 and 6.
        """
        return replace(self.language.ordinal_parser, padded_log_prior=0.0)

    @cached_property
    def _parser(self) -> DerivationParser:
        return DerivationParser(self.automaton, self._evaluate, self.language.number_parser.inner.get_followers)

    @property
    def _field_table(self) -> FieldTable:
        assert self.language.fields, "rules can refer to a field only in a language that defines fields"
        return self.language.fields.table

    @cached_property
    def _field_weights(self) -> dict[str, float]:
        """Each word's maximum weight over the fields. Unlisted numerals and a user's words keep their own weights."""
        tables = [self._field_table.get_word_weights(field) for field in self.expansion.fields]
        words = self.expansion.fst.words - self.expansion.user_words if tables else ()
        default = max((table.get(DEFAULT_WEIGHT_KEY, 1.0) for table in tables), default=1.0)
        return {
            word: max((table[word] for table in tables if word in table), default=default)
            for word in words
            if word not in self.language.numerals.word_ids or any(word in table for table in tables)
        }


def _extract_field_digits(span: Span) -> tuple[NumberSpan, ...]:
    """Return the digits in a field's value as one number, if there are any. An amount keeps its sign and point."""
    digits = span.value if span.name == "amount" else re.sub(r"\D", "", span.value)
    return (NumberSpan(span.start_index, span.end_index, digits),) if digits else ()
