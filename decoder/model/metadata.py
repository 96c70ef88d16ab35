"""The schemas of a model's JSON files, and the migration of earlier formats of `model.json`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, model_validator

from decoder.features.logmel import FEATURE_SETTINGS
from decoder.graph.background import ContextWeights
from decoder.model.combination import ScorerCombination, parse_scorer_names
from decoder.runtime.errors import DecoderError, wrap_read_errors
from lexicon import Lexicon

FORMAT_VERSION = 3
METADATA_FILE = "model.json"

type ScorerKind = Literal["gmm", "neural"]
type _ScorerName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]
type _Count = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelMetadata(BaseModel):
    """The content of `model.json`. `Model` documents the fields that it shares with this class."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: int = FORMAT_VERSION
    language: str | None
    """A built-in language's code, or None for a language in the model's directory."""
    features: dict[str, Any] = FEATURE_SETTINGS
    phones: tuple[str, ...]
    scorers: dict[_ScorerName, ScorerKind]
    default: str
    streaming: str | None
    alignment: str
    combinations: dict[str, ScorerCombination]
    context_weights: ContextWeights = ContextWeights()
    released_networks: dict[str, str | None] = {}

    @model_validator(mode="after")
    def _check_scorer_names(self) -> Self:
        references = [self.default, self.streaming or self.default, self.alignment]
        references += [name for combination in self.combinations.values() for name in combination.shares]
        if unknown := set(parse_scorer_names(",".join(references))) - self.scorers.keys():
            raise ValueError(f"the scorer {min(unknown)!r} is not in `scorers`")
        return self


class _StoredVariant(TypedDict):
    word: str
    phones: str
    source: str
    prior: _Count
    count: _Count
    groups: NotRequired[dict[str, _Count]]


class _StoredLexicon(TypedDict):
    variants: list[_StoredVariant]
    paused: _Count
    gaps: _Count


def read_metadata(directory: Path) -> ModelMetadata:
    """Read and validate a model's `model.json`, migrating an earlier format in memory.

    Raises:
        DecoderError: If the file is invalid, or needs another version of this package.
    """
    with wrap_read_errors(directory / METADATA_FILE):
        content = json.loads((directory / METADATA_FILE).read_bytes())
        for version, migrate in enumerate((_migrate_format_1, _migrate_format_2), 1):
            if content["format"] == version:
                content = migrate(content) | {"format": version + 1}
        if content["format"] != FORMAT_VERSION:
            raise DecoderError(f"{directory}: model format {content['format']} needs a newer soundscheme")
        if content["features"] != FEATURE_SETTINGS:
            raise DecoderError(f"{directory}: the model needs features that this soundscheme does not compute")
        return ModelMetadata.model_validate(content)


def read_lexicon_json(path: Path) -> Lexicon:
    """Read and validate a model's `lexicon.json`. Raises `DecoderError` if it is invalid."""
    with wrap_read_errors(path):
        return Lexicon.from_json(dict(TypeAdapter(_StoredLexicon).validate_json(path.read_bytes())))


def _migrate_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Drop the calibrations, which were fitted for a search without out-of-grammar speech."""
    combinations = {
        key: {field: system[field] for field in ("shares", "word_penalty", "merger")}
        for key, system in content["systems"].items()
    }
    retained_keys = ("language", "features", "phones", "scorers", "default")
    return {key: content[key] for key in retained_keys} | {"combinations": combinations}


def _migrate_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """State the roles that format 2 implied by the scorers' names."""
    scorers = content["scorers"]
    return content | {
        "streaming": next((name for name in ("medium", "small") if name in scorers), None),
        "alignment": next((name for name in ("base", "large") if name in scorers), content["default"]),
        "released_networks": {name: None for name in scorers if scorers[name] == "neural"},
    }
