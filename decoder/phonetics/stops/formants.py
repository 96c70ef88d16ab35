"""LPC tracking of F2 and F3 next to a stop. The auditory channels are too widely spaced to follow a transition."""

import numpy as np

from corpora import SAMPLE_RATE
from decoder.features.allpole import solve_levinson
from decoder.runtime.arrays import FloatArray

_MAX_HZ = 4000
_LPC_ORDER = 8
"""Four resonances in 4 kHz suit male and female voices, and the telephone band."""
_WINDOW_SAMPLES = 320
_FFT_SIZE = 512
_TAPER = np.hanning(_WINDOW_SAMPLES)
_FRAME_CENTERS = 80 * np.arange(11)
"""In samples from the sonorant's boundary. After a 3-point median filter they span 5 to 45 ms."""
_GUARD_HZ = 150
"""A pole this close to either band edge models spectral tilt, not a formant."""
_MAX_STEP_HZ = 200
"""A larger jump within 5 ms is a tracking error."""


def track_formants(samples: FloatArray, boundary: int, direction: int) -> FloatArray:
    """Track F2 and F3 for 40 ms from sample index `boundary`, forward (`direction` 1) or backward (-1).

    Returns:
        Frequencies in Hz, shape (9, 2); 0 where a formant was not found.
    """
    centers = boundary + direction * _FRAME_CENTERS[:, None]
    indices = centers + np.arange(-_WINDOW_SAMPLES // 2 - 1, _WINDOW_SAMPLES // 2)
    windows = samples.take(indices, mode="clip")
    spectra = np.fft.rfft((windows[:, 1:] - 0.97 * windows[:, :-1]) * _TAPER, _FFT_SIZE)
    lags = np.fft.irfft(np.abs(spectra[:, : _FFT_SIZE * _MAX_HZ // SAMPLE_RATE + 1]) ** 2)[:, : _LPC_ORDER + 1].copy()
    companions, predictor = np.tile(np.eye(_LPC_ORDER, k=-1), (len(lags), 1, 1)), np.empty(_LPC_ORDER + 1)
    for companion, frame_lags in zip(companions, lags, strict=True):
        solve_levinson(frame_lags, predictor)
        companion[0] = -predictor[1:]
    hertz = np.angle(np.linalg.eigvals(companions)) / np.pi * _MAX_HZ
    formants = np.sort(np.where((hertz > _GUARD_HZ) & (hertz < _MAX_HZ - _GUARD_HZ), hertz, np.inf))[:, 1:3]
    medians = np.sort([formants[:-2], formants[1:-1], formants[2:]], axis=0)[1]
    return np.where(np.isfinite(medians), medians, 0.0)


def compute_transition(track: FloatArray) -> float:
    """Return the rise of a formant along `track` in Hz, or 0 if the track has a gap or a jump."""
    return float(track[-1] - track[0]) if track.all() and np.abs(np.diff(track)).max() <= _MAX_STEP_HZ else 0.0
