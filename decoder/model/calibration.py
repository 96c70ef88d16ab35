"""Confidence calibration: from an answer's lattice posterior and acoustic costs to its probability of being correct."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_POSTERIOR_EPSILON = 1e-3
"""The probability allowed for competing hypotheses that the lattice beam has pruned."""
_RELEASED_WEIGHT_COUNT = 4
"""Models of format 2 and their lattice files have no weights for the context."""


class ConfidenceFeatures(NamedTuple):
    """The inputs of `Calibration`, for some words of a path.

    Attributes:
        log_odds: The log odds of the words' posterior.
        root_max_cost: The square root of the largest normalized acoustic cost of a word.
        root_mean_cost: The square root of the mean of those costs.
        log_word_count: The log of the number of words.
        has_context: 1 if the path has words outside the grammar, else 0.
        inverse_context_length: 1 over the number of those words, or 0. A single one is often a misrecognised digit.
    """

    log_odds: float
    root_max_cost: float
    root_mean_cost: float
    log_word_count: float
    has_context: float
    inverse_context_length: float

    @classmethod
    def from_posterior(cls, posterior: float, costs: Sequence[float], context_word_count: int) -> ConfidenceFeatures:
        """Compute the features from the words' `posterior` and their normalized acoustic `costs`."""
        odds = (posterior + 1e-9) / (max(1 - posterior, 0.0) + _POSTERIOR_EPSILON)
        root_costs = math.sqrt(max(costs)), math.sqrt(sum(costs) / len(costs))
        context = (1.0, 1 / context_word_count) if context_word_count else (0.0, 0.0)
        return cls(math.log(odds), *root_costs, math.log(len(costs)), *context)


@dataclass(frozen=True)
class Calibration:
    """A logistic regression on `ConfidenceFeatures`. The default leaves the posterior unchanged."""

    weights: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    intercept: float = 0.0

    def __post_init__(self) -> None:
        if len(self.weights) == _RELEASED_WEIGHT_COUNT:
            object.__setattr__(self, "weights", (*self.weights, 0.0, 0.0))
        if len(self.weights) != len(ConfidenceFeatures._fields):
            raise ValueError(f"a calibration has the wrong number of weights, {len(self.weights)}")

    def compute_probability(self, features: ConfidenceFeatures) -> float:
        """Return the probability that the words are correct."""
        log_odds = sum(weight * value for weight, value in zip(self.weights, features, strict=True)) + self.intercept
        return 0.5 + 0.5 * math.tanh(log_odds / 2)
