"""Scorer specifications: which scorers to train, for how long, and from which initial weights."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from decoder.acoustic.neural import NeuralScorer
from decoder.model.model import Model
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.training.trap_forms import TRAP_CONFIGS


class Parents(NamedTuple):
    """The names of the model's scorers that a network is initialized from and distilled from; empty for none."""

    initializer: str = ""
    teacher: str = ""

    @property
    def names(self) -> list[str]:
        """The distinct parent names, sorted."""
        return sorted(set(self) - {""})


_SHIPPED_NETWORKS = ("small", "large", "medium", "base", "conversation")
SCORER_NAMES = ("gmm", *_SHIPPED_NETWORKS, "conversation-fast", *TRAP_CONFIGS)
"""In the order of training: a network comes after its parents."""
_PARENTS = {
    "medium": Parents("large", "large"),
    "conversation": Parents("base"),
    "conversation-fast": Parents("large", "conversation"),
}
_INITIAL_WEIGHTS = {
    "base": "the encoder of openai/whisper-base",
    "large": "the encoder of openai/whisper-tiny.en",
    "medium": "`large`, which teaches it",
    "conversation": "`base`",
    "conversation-fast": "`large`, with `conversation` as its teacher",
}
_NEW_PREFIX = "new-"
_MIN_HOURS = 1.5
_MAX_HOURS = 6.0


@dataclass(frozen=True)
class ScorerSpec:
    """A scorer to train. With `from_shipped`, it is initialized from the shipped network of the same name."""

    name: str
    hours: float = 0.0
    """The total duration of the training examples; 0 until `with_default_hours` sets it."""
    from_shipped: bool = False

    def with_default_hours(self, speech_hours: float) -> ScorerSpec:
        """Fill in unset `hours`: more for a larger corpus, and four times as many without shipped weights."""
        default_hours = min(_MIN_HOURS + speech_hours, _MAX_HOURS) * (1 if self.from_shipped else 4)
        return replace(self, hours=self.hours or round(default_hours, 1))

    @property
    def is_network(self) -> bool:
        """Whether the scorer is a neural network."""
        return self.name != "gmm"

    @property
    def parents(self) -> Parents:
        """The scorers that it is initialized from and distilled from."""
        return Parents() if self.from_shipped else _PARENTS.get(self.name, Parents())

    def load_initial_scorer(self) -> NeuralScorer | None:
        """Return the shipped network to initialize from, or None."""
        scorer = Model.load(defaults.MODEL).scorer(self.name) if self.from_shipped else None
        return scorer if isinstance(scorer, NeuralScorer) else None

    def __str__(self) -> str:
        if not self.is_network:
            return "`gmm`: refitted to the model's states, on the alignments of its alignment scorer."
        new = _INITIAL_WEIGHTS.get(self.name, "random weights")
        start = "the shipped English network" if self.from_shipped else new
        return f"`{self.name}`: {self.hours:g} hours of examples, starting from {start}."


def can_train_networks() -> bool:
    """Return whether torch and onnx are installed."""
    return all(map(importlib.util.find_spec, ("torch", "onnx")))


def parse_scorer_specs(scorers: Sequence[str]) -> list[ScorerSpec]:
    """Parse `NAME` or `NAME=HOURS` strings, and return the specifications in training order.

    With the prefix `new-`, a network is not initialized from the shipped one.

    Raises:
        DecoderError: A name is unknown, the hours are not positive, or a network needs the missing extra `train`.
    """
    specs = {}
    for full_name, _, hours in (scorer.strip().lower().partition("=") for scorer in scorers):
        name = full_name.removeprefix(_NEW_PREFIX)
        if name not in SCORER_NAMES:
            raise DecoderError(f"there is no scorer {name!r} to train; choose from {', '.join(SCORER_NAMES)}")
        if hours and not (hours.replace(".", "", 1).isdecimal() and float(hours) > 0):
            raise DecoderError(f"{name}={hours}: the hours of examples must be a positive number")
        specs[name] = ScorerSpec(name, float(hours or 0), from_shipped=full_name in _SHIPPED_NETWORKS)
    if any(spec.is_network for spec in specs.values()) and not can_train_networks():
        raise DecoderError("training a neural scorer needs the extra `train`: in the checkout, pip install '.[train]'")
    return [specs[name] for name in SCORER_NAMES if name in specs]
