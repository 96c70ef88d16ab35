"""Words, their pronunciation variants and counts, the decision rules, and number grammars."""

from lexicon.entries import (
    Count,
    Lexicon,
    LexiconChangeset,
    PauseCounts,
    Phones,
    RecordingUsage,
    SpeakerTransform,
    Variant,
)
from lexicon.errors import LexiconError, UnknownWordError
from lexicon.estimation import estimate_pause_probability, estimate_variant_probabilities
from lexicon.grammar.base import Grammar
from lexicon.grammar.constraints import AnswerConstraints
from lexicon.grammar.network import WordFst
from lexicon.language import Language
from lexicon.language_file import load_language
from lexicon.rules import AnyRule, CustomRule, Rule, compute_variant_log_weights
from lexicon.text import split_words

__all__ = [
    "AnswerConstraints",
    "AnyRule",
    "Count",
    "CustomRule",
    "Grammar",
    "Language",
    "Lexicon",
    "LexiconChangeset",
    "LexiconError",
    "PauseCounts",
    "Phones",
    "RecordingUsage",
    "Rule",
    "SpeakerTransform",
    "UnknownWordError",
    "Variant",
    "WordFst",
    "compute_variant_log_weights",
    "estimate_pause_probability",
    "estimate_variant_probabilities",
    "load_language",
    "split_words",
]
