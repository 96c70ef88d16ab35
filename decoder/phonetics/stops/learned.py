"""Stop classifiers that are trained with scikit-learn and stored as plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoder.phonetics.stops.tokens import Stop
from decoder.phonetics.symbols import STOPS
from decoder.runtime.arrays import FloatArray, IntArray

_HIDDEN_UNITS = 128
_UNSEEN_CLASS_LOGIT = -30.0


def build_auditory_inputs(stops: Sequence[Stop]) -> list[tuple[FloatArray, float]]:
    """Return the auditory features as (block, scale) pairs. A smaller scale regularizes a block more strongly."""
    return [(np.array([[*stop.measures, *stop.context_features, *stop.spectra] for stop in stops]), 1.0)]


def build_joined_inputs(stops: Sequence[Stop]) -> list[tuple[FloatArray, float]]:
    """Return the measures, the network's posteriors and its embeddings as (block, scale) pairs."""
    posteriors = np.array([stop.posteriors for stop in stops])
    return [
        (np.array([[*stop.measures, *stop.context_features] for stop in stops]), 1.0),
        (np.hstack([posteriors, np.exp(posteriors)]), 3.0),
        (np.array([stop.embeddings for stop in stops]), 0.2),
    ]


@dataclass(frozen=True, eq=False)
class LearnedClassifier:
    """Linear layers with ReLUs between them. The last row of each matrix is its bias."""

    layers: tuple[FloatArray, ...]

    @classmethod
    def fit(cls, inputs: list[tuple[FloatArray, float]], labels: IntArray, *, hidden: bool) -> LearnedClassifier:
        """Fit a perceptron with one hidden layer if `hidden`, and otherwise a logistic regression.

        Args:
            inputs: Feature blocks (stops, features), each with the scale that follows its standardization.
            labels: Each stop's index into `STOPS`.
            hidden: Whether to use a hidden layer.
        """
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier

        features = np.hstack([block for block, _ in inputs], dtype=np.float32)
        mean = features.mean(axis=0)
        scale = np.concatenate([weight / (block.std(axis=0) + 1e-3) for block, weight in inputs], dtype=np.float32)
        epochs = int(np.clip(300_000 // len(labels), 15, 100))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if hidden:
                estimator = MLPClassifier((_HIDDEN_UNITS,), alpha=0.3, max_iter=epochs, random_state=0)
                estimator.fit((features - mean) * scale, labels)
                layers = [np.vstack(pair) for pair in zip(estimator.coefs_, estimator.intercepts_, strict=True)]
            else:
                estimator = LogisticRegression(alpha=1 / 0.03, max_iter=300).fit((features - mean) * scale, labels)
                layers = [np.vstack([estimator.coef_.T, estimator.intercept_])]
        layers[0][:-1] *= scale[:, None]
        layers[0][-1] -= mean @ layers[0][:-1]
        # Classes absent from training are never predicted. With two classes, scikit-learn scores only the second.
        output = np.zeros((len(layers[-1]), len(STOPS)))
        output[-1] = np.where(np.isin(np.arange(len(STOPS)), estimator.classes_), 0.0, _UNSEEN_CLASS_LOGIT)
        output[:, estimator.classes_[-layers[-1].shape[1] :]] = layers[-1]
        return cls(tuple(layer.astype(np.float32) for layer in (*layers[:-1], output)))

    def compute_log_posteriors(self, inputs: list[tuple[FloatArray, float]]) -> FloatArray:
        """Return log posteriors of shape (stops, len(STOPS))."""
        values = np.hstack([block for block, _ in inputs])
        for depth, layer in enumerate(self.layers):
            values = (np.maximum(values, 0) if depth else values) @ layer[:-1] + layer[-1]
        return values - np.logaddexp.reduce(values, axis=1, keepdims=True)
