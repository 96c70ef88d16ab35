"""Estimation of diagonal Gaussian mixtures, and of the LDA+MLLT feature transform."""

from collections.abc import Sequence

import numpy as np

from decoder.acoustic.gmm import Mixture, expand_quadratic
from decoder.features.logmel import Frames
from decoder.runtime.arrays import FloatArray

_EM_STEPS = 4
_PRIOR_FRAMES = 5.0
"""The pseudo-count with which each component's variance is shrunk toward the prior variance."""


def fit_mixture(frames: Frames, size: int, prior_variance: FloatArray, rng: np.random.Generator) -> Mixture:
    """Fit up to `size` Gaussians to `frames` (frames, dimensions) by EM, repeatedly splitting the heaviest."""
    terms = expand_quadratic(frames)
    mixture = _maximize(terms.sum(axis=0, keepdims=True), prior_variance)
    for _ in range(int(np.ceil(np.log2(size)))):
        mixture = _split_components(mixture, min(size, 2 * len(mixture.means)), rng)
        for _ in range(_EM_STEPS):
            densities = mixture.compute_coefficients() @ terms.T
            responsibilities = np.exp(np.maximum(densities - densities.max(axis=0), -30))
            responsibilities /= responsibilities.sum(axis=0)
            mixture = _maximize(responsibilities @ terms, prior_variance)
    return mixture


def _maximize(moments: FloatArray, prior_variance: FloatArray) -> Mixture:
    """Run the M step. `moments` holds each component's sums of `expand_quadratic(x)`."""
    moments = moments[moments[:, -1] > 0.5].astype(np.float64)
    counts = moments[:, -1:]
    sums, squares = np.split(moments[:, :-1], 2, axis=1)
    means = sums / counts
    variances = (squares - sums * means + _PRIOR_FRAMES * prior_variance) / (counts + _PRIOR_FRAMES)
    return Mixture(np.log(counts[:, 0] / counts.sum()), means, np.maximum(variances, 0.05 * prior_variance))


def _split_components(mixture: Mixture, size: int, rng: np.random.Generator) -> Mixture:
    heaviest = np.argsort(-mixture.log_weights)[: size - len(mixture.means)]
    log_weights, means, variances = (np.concatenate([array, array[heaviest]]) for array in mixture)
    offsets = 0.2 * np.sqrt(variances[heaviest]) * rng.standard_normal(variances[heaviest].shape)
    for indices, sign in ((heaviest, 1), (len(mixture.means) + np.arange(len(heaviest)), -1)):
        means[indices] += sign * offsets
        log_weights[indices] -= np.log(2)
    return Mixture(log_weights, means, variances)


def estimate_lda_mllt(classes: Sequence[Frames], dimensions: int) -> Frames:
    """Estimate an LDA projection followed by MLLT, which makes the class covariances nearly diagonal.

    Args:
        classes: The features (frames, input dimensions) of each class.
        dimensions: The number of output dimensions.

    Returns:
        The projection matrix (input dimensions, `dimensions`).
    """
    classes = [frames for frames in classes if len(frames) > 1]
    counts = np.array([len(frames) for frames in classes], float)
    priors = counts / counts.sum()
    covariances = np.array([np.cov(frames.T, bias=True) for frames in classes])
    within = np.tensordot(priors, covariances, 1)
    within += 1e-4 * np.trace(within) / len(within) * np.eye(len(within))
    between = np.cov(np.array([frames.mean(axis=0) for frames in classes]).T, aweights=priors, bias=True)
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    directions = np.linalg.eigh(whitening.T @ between @ whitening).eigenvectors[:, ::-1]
    lda = whitening @ directions[:, :dimensions]

    # A class with few frames has a singular covariance, so each is shrunk toward the pooled one.
    weights = (counts / (counts + dimensions))[:, None, None]
    covariances = weights * (lda.T @ covariances @ lda) + (1 - weights) * np.eye(dimensions)
    rotation = np.eye(dimensions)
    for _ in range(10):
        for index in range(dimensions):
            variances = covariances @ rotation[index] @ rotation[index]
            cofactor = np.linalg.inv(rotation)[:, index]
            solution = np.linalg.solve(np.tensordot(priors / variances, covariances, 1), cofactor)
            rotation[index] = solution / np.sqrt(solution @ cofactor)
    return np.asarray(lda @ rotation.T, np.float32)
