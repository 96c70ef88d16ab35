"""Construction of a `Grammar` from a name, a file or a list of phrases."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from lexicon.errors import LexiconError
from lexicon.grammar.arpa import is_arpa, parse_arpa
from lexicon.grammar.base import Grammar
from lexicon.grammar.constraints import AnswerConstraints
from lexicon.grammar.fields.files import FIELDS
from lexicon.grammar.jsgf.rules import RuleSet
from lexicon.grammar.jsgf.syntax import MAX_BYTES, load_imports, parse_jsgf, read_declared_encoding
from lexicon.grammar.kinds.ngram import NGramGrammar
from lexicon.grammar.kinds.numbers import SPOT, DigitsGrammar, NumbersGrammar, SingleNumberGrammar
from lexicon.grammar.kinds.phrase_list import PhraseListGrammar
from lexicon.grammar.kinds.tagged import TaggedGrammar
from lexicon.grammar.kinds.taught import TAUGHT, TaughtGrammar
from lexicon.grammar.value_list import parse_value_list
from lexicon.language import Language
from lexicon.textfile import read_text

_NUMBER_GRAMMARS: dict[str, type[Grammar]] = {"digits": DigitsGrammar, "numbers": NumbersGrammar, SPOT: NumbersGrammar}


def list_built_in_grammars(language: Language) -> list[str]:
    """Return the names of a language's built-in grammars and fields."""
    return [*language.rules.public, SPOT, TAUGHT, *(FIELDS if language.fields else ())]


def build_grammar(
    name: str | tuple[str, ...], language: Language, get_taught_words: Callable[[], Mapping[str, str]] = dict
) -> Grammar:
    """Build a grammar.

    Args:
        name: A built-in grammar or field; the path of a JSGF file, ARPA model or list of values; or a tuple of phrases.
        language: The language whose rules and spelling apply.
        get_taught_words: Returns the digits of each taught word. It is called only for the grammar `taught`.

    Raises:
        LexiconError: `name` is neither built in nor a file, or the file is invalid.
    """
    if isinstance(name, tuple):
        return PhraseListGrammar.from_phrases(name, language)
    key, path = name.lower(), Path(name)
    if key == TAUGHT:
        return TaughtGrammar.from_words(language, get_taught_words())
    if key in (*language.rules.public, SPOT):
        return _NUMBER_GRAMMARS.get(key, SingleNumberGrammar)(key, language, AnswerConstraints())
    if key in FIELDS and language.fields and key in language.fields.rules.public:
        return _build_field_grammar(key, language)
    if not path.exists():
        choices = ", ".join(list_built_in_grammars(language))
        raise LexiconError(f"there is no grammar {name!r}; choose {choices} or a file")
    text = read_text(path, MAX_BYTES, read_declared_encoding(path))
    if is_arpa(text):
        fst = parse_arpa(text, str(path), language.tokenize)
        return NGramGrammar(name, language, AnswerConstraints(), fst, files=(path,))
    if not re.search(r"<[^<>\s]+>\s*=|#JSGF", text):
        constraints = AnswerConstraints(values=parse_value_list(text, str(path)))
        return NumbersGrammar("numbers", language, constraints, files=(path,))
    rules = parse_jsgf(text, name, built_in=language.rules, tokenize=language.tokenize)
    if not rules.public:
        raise LexiconError(f"{path}: no rule is public")
    return TaggedGrammar.from_rules(rules, rules.public, language, load_imports(rules, language.tokenize))


@lru_cache(32)
def _build_field_grammar(name: str, language: Language) -> Grammar:
    """Build a field's grammar once, so that the states of its automaton are reused."""
    return TaggedGrammar.from_rules(RuleSet(name, language.rules), [name], language)
