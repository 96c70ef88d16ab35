"""All-pole models of spectra and of temporal trajectories, after Černocký et al. All model orders are inferred.

The front ends take log-mel features, (frames, bins), and return (frames, features).
"""

from functools import cache

import numpy as np

from decoder.features.cepstra import (
    BAND_FREQUENCIES,
    CEPSTRUM_COUNT,
    CONTEXT_FRAMES,
    build_triangular_filters,
    compute_telephone_power,
    hertz_to_bark,
    splice_frames,
)
from decoder.features.logmel import Frames
from decoder.runtime.arrays import FloatArray
from decoder.runtime.jit import jit_compile

_CRITICAL_BAND_COUNT = 18
_SUB_BAND_ORDERS = (4, 3, 3)
TRAJECTORY_CONTEXT_FRAMES = 12
"""Frames on each side of a trajectory's centre."""
TRAJECTORY_ORDER = 2 * CONTEXT_FRAMES


@jit_compile
def solve_levinson(lags: FloatArray, predictor: FloatArray) -> float:
    """Run the Levinson-Durbin recursion, and return the power of the prediction error.

    Args:
        lags: The autocorrelation, (order + 1,).
        predictor: Receives the coefficients of A(z), (order + 1,). The first is 1.
    """
    predictor[0] = 1.0
    error = lags[0] * (1 + 1e-9) + 1e-30
    for order in range(1, len(predictor)):
        reflection = predictor[order] = 0.0
        for lag in range(order):
            reflection -= predictor[lag] * lags[order - lag] / error
        for low in range(order // 2 + 1):
            near, far = predictor[low], predictor[order - low]
            predictor[low], predictor[order - low] = near + reflection * far, far + reflection * near
        error *= max(1 - reflection**2, 1e-9)
    return error


def compute_autocorrelation(power: FloatArray, order: int) -> FloatArray:
    """Return lags 0 to `order` of a power spectrum, (..., points), evenly spaced from 0 to the Nyquist frequency."""
    point_count = power.shape[-1]
    angles = np.outer(np.arange(point_count) + 0.5, np.arange(order + 1)) * np.pi / point_count
    return power @ (np.cos(angles) / point_count)


def compute_all_pole_cepstra(power: FloatArray, order: int) -> Frames:
    """Fit 1 / A(z) to a power spectrum, and return its log gain and cepstrum, (..., order + 1)."""
    lags = compute_autocorrelation(power.reshape(-1, power.shape[-1]), order)
    return _lags_to_cepstra(lags).reshape(*power.shape[:-1], order + 1)


@jit_compile
def _lags_to_cepstra(lags: FloatArray) -> Frames:
    cepstra, predictor = np.empty(lags.shape, np.float32), np.empty(lags.shape[1])
    for frame in range(len(lags)):
        cepstra[frame, 0] = np.log(solve_levinson(lags[frame], predictor))
        for n in range(1, len(predictor)):
            total = n * predictor[n]
            for k in range(1, n):
                total += k * cepstra[frame, k] * predictor[n - k]
            cepstra[frame, n] = -total / n
    return cepstra


@cache
def _build_linear_interpolation() -> Frames:
    """Return the matrix that interpolates the telephone band's mel bins onto a linear frequency scale."""
    frequencies = np.linspace(BAND_FREQUENCIES[0], BAND_FREQUENCIES[-1], 128)
    impulses = np.eye(len(BAND_FREQUENCIES))
    return np.array([np.interp(frequencies, BAND_FREQUENCIES, impulse) for impulse in impulses], np.float32)


def compute_lpcc(mel: Frames) -> Frames:
    """Return spliced linear prediction cepstra, on a linear frequency scale."""
    power = compute_telephone_power(mel) @ _build_linear_interpolation()
    return splice_frames(compute_all_pole_cepstra(power, CEPSTRUM_COUNT - 1))


def compute_plp(mel: Frames) -> Frames:
    """Return spliced perceptual linear prediction cepstra, which model loudness in critical bands."""
    return splice_frames(compute_all_pole_cepstra(_compute_loudness(mel, _CRITICAL_BAND_COUNT), CEPSTRUM_COUNT - 1))


def compute_sub_band_plp(mel: Frames) -> Frames:
    """Return spliced PLP cepstra of each third of the spectrum, so that noise in one does not affect the others."""
    parts = np.split(_compute_loudness(mel, _CRITICAL_BAND_COUNT), len(_SUB_BAND_ORDERS), axis=1)
    return splice_frames(np.hstack(list(map(compute_all_pole_cepstra, parts, _SUB_BAND_ORDERS, strict=True))))


def compute_trajectory_cepstra(traces: FloatArray) -> Frames:
    """Return all-pole cepstra of the modulation spectrum of each trajectory in `traces`, (..., length).

    The power spectrum has no phase, so the result is invariant to time reversal.
    """
    length = traces.shape[-1]
    transform = (np.fft.rfft(np.diag(np.hamming(length)), 2 * length)).astype(np.complex64).view(np.float32)
    squares = (traces.reshape(-1, length) @ transform) ** 2
    cepstra = compute_all_pole_cepstra(squares[:, ::2] + squares[:, 1::2], TRAJECTORY_ORDER)
    return cepstra.reshape(*traces.shape[:-1], -1)


def compute_envelope_cepstra(traces: FloatArray) -> Frames:
    """Return FDLP cepstra of `traces`, (..., length): each is modelled as a spectrum, so the poles mark times."""
    return compute_all_pole_cepstra(traces, TRAJECTORY_ORDER)


def compute_trajectory_features(mel: Frames) -> Frames:
    """Return all-pole cepstra of the modulation spectrum of each critical band around each frame."""
    return _flatten_by_coefficient(compute_trajectory_cepstra(_extract_trajectories(mel)))


def compute_fdlp(mel: Frames) -> Frames:
    """Return frequency-domain linear prediction (FDLP) cepstra of each critical band around each frame."""
    return _flatten_by_coefficient(compute_envelope_cepstra(_extract_trajectories(mel)))


def _compute_loudness(mel: Frames, band_count: int) -> Frames:
    return np.cbrt(compute_telephone_power(mel) @ build_triangular_filters(hertz_to_bark(BAND_FREQUENCIES), band_count))


def _extract_trajectories(mel: Frames) -> Frames:
    """Return each band's loudness around each frame, (frames, bands, 2 * TRAJECTORY_CONTEXT_FRAMES + 1)."""
    padded = np.pad(_compute_loudness(mel, CEPSTRUM_COUNT), ((TRAJECTORY_CONTEXT_FRAMES,) * 2, (0, 0)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * TRAJECTORY_CONTEXT_FRAMES + 1, axis=0)


def _flatten_by_coefficient(cepstra: Frames) -> Frames:
    """Flatten (frames, bands, coefficients) to (frames, coefficients * bands)."""
    return cepstra.transpose(0, 2, 1).reshape(len(cepstra), -1)
