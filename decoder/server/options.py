"""The options that a client may set in a query, a form or a WebSocket `config` message."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from decoder.recognition.recognizer import Recognizer
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from lexicon import Lexicon
from lexicon.database.public_view import PublicView
from lexicon.grammar.loader import list_built_in_grammars
from lexicon.grammar.value_list import parse_value_list

CONSTRAINT_OPTIONS = ("length", "range", "values", "luhn", "pattern")
GRAMMAR_OPTIONS = ("grammar", *CONSTRAINT_OPTIONS)
_NO_CONSTRAINTS = dict.fromkeys(CONSTRAINT_OPTIONS) | {"luhn": False}


def parse_flag(value: object) -> bool:
    """Parse a boolean option. An empty value is true, as in `?digits`."""
    if (text := str(value).lower()) not in ("", "1", "true", "yes", "0", "false", "no"):
        raise DecoderError(f"expected true or false, got {text[:20]!r}")
    return text not in ("0", "false", "no")


def parse_number(value: object, name: str) -> float:
    """Parse the option `name` as a number in [0, 1e6), or raise `DecoderError`."""
    try:
        if 0 <= (number := float(str(value))) < 1e6:
            return number
    except ValueError:
        pass
    raise DecoderError(f"{name} must be a number from 0 to below 1e6, got {str(value)[:20]!r}")


def _parse_text(value: object) -> str | None:
    """Return None for an empty value, which clears the server's default."""
    return None if value is None else str(value).strip() or None


def _parse_values(value: object) -> frozenset[str] | None:
    """Parse the allowed values. An empty list is still a constraint, which `AnswerConstraints` rejects."""
    text = _parse_text("\n".join(map(str, value)) if isinstance(value, list) else value)
    if not text:
        return frozenset() if isinstance(value, list) else None
    return parse_value_list(text.replace(",", "\n"), "values")


OPTION_PARSERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(["grammar", "length", "range", "pattern", "locale", "speaker", "group"], _parse_text),
    "values": _parse_values,
    **dict.fromkeys(["luhn", "reject"], parse_flag),
    "rule": str,
    "threshold": lambda value: parse_number(value, "threshold"),
}
"""The parser of each `Recognizer` option that a client may set."""


def check_option_names(names: Iterable[str], *allowed: str) -> None:
    """Raise `DecoderError` if one of `names` is not among `allowed`."""
    if unknown := set(names).difference(allowed):
        raise DecoderError(f"there is no option {min(unknown)[:50]!r}; choose from {', '.join(allowed)}")


class RecognizerFactory:
    """A builder of recognisers from clients' options. A client may select a grammar by name, but never by path.

    Attributes:
        default: The recogniser with the server's own options.
        built_in: The names of the built-in grammars.
        offered: The paths of the grammar files that the server offers, by lower-case file stem.
    """

    def __init__(self, default: Recognizer, files: Iterable[Path] = ()) -> None:
        self.default = default
        self.built_in = list_built_in_grammars(default.snapshot.model.language)
        self.offered: dict[str, str] = {}
        self._store = default.snapshot.store
        self._model_directory = f"{default.snapshot.model.directory}{os.sep}"
        for file in files:
            if (name := file.stem.lower()) in self.built_in or name in self.offered:
                raise DecoderError(f"{file}: the grammar name {name!r} is already in use; rename the file")
            self.offered[name] = os.fspath(file.absolute())
            self.build_recognizer({"grammar": name})

    @property
    def resource_names(self) -> set[str]:
        """The locations of the database, the model and the grammar files, as error messages spell them."""
        files = {*self.offered.values(), str(self.default.grammar or defaults.GRAMMAR)}
        names = {str(Path(file)) for file in files if file.lower() not in self.built_in}
        return {*names, self._model_directory, *([f"{self._store.name}:"] if self._store else [])}

    def without_speaker_data(self) -> RecognizerFactory:
        """Return a factory whose lexicon has no speaker data; `self` if this one has none."""
        snapshot, public = self.default.snapshot, copy.copy(self)
        if snapshot.store:
            public.default = self.default.with_options(lexicon=PublicView(snapshot.store, snapshot.model.lexicon))
        elif (lexicon := snapshot.lexicon).speakers - {None}:
            counts = tuple(count for count in lexicon.counts if count.speaker is None)
            pauses = tuple(pauses for pauses in lexicon.pauses if pauses.speaker is None)
            public.default = self.default.with_options(lexicon=Lexicon(lexicon.variants, counts, pauses))
        else:
            return self
        return public

    def build_recognizer(self, requested: Mapping[str, object], phrases: Iterable[str] = ()) -> Recognizer:
        """Return the default recogniser with the `requested` options, and with `phrases`, if any, as its grammar.

        The server's answer constraints are dropped if the client selects a grammar with another type of answer.

        Raises:
            DecoderError: The grammar is unknown, or an option's value is malformed.
        """
        options: dict[str, Any] = {
            key: parse(requested[key]) for key, parse in OPTION_PARSERS.items() if key in requested
        }
        if name := options.pop("grammar", None):
            if name.lower() not in (names := [*self.built_in, *self.offered]):
                raise DecoderError(f"there is no grammar {name[:50]!r}; choose from {', '.join(names)}")
            options["grammar"] = self.offered.get(name.lower(), name.lower())
        if phrases := tuple(phrases):
            options["grammar"] = phrases
        default_type = self._get_answer_type(self.default.grammar or "numbers")
        if "grammar" in options and self._get_answer_type(options["grammar"]) != default_type:
            options = _NO_CONSTRAINTS | options
        if options.get("speaker"):  # An unknown speaker is not an error: it may be a first call.
            options["speaker"] = self.default.snapshot.resolve_speaker(options["speaker"], None)[0]
        return self.default.with_options(**options) if options else self.default

    def _get_answer_type(self, grammar: object) -> object:
        """Return None for the plain number grammars, which share constraints, and otherwise `grammar` itself."""
        number_rules = self.default.snapshot.model.language.rules.public
        return None if grammar in number_rules or grammar == "spot" else grammar
