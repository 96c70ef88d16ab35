"""The files that define a language's fields, loaded on first use. docs/fields.md describes them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from lexicon.errors import LexiconError
from lexicon.grammar.jsgf.rules import RuleSet
from lexicon.grammar.jsgf.syntax import parse_jsgf
from lexicon.textfile import read_text
from lexicon.tomlfile import STRICT_SCHEMA, read_toml

FIELDS = ("yesno", "amount", "date", "time", "expiry", "phone", "code")
DEFAULT_WEIGHT_KEY = "*"
"""The key in a field's `weights` that applies to its unlisted words."""


class FieldTable(BaseModel):
    """The schema of fields.toml.

    Attributes:
        locale: The default locale.
        min_letter_count: A shorter all-letter `code` is rejected, unless a pattern or a length allows it.
        words: Pronunciations that the dictionary lacks, or that are wrong in it for this use.
        weights: By field, the weights of its words relative to a digit. A key holds one word or several.
        acoustic_scale: By field, a factor on the acoustic scores.
        key_words: By field, the non-numerals that cannot be skipped, because they may belong to the answer.
    """

    model_config = STRICT_SCHEMA

    locale: str
    min_letter_count: NonNegativeInt = 0
    words: dict[str, list[Annotated[str, Field(pattern=r"\S")]]] = {}
    weights: dict[str, dict[str, NonNegativeFloat]] = {}
    acoustic_scale: dict[str, PositiveFloat] = {}
    key_words: dict[str, str] = {}

    def get_word_weights(self, field: str) -> dict[str, float]:
        """Return the `weights` of `field`, with one word to a key."""
        return {word: weight for words, weight in self.weights.get(field, {}).items() for word in words.split()}


@dataclass(frozen=True, eq=False)
class FieldFiles:
    """A language's fields.toml and fields.jsgf, and the number rules that the latter refers to."""

    table_path: Path
    rules_path: Path
    number_rules: RuleSet

    @cached_property
    def table(self) -> FieldTable:
        """The content of fields.toml."""
        return read_toml(self.table_path, FieldTable, retired_keys={"other_speech"})

    @cached_property
    def rules(self) -> RuleSet:
        """The rules of fields.jsgf. Tokens are not normalized, so that the letter "a." differs from the article."""
        path = self.rules_path
        rules = parse_jsgf(read_text(path), str(path), built_in=self.number_rules, tokenize=lambda token: [token])
        if unknown := set(rules.public) - set(FIELDS):
            raise LexiconError(f"{path}: public rule <{min(unknown)}> is not one of {', '.join(FIELDS)}")
        rules.defines_fields = True
        return rules
