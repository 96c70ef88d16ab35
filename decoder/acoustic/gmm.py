"""Gaussian mixtures with diagonal covariances, one for each tied state."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decoder.acoustic.scorer import EmbeddingScorer
from decoder.features.front_ends import get_front_end
from decoder.features.logmel import Frames
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

ACOUSTIC_SCALE = 0.1
"""The factor on log likelihoods, which compensates for the correlation between frames."""
_BLOCK_FRAMES = 256
"""Frames scored at a time, which keeps the components' scores in the CPU cache."""


class Mixture(NamedTuple):
    """Gaussian components: `log_weights` is (components,); `means` and `variances` are (components, dimensions)."""

    log_weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def compute_coefficients(self) -> Frames:
        """Return C (components, 2 * dimensions + 1) such that `expand_quadratic(x) @ C.T` is log(weight * density)."""
        precision = 1 / self.variances
        constant = self.log_weights - 0.5 * (self.means**2 * precision + np.log(2 * np.pi * self.variances)).sum(axis=1)
        return np.hstack([self.means * precision, -0.5 * precision, constant[:, None]], dtype=np.float32)


def expand_quadratic(features: FloatArray) -> Frames:
    """Return [x, x^2, 1] for each frame x, as (frames, 2 * dimensions + 1)."""
    return np.hstack([features, features**2, np.ones((len(features), 1))], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class GmmScorer(EmbeddingScorer):
    """The acoustic model of a GMM-HMM.

    Attributes:
        projection: (features, dimensions) map from the front end's output to the space of the Gaussians.
        components: The components of all states, concatenated in state order.
        component_counts: The number of components of each state.
        front_end_name: The name for `get_front_end`.
    """

    projection: Frames
    components: Mixture
    component_counts: IntArray
    front_end_name: str = "mfcc"

    @classmethod
    def load(cls, path: Path) -> GmmScorer:
        """Read an .npz file. Raises `ValueError` if its arrays are inconsistent."""
        with np.load(path) as arrays:
            components = Mixture(*(arrays[name].astype(np.float32) for name in Mixture._fields))
            counts = arrays["sizes"].astype(np.int16, casting="same_kind").astype(int)
            if counts.ndim != 1 or counts.min() < 1 or counts.sum() != len(components.means):
                raise ValueError(f"`sizes` must be positive and sum to the component count, {len(components.means)}")
            return cls(arrays["projection"], components, counts, str(arrays["features"]))

    def save(self, path: Path) -> None:
        """Write an .npz file, with the components in float16."""
        components = {name: array.astype(np.float16) for name, array in self.components._asdict().items()}
        exact = {"projection": self.projection, "sizes": self.component_counts}
        np.savez_compressed(path, allow_pickle=False, **exact, features=self.front_end_name, **components)

    def embed(self, mel: Frames) -> Frames:
        """Return the front end's features after `projection`."""
        return get_front_end(self.front_end_name).compute(mel) @ self.projection

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Return the scaled log likelihood of each state's best component."""
        coefficients, counts = self._coefficients, self.component_counts
        if states is not None:
            counts = counts[states]
            offsets = np.cumsum(self.component_counts)[states] - np.cumsum(counts)
            coefficients = coefficients[np.repeat(offsets, counts) + np.arange(counts.sum())]
        features = expand_quadratic(embedding)
        scores = np.empty((len(features), len(counts)), np.float32)
        for start in range(0, len(features), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            _select_best_components(features[block] @ coefficients.T, counts, scores[block])
        return scores

    @cached_property
    def score_gradients(self) -> Frames:
        """(dimensions, states) change in each state's score per unit shift of the embedding."""
        log_weights, means, variances = self.components
        offsets = np.cumsum(self.component_counts) - self.component_counts
        return np.asarray(np.add.reduceat(np.exp(log_weights)[:, None] * means / variances, offsets).T, np.float32)

    @cached_property
    def _coefficients(self) -> Frames:
        return self.components.compute_coefficients()


@jit_compile
def _select_best_components(log_densities: Frames, component_counts: IntArray, out: Frames) -> None:
    """Approximate each mixture by its best component: in 40 dimensions the others are negligible."""
    for frame in range(len(log_densities)):
        frame_densities = log_densities[frame]
        offset = 0
        for state in range(len(component_counts)):
            best = frame_densities[offset]
            for component in range(offset + 1, offset + component_counts[state]):
                best = max(best, frame_densities[component])
            out[frame, state] = ACOUSTIC_SCALE * best
            offset += component_counts[state]
