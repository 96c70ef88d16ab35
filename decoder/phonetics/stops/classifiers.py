"""Rule-based and learned stop classifiers, fitted on one training set, and their .npz file format."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from corpora.atomic_write import open_atomic
from decoder.model.model import get_default_model
from decoder.phonetics.stops.learned import LearnedClassifier, build_auditory_inputs, build_joined_inputs
from decoder.phonetics.stops.measures import FORMAT_1_MEASURE_COUNT, Measures, stack_measures
from decoder.phonetics.stops.regions import Regions
from decoder.phonetics.stops.rules import RuleClassifier
from decoder.phonetics.stops.tokens import Stop
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.errors import DecoderError, wrap_read_errors

FORMAT_VERSION = 2
SHIPPED_PATH = Path(__file__).with_name("english.npz")
MIN_STOP_COUNT = 12
_LAYER_KEYS = (("hidden", "output"), ("joined",))
"""The file's keys for the layers of `learned` and of `joined`."""


@dataclass(frozen=True, eq=False)
class StopClassifiers:
    """The stop classifiers that were fitted on one training set."""

    rules: RuleClassifier
    learned: LearnedClassifier
    """A multilayer perceptron on auditory features only."""
    joined: LearnedClassifier
    """A classifier of the measures and the network's outputs. It is linear, which generalizes better across corpora."""
    network: str
    """The name of the shipped neural scorer whose outputs `joined` reads."""

    @classmethod
    def fit(cls, stops: Sequence[Stop]) -> StopClassifiers:
        """Fit all classifiers to labeled stops that were analyzed with a network.

        Raises:
            DecoderError: There are fewer than `MIN_STOP_COUNT` stops, or they all have the same label.
        """
        labels = np.array([stop.label for stop in stops])
        if len(stops) < MIN_STOP_COUNT or len(set(labels)) < 2:
            raise DecoderError(f"fitting takes {MIN_STOP_COUNT} stops or more, of 2 or more classes; got {len(stops)}")
        assert stops[0].network
        return cls(
            RuleClassifier.fit(stack_measures([stop.measures for stop in stops]), labels),
            LearnedClassifier.fit(build_auditory_inputs(stops), labels, hidden=True),
            LearnedClassifier.fit(build_joined_inputs(stops), labels, hidden=False),
            stops[0].network,
        )

    def classify(self, stops: Sequence[Stop]) -> dict[str, IntArray]:
        """Return each classifier's predictions for one or more stops, as indices into `STOPS`."""
        if stops[0].network != self.network:
            raise DecoderError(f"these classifiers require stops analyzed with network={self.network!r}")
        return {
            "rules": self.rules.classify(stack_measures([stop.measures for stop in stops])),
            "learned": self.learned.compute_log_posteriors(build_auditory_inputs(stops)).argmax(axis=1),
            "network": np.array([stop.posteriors.argmax() for stop in stops]),
            "joined": self.joined.compute_log_posteriors(build_joined_inputs(stops)).argmax(axis=1),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the classifiers to an .npz file atomically."""
        arrays = asdict(self.rules.regions)
        for keys, learned in zip(_LAYER_KEYS, (self.learned, self.joined), strict=True):
            arrays |= zip(keys, learned.layers, strict=True)
        arrays |= {"threshold_names": [*self.rules.thresholds], "thresholds": [*self.rules.thresholds.values()]}
        with open_atomic(Path(path)) as file:
            fingerprint = get_default_model().get_fingerprint(self.network)
            np.savez_compressed(file, format=FORMAT_VERSION, network=fingerprint, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> StopClassifiers:
        """Read a file that `save` wrote or, if `path` is None, the shipped English classifiers.

        Raises:
            DecoderError: The file is unreadable, has a newer format, or was fitted with a different network.
        """
        if path is None:
            return _load_shipped()
        with wrap_read_errors(Path(path)), np.load(path) as stored:
            model, version, fingerprint = get_default_model(), int(stored["format"]), str(stored["network"])
            network = fingerprint.rpartition("-")[0]
            if version > FORMAT_VERSION:
                raise DecoderError(f"{path}: it was fitted by a newer soundscheme")
            if network not in model.scorer_kinds or fingerprint != model.get_fingerprint(network):
                raise DecoderError(f"{path}: it was fitted by a soundscheme with another network; fit it again")
            thresholds = dict(zip(stored["threshold_names"].tolist(), stored["thresholds"].tolist(), strict=True))
            rules = RuleClassifier(Regions(stored["log_priors"], stored["means"], stored["covariances"]), thresholds)
            learned, joined = (
                LearnedClassifier((_migrate_layer(stored[first_key], version), *(stored[key] for key in other_keys)))
                for first_key, *other_keys in _LAYER_KEYS
            )
            return cls(rules, learned, joined, network)


def _migrate_layer(first_layer: FloatArray, version: int) -> FloatArray:
    """Insert zero weights for the measures that format 1 lacks."""
    insert_indices = [FORMAT_1_MEASURE_COUNT] * (len(Measures._fields) - FORMAT_1_MEASURE_COUNT)
    return np.insert(first_layer, insert_indices, 0.0, axis=0) if version == 1 else first_layer


@cache
def _load_shipped() -> StopClassifiers:
    return StopClassifiers.load(SHIPPED_PATH)
