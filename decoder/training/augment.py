"""Data augmentation on the mel spectrogram, where it is cheap: vocal tracts, rooms, microphones and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoder.features.logmel import BIN_FREQUENCIES, LOG_FLOOR, MEL_BIN_COUNT, PADDING_FRAMES, Frames, to_relative_log
from decoder.runtime.arrays import FloatArray
from decoder.runtime.jit import jit_compile

LOG_POWER_PER_DB = np.log(10) / 10
_FORMANT_HZ = (400, 1100, 2500)
"""Frequencies that are warped independently, to simulate accents."""
_VOICED_BIN_COUNT = 26
"""The number of mel bins below 1 kHz."""
_COSINE_BASIS = np.cos(np.outer(np.arange(1, 7), np.linspace(0, np.pi, MEL_BIN_COUNT)))
_FFT_BINS_PER_BAND = np.maximum(1.0, np.gradient(BIN_FREQUENCIES) / 60).astype(np.float32)


def warp_frequencies(mel: Frames, factor: float | FloatArray) -> Frames:
    """Scale the frequency axis by `factor`, a scalar or one value per bin. Above 1 simulates a shorter vocal tract."""
    position = np.interp(BIN_FREQUENCIES / factor, BIN_FREQUENCIES, np.arange(MEL_BIN_COUNT))
    below = np.minimum(position.astype(int), MEL_BIN_COUNT - 2)
    fraction = (position - below).astype(np.float32)
    return np.asarray(mel[:, below] * (1 - fraction) + mel[:, below + 1] * fraction)


@dataclass(frozen=True)
class Augmenter:
    """Applies random distortions to log-mel frames."""

    noises: Sequence[np.ndarray]
    """Log-mel frames of recordings without speech."""
    rng: np.random.Generator

    def __call__(
        self, mel: Frames, *, warp_range: tuple[float, float] = (0.86, 1.28), degraded: bool = False
    ) -> Frames:
        """Distort unpadded frames, and return them padded and level-normalized as `compute_log_mel` would.

        Args:
            mel: Log-mel frames (frames, bins), without padding.
            warp_range: The range of the frequency warping factor.
            degraded: Whether to make spectral tilt, hiss and band limiting all likely at once.
        """
        rng = self.rng
        if rng.random() < 0.8:
            offsets = np.interp(BIN_FREQUENCIES, _FORMANT_HZ, rng.normal(0, 0.05, len(_FORMANT_HZ)))
            mel = warp_frequencies(mel, np.exp(rng.uniform(*np.log(warp_range)) + offsets))
        power = np.exp(mel - mel.max(), dtype=np.float32)
        if rng.random() < 0.25:
            fluctuation = self._sample_white_noise(len(power))
            power += fluctuation * _compute_reverb(power, rng.uniform(0.15, 0.8), rng.uniform(-18, 0))
        if rng.random() < 0.6:
            power += self._sample_matched_noise(power) * to_power_ratio(-rng.uniform(2, 35))
        if not degraded and rng.random() < 0.2:
            return to_padded_log_mel(self._simulate_handset(power))
        power *= self._sample_channel(degraded)
        if rng.random() < 0.2:  # A noise suppressor, which attenuates low-energy frames.
            level = power.sum(axis=1, keepdims=True) + 1e-20
            power *= np.minimum(1, level / level.max() * rng.uniform(3, 100)) ** rng.uniform(0.3, 1.2)
        if rng.random() < (0.85 if degraded else 0.3):  # Quantization noise, or a low recording level.
            hiss = power.max() * np.exp(-rng.uniform(*(24, 48) if degraded else (28, 60)) * LOG_POWER_PER_DB)
            power += self._sample_white_noise(len(power)) * np.float32(hiss)
        if rng.random() < (0.8 if degraded else 0.35):
            power *= self._sample_low_pass()
        return to_padded_log_mel(power)

    def add_noise(self, mel: Frames, snr_db: float) -> Frames:
        """Add only noise, at a signal-to-noise ratio of `snr_db`, and return padded log-mel frames."""
        power = np.exp(mel - mel.max(), dtype=np.float32)
        return to_padded_log_mel(power + self._sample_matched_noise(power) * to_power_ratio(-snr_db))

    def _sample_matched_noise(self, power: Frames) -> Frames:
        """Return noise with the same mean power as `power`."""
        return self._sample_noise(len(power)) * power.sum(axis=1).mean()

    def _sample_white_noise(self, frame_count: int) -> Frames:
        """Return the mel power of Gaussian noise, with mean 1. Wider bands have less variance."""
        spread = 0.9 / np.sqrt(_FFT_BINS_PER_BAND)
        return np.exp(spread * (self.rng.standard_normal((frame_count, MEL_BIN_COUNT), np.float32) - spread / 2))

    def _sample_gains(self, depth_db: float) -> Frames:
        """Return a smooth random frequency response, as one power gain per bin."""
        amplitudes = self.rng.normal(0, depth_db, len(_COSINE_BASIS)) / np.sqrt(np.arange(1, len(_COSINE_BASIS) + 1))
        return np.asarray(np.exp(amplitudes @ _COSINE_BASIS * LOG_POWER_PER_DB), np.float32)

    def _sample_noise(self, frame_count: int) -> Frames:
        """Return noise of unit power per frame: either recorded, or stationary and colored."""
        if self.noises and self.rng.random() < 0.6:
            recording = self.noises[int(self.rng.integers(len(self.noises)))][PADDING_FRAMES:-PADDING_FRAMES]
            indices = (self.rng.integers(len(recording)) + np.arange(frame_count)) % len(recording)
            warped = warp_frequencies(recording[indices].astype(np.float32), self.rng.uniform(0.8, 1.25))
            power = np.exp(warped) * self._sample_gains(3)
            if power.max() > 100 * np.exp(LOG_FLOOR):
                return np.asarray(power / power.sum(axis=1).mean())
        slope = (BIN_FREQUENCIES / 1000) ** -self.rng.uniform(0, 2)
        power = self._sample_white_noise(frame_count) * self._sample_gains(4) * slope.astype(np.float32)
        return np.asarray(power / power.sum(axis=1).mean())

    def _sample_channel(self, degraded: bool) -> Frames:
        gain = self._sample_gains(self.rng.uniform(0, 5))
        if self.rng.random() < (0.6 if degraded else 0.3):  # Spectral tilt.
            gain *= np.maximum(BIN_FREQUENCIES / 600, 1) ** self.rng.uniform(-3, 1.5)
        if self.rng.random() < 0.25:
            gain /= 1 + (self.rng.uniform(80, 400) / BIN_FREQUENCIES) ** 4
        if self.rng.random() < 0.15:
            gain /= 1 + (BIN_FREQUENCIES / self.rng.uniform(2000, 7000)) ** self.rng.uniform(4, 16)
        return gain

    def _simulate_handset(self, power: Frames) -> Frames:
        """Simulate a mobile phone: a high-pass filter, and a noise suppressor that attenuates voiceless sounds."""
        rng = self.rng
        voiced = power[:, :_VOICED_BIN_COUNT].sum(axis=1, keepdims=True) + 1e-20
        gate = np.clip(voiced / voiced.max() * 10 ** rng.uniform(1, 2.7), 10 ** -rng.uniform(0, 2), 1)
        high_pass = 1 + (rng.uniform(230, 520) / BIN_FREQUENCIES) ** rng.uniform(4, 12)
        power = power * (gate**1.5 * self._sample_gains(rng.uniform(1, 4)) / high_pass).astype(np.float32)
        comfort_noise = self._sample_white_noise(len(power)) * self._sample_gains(2) * power.max()
        return np.asarray((power + comfort_noise * to_power_ratio(-rng.uniform(35, 65))) * self._sample_low_pass())

    def _sample_low_pass(self) -> Frames:
        """Return the power gains of audio that was sampled at 8 kHz."""
        cutoff = self.rng.uniform(3300, 3900)
        return np.asarray(np.clip((4100 - BIN_FREQUENCIES) / (4100 - cutoff), 0, 1) ** 4, np.float32)


def to_power_ratio(decibels: float) -> np.float32:
    """Convert a gain in dB to a factor on power."""
    return np.float32(np.exp(decibels * LOG_POWER_PER_DB))


def to_padded_log_mel(power: Frames) -> Frames:
    """Convert mel power to padded, level-normalized log-mel frames, as `compute_log_mel` returns them."""
    return to_relative_log(np.pad(power, ((PADDING_FRAMES, PADDING_FRAMES), (0, 0))))


@jit_compile
def _compute_reverb(power: Frames, rt60: float, level_db: float) -> Frames:
    """Return reverberant power that decays by 60 dB in `rt60` seconds and totals `level_db` above the direct sound."""
    decay = 10 ** (-0.06 / rt60)
    gain = 10 ** (level_db / 10) * (1 - decay)
    tail = np.zeros_like(power)
    for frame in range(1, len(power)):
        for band in range(power.shape[1]):
            tail[frame, band] = decay * tail[frame - 1, band] + gain * power[frame - 1, band]
    return tail
