"""Convex optimization of scorer weights and mergers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array, vstack
from scipy.special import log_softmax

from decoder.features.logmel import Frames
from decoder.runtime.arrays import FloatArray, IntArray

_MIN_FACTOR = 0.02
_FACTOR_PRECISION = 4e-4
"""The per-frame precision of a prior that pulls each factor toward its scorer's mean, for phones without data."""
_MAX_FACTOR_ITERATIONS = 50


class CandidateSet(NamedTuple):
    """Candidates of a log-linear model, whose posteriors are `softmax(features @ coefficients + offsets)`."""

    features: FloatArray
    offsets: FloatArray
    correct_index: int


def fit_log_linear(
    candidate_sets: Iterable[CandidateSet], prior: FloatArray, precision: FloatArray, outlier_odds: float = 0.0
) -> FloatArray:
    """Return the MAP coefficients, under a Gaussian prior with mean `prior` and diagonal `precision`.

    `outlier_odds` is added to each correct candidate's posterior, which bounds the influence of a mislabelled set.
    """
    # Sparse, because with weights for each phone nearly all features are 0.
    relative = [(csr_array(values - values[index]), shifts - shifts[index]) for values, shifts, index in candidate_sets]
    features, offsets = vstack([values for values, _ in relative]), np.concatenate([shifts for _, shifts in relative])
    sizes = np.array([len(shifts) for _, shifts in relative])
    starts = np.cumsum(sizes) - sizes

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        scores, prior_gradient = features @ coefficients + offsets, precision * (coefficients - prior)
        totals = np.logaddexp.reduceat(scores, starts)
        log_likelihoods = np.logaddexp(-totals, np.log(outlier_odds) if outlier_odds else -np.inf)
        posteriors = np.exp(scores - np.repeat(2 * totals + log_likelihoods, sizes))  # Times each set's influence.
        loss = 0.5 * prior_gradient @ (coefficients - prior) - log_likelihoods.sum()
        return loss, posteriors @ features + prior_gradient

    return np.asarray(minimize(compute_loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-12}).x)


def fit_phone_factors(scores: Frames, states: IntArray, phone_of_state: IntArray) -> FloatArray:
    """Return the factors (scorers, phones) on the scores that minimize the cross-entropy of the aligned states.

    Args:
        scores: Log scores (scorers, frames, states).
        states: The aligned state of each frame.
        phone_of_state: The phone index of each state.
    """
    log_priors = np.log(np.bincount(states, minlength=len(phone_of_state)) + 0.5, dtype=np.float32)
    initial = np.full((len(scores), phone_of_state.max() + 1), 3 / len(scores))
    aligned = np.arange(len(states)), states

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        factors = parameters.reshape(initial.shape)
        logits = np.einsum("kfs,ks->fs", scores, factors[:, phone_of_state].astype(np.float32)) + log_priors
        log_posteriors = log_softmax(logits, axis=1)
        errors = np.exp(log_posteriors)
        errors[aligned] -= 1
        by_phone = [np.bincount(phone_of_state, gradient) for gradient in np.einsum("kfs,fs->ks", scores, errors)]
        deviations = factors - factors.mean(axis=1, keepdims=True)
        loss = 0.5 * _FACTOR_PRECISION * (deviations**2).sum() - log_posteriors[aligned].mean(dtype=float)
        return loss, (np.divide(by_phone, len(states)) + _FACTOR_PRECISION * deviations).ravel()

    bounds, options = Bounds(_MIN_FACTOR, np.inf), {"maxiter": _MAX_FACTOR_ITERATIONS}
    result = minimize(compute_loss_and_gradient, initial.ravel(), jac=True, bounds=bounds, options=options)
    return np.asarray(result.x).reshape(initial.shape)
