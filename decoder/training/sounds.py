"""Synthetic non-speech sounds of a telephone line: tones, hold music, clicks, breaths and hum."""

from collections.abc import Callable

import numpy as np

from corpora import SAMPLE_RATE, Seconds
from decoder.features.logmel import PADDING_FRAMES, Frames, compute_mel_power
from decoder.runtime.arrays import FloatArray

_DTMF_ROWS = (697, 770, 852, 941)
_DTMF_COLUMNS = (1209, 1336, 1477, 1633)
_CALL_TONES = ((350, 440), (480, 620), (440, 480), (400, 450), (425,), (400,), (375, 400, 425))
"""In Hz: the dial, busy and ringing tones of several countries."""
_CADENCES = ((4, 0), (0.5, 0.5), (0.25, 0.25), (0.4, 0.2), (0.75, 0.75), (2, 1))
"""Seconds on and off."""
_PENTATONIC_SEMITONES = (0, 2, 4, 7, 9, 12, 14, 16)


def synthesize_line_sounds(count: int, rng: np.random.Generator) -> list[Frames]:
    """Return the mel power (frames, bins) of `count` random sounds, each normalized to a peak of 1."""
    kinds = rng.choice(len(_SYNTHESIZER_WEIGHTS), count, p=list(_SYNTHESIZER_WEIGHTS.values()))
    sounds = [list(_SYNTHESIZER_WEIGHTS)[kind](rng) for kind in kinds]
    saturated = [np.tanh(sound / np.abs(sound).max() * rng.choice([0.05, 0.05, 0.5, 2])) for sound in sounds]
    padded = [np.pad(sound, 240).astype(np.float32) for sound in saturated]
    powers = [compute_mel_power(sound)[PADDING_FRAMES:-PADDING_FRAMES] for sound in padded]
    return [power / power.max() for power in powers]


def _build_time_axis(duration: Seconds) -> FloatArray:
    return np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE


def _sum_sines(frequencies: FloatArray | tuple[float, ...], duration: Seconds) -> FloatArray:
    return np.asarray(np.sin(2 * np.pi * np.outer(frequencies, _build_time_axis(duration))).sum(axis=0))


def _synthesize_beep(rng: np.random.Generator) -> FloatArray:
    partials = np.arange(1, rng.choice([2, 2, 2, 4, 6]), rng.integers(1, 3))
    return _sum_sines(np.exp(rng.uniform(*np.log([300, 2500]))) * partials, rng.uniform(0.06, 0.8))


def _synthesize_dtmf(rng: np.random.Generator) -> FloatArray:
    on, off = rng.uniform(0.05, 0.3, 2)
    pairs = [(float(rng.choice(_DTMF_ROWS)), float(rng.choice(_DTMF_COLUMNS))) for _ in range(rng.integers(1, 6))]
    keys = [_sum_sines(frequencies, on) for frequencies in pairs]
    return np.concatenate([np.pad(key, (0, round(off * SAMPLE_RATE))) for key in keys])


def _synthesize_call_tone(rng: np.random.Generator) -> FloatArray:
    duration, (on, off) = rng.uniform(0.5, 3.5), _CADENCES[rng.integers(len(_CADENCES))]
    gate = _build_time_axis(duration) % (on + off) < on
    return _sum_sines(_CALL_TONES[rng.integers(len(_CALL_TONES))], duration) * gate


def _synthesize_music(rng: np.random.Generator) -> FloatArray:
    """Mix up to three instruments, each with a random timbre and note length, and optionally a drum."""
    tonic, beat = rng.uniform(110, 330), rng.uniform(0.12, 0.4)
    mix = np.zeros_like(_build_time_axis(rng.uniform(1.5, 4)))
    for _ in range(rng.integers(1, 4)):
        time, octave, decay = _build_time_axis(beat * rng.choice([1, 2, 4])), rng.choice([0.5, 1, 2]), rng.uniform(0, 9)
        partials = np.arange(1, rng.integers(2, 10))
        timbre = rng.uniform(0.2, 1, len(partials)) * partials ** -rng.uniform(0.3, 2)
        envelope = np.minimum(1, time / rng.uniform(0.003, 0.06)) * np.exp(-decay * time)
        phase = 2 * np.pi * time + rng.choice([0, 0.002]) * np.sin(2 * np.pi * 5.5 * time)
        for start in range(0, len(mix), len(time)):
            pitch = tonic * octave * 2 ** (rng.choice(_PENTATONIC_SEMITONES) / 12)
            note = timbre @ np.sin(np.outer(pitch * partials, phase)) * envelope
            mix[start : start + len(time)] += note[: len(mix) - start]
    drum = np.exp(-40 * (np.arange(len(mix)) / SAMPLE_RATE % (2 * beat))) * rng.standard_normal(len(mix))
    return np.asarray(mix + rng.choice([0, 0.5]) * drum)


def _generate_band_noise(duration: Seconds, center_hz: float, octaves: float, rng: np.random.Generator) -> FloatArray:
    noise = rng.standard_normal(len(_build_time_axis(duration)))
    distance = np.log2((np.fft.rfftfreq(len(noise), 1 / SAMPLE_RATE) + 1) / center_hz) / octaves
    return np.fft.irfft(np.fft.rfft(noise) / (1 + distance**2), len(noise))


def _synthesize_click(rng: np.random.Generator) -> FloatArray:
    noise = _generate_band_noise(0.12, np.exp(rng.uniform(*np.log([80, 3000]))), rng.uniform(0.5, 4), rng)
    return np.asarray(noise * np.exp(-_build_time_axis(0.12) / rng.uniform(0.0005, 0.02)))


def _synthesize_breath(rng: np.random.Generator) -> FloatArray:
    """Generate noise with a low center frequency and a slow attack, unlike a fricative."""
    noise = _generate_band_noise(rng.uniform(0.3, 0.9), rng.uniform(100, 1200), rng.uniform(0.5, 1.5), rng)
    return np.asarray(noise * np.hanning(len(noise)))


def _synthesize_hum(rng: np.random.Generator) -> FloatArray:
    """Generate a pulse train like mains hum or GSM interference."""
    phase = _build_time_axis(rng.uniform(1, 3)) * rng.choice([50, 60, 100, 120, 217]) % 1
    return np.asarray(phase < rng.uniform(0.05, 0.5)) - 0.2


_SYNTHESIZER_WEIGHTS: dict[Callable[[np.random.Generator], FloatArray], float] = {
    _synthesize_beep: 0.22,
    _synthesize_dtmf: 0.12,
    _synthesize_call_tone: 0.14,
    _synthesize_music: 0.2,
    _synthesize_click: 0.16,
    _synthesize_breath: 0.12,
    _synthesize_hum: 0.04,
}
