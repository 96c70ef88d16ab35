"""Detection of DTMF key presses (ITU-T Q.23) in audio.

One matrix product finds the 10 ms blocks that are dominated by one row tone and one column tone. Each run of such
blocks is only a candidate, since a high-pitched voice produces them too. Its envelope gives the edges of each press to
the sample, which separates a dropout from the pause between two presses. A press must then have an abrupt onset and
offset and a flat level, and two sinusoids of the right frequencies must explain nearly all of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpora import SAMPLE_RATE, Audio, Seconds
from corpora.blocks import Samples
from decoder.runtime.arrays import FloatArray

DTMF_KEYS = "123A456B789C*0#D"
"""The keypad in row-major order."""
FREQUENCIES = np.array([697.0, 770.0, 852.0, 941.0, 1209.0, 1336.0, 1477.0, 1633.0])
"""The four row tones and the four column tones, in Hz."""

# Lengths are in samples, unless they are annotated as seconds.
_BLOCK = SAMPLE_RATE // 100
_MILLISECOND = SAMPLE_RATE // 1000
_MIN_DURATION = 24 * _MILLISECOND
"""ITU-T Q.24: a press of 40 ms must be accepted, and one of 23 ms rejected."""
_MAX_DROPOUT = 35 * _MILLISECOND
"""A gap of 40 ms separates two presses."""
_MIN_FIT_LENGTH = 13 * _MILLISECOND
_MAX_FIT_LENGTH = 30 * _MILLISECOND
_CONTEXT = 30 * _MILLISECOND
"""On each side of a press, where the power must fall to `_MAX_CONTEXT_POWER`."""
_MIN_ECHO_LOSS_DB = 8.0
_MAX_ECHO_DELAY: Seconds = 1.0
_MIN_TONE_FRACTION = 0.6
"""The minimum fraction of a candidate block's energy that is in its two tones."""
_MAX_TWIST = 10 ** (12 / 10)
"""The maximum power ratio of the two tones. Exchanges must allow 8 dB."""
_MIN_AMPLITUDE = 0.004
"""The minimum amplitude of a tone: -45 dBm0."""
_FREQUENCY_TOLERANCE = 0.025
"""Exchanges must accept a frequency that is 1.5% off, and refuse one that is 3.5% off."""
_DETUNINGS = np.linspace(-0.04, 0.04, 41)
_MIN_PURITY = 0.9
"""The minimum fraction of the energy that the two sinusoids explain."""
_MIN_THIRD_TONE_RATIO = 10 ** (10 / 10)
"""The minimum power ratio of the weaker tone to any third tone. A voice has further harmonics."""
_MAX_CONTEXT_POWER = 10 ** (-10 / 10)
_MIN_PLATEAU_POWER = 10 ** (-3 / 10)
"""Both are relative to the peak power of the press."""


class DtmfEvent(NamedTuple):
    """One key press, with its times in the file."""

    key: str
    start: Seconds
    end: Seconds
    channel: int = 0
    level: float = 0.0
    """The level of both tones together, in dB relative to a full-scale sinusoid."""


def detect_dtmf(audio: Audio) -> list[DtmfEvent]:
    """Return the key presses in `audio`, in order of time."""
    blocks = audio.samples[: len(audio.samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    projections = np.square(_get_block_basis() @ blocks.T)
    energies = (projections[:8] + projections[8:]).reshape(2, 4, -1)  # (row or column, tone, blocks)
    row, column = energies.max(axis=1)
    total, weaker = row + column, np.minimum(row, column)
    is_candidate = (total > _MIN_TONE_FRACTION * np.vecdot(blocks, blocks)) & (weaker * 2 * _MAX_TWIST > total)
    indices = np.flatnonzero(is_candidate)
    rows, columns = energies[:, :, indices].argmax(axis=1)
    keys = 4 * rows + columns
    events: list[DtmfEvent] = []
    for key in np.unique(keys):
        key_indices = indices[keys == key]
        # A dropout also invalidates a partly filled block at each end.
        for run in np.split(key_indices, np.flatnonzero(np.diff(key_indices) > _MAX_DROPOUT // _BLOCK + 2) + 1):
            events += _find_events(audio, int(key), int(run[0]) * _BLOCK, int(run[-1] + 1) * _BLOCK)
    return sorted(events, key=lambda event: event.start)


class EchoFilter:
    """A filter that distinguishes line echoes from repeated presses, which have equal levels."""

    def __init__(self) -> None:
        self._last_events: dict[tuple[str, int], DtmfEvent] = {}

    def is_echo(self, event: DtmfEvent) -> bool:
        """Return whether `event` is an attenuated copy of its key's last press. Call it in order of time."""
        last = self._last_events.get((event.key, event.channel))
        if last and event.start < last.end + _MAX_ECHO_DELAY and event.level < last.level - _MIN_ECHO_LOSS_DB:
            return True
        self._last_events[event.key, event.channel] = event
        return False


def mute_dtmf(audio: Audio, events: Sequence[DtmfEvent]) -> Audio:
    """Replace the tones of `events` with noise at the background level.

    The networks mistake both tones and gaps of digital silence for speech.
    """
    if not events:
        return audio
    samples, rng = audio.samples.copy(), np.random.default_rng(0)
    background = np.percentile(samples[: len(samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).std(axis=1), 10)
    background = np.minimum(background, _MIN_AMPLITUDE)  # The audio may consist almost entirely of tones.
    for event in events:
        start, end = (round((time - audio.offset) * SAMPLE_RATE) for time in (event.start, event.end))
        tone = samples[max(start - _BLOCK, 0) : end + _BLOCK]
        tone[:] = rng.normal(0, background, len(tone))
    return replace(audio, samples=samples)


def _find_events(audio: Audio, key: int, run_start: int, run_end: int) -> Iterator[DtmfEvent]:
    """Yield the presses of `DTMF_KEYS[key]` in a candidate run, whose bounds are sample indices."""
    tones, offset = [key // 4, 4 + key % 4], max(run_start - _MAX_DROPOUT - _BLOCK, 0)
    samples, run = audio.samples[offset : run_end + _MAX_DROPOUT + _BLOCK], slice(run_start - offset, run_end - offset)
    demodulated = _build_phasors(FREQUENCIES[tones], len(samples)) * samples
    sums = np.pad(demodulated, ((0, 0), (_BLOCK // 2, _BLOCK // 2))).cumsum(axis=1, dtype=complex)
    powers = np.abs(sums[:, _BLOCK:] - sums[:, :-_BLOCK]) ** 2  # (2, samples), over a sliding block
    power = powers.sum(axis=0)
    # The window is half filled at an edge, which gives a quarter of the power. A neighbouring key may share one tone.
    is_on = (power > power[run].max() / 4) & (powers > powers[:, run].max(axis=1, keepdims=True) / 8).all(axis=0)
    bursts = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2)
    for group in np.split(bursts, np.flatnonzero(bursts[1:, 0] - bursts[:-1, 1] > _MAX_DROPOUT) + 1):
        lengths = group[:, 1] - group[:, 0]
        if lengths.sum() < _MIN_DURATION or lengths.max() < _MIN_FIT_LENGTH:
            continue
        start, end = int(group[0, 0]), int(group[-1, 1])
        fit_start, fit_end = group[lengths.argmax()]
        peak = power[fit_start:fit_end].max()
        contexts = power[max(start - _CONTEXT, 0) : start], power[end : end + _CONTEXT]
        # A short context is the edge of the audio, which says nothing of the onset or offset.
        if any(len(side) > _BLOCK and side.min() > _MAX_CONTEXT_POWER * peak for side in contexts):
            continue
        if np.percentile(power[fit_start + _BLOCK // 2 : fit_end - _BLOCK // 2], 25) < _MIN_PLATEAU_POWER * peak:
            continue
        fit_start = max(fit_start, (fit_start + fit_end - _MAX_FIT_LENGTH) // 2)
        if _fits_tones(samples[fit_start:fit_end][:_MAX_FIT_LENGTH], tones):
            start_time, end_time = (round(audio.offset + (offset + edge) / SAMPLE_RATE, 2) for edge in (start, end))
            level = float(10 * np.log10(peak * (2 / _BLOCK) ** 2))
            yield DtmfEvent(DTMF_KEYS[key], start_time, end_time, audio.channel, level)


def _fits_tones(samples: Samples, tones: list[int]) -> bool:
    """Return whether two sinusoids near `FREQUENCIES[tones]` explain `samples`, within the level and twist limits."""
    phasors, window = _get_detuned_phasors()[tones, :, : len(samples)], np.hanning(len(samples)).astype(np.float32)
    detunings = np.abs(phasors @ (samples * window)).argmax(axis=1)
    if np.abs(_DETUNINGS[detunings]).max() > _FREQUENCY_TOLERANCE:
        return False
    nearest = phasors[[0, 1], detunings]
    basis = np.concatenate([nearest.real, nearest.imag]).T
    weights = np.linalg.lstsq(basis, samples)[0]
    weaker, stronger = sorted(weights[:2] ** 2 + weights[2:] ** 2)
    residual = samples - basis @ weights
    third_power = (2 * np.abs(np.fft.rfft(residual * window, 2 * len(residual))).max() / window.sum()) ** 2
    min_power = max(_MIN_AMPLITUDE**2, stronger / _MAX_TWIST, third_power * _MIN_THIRD_TONE_RATIO)
    return bool(weaker > min_power and residual @ residual < (1 - _MIN_PURITY) * (samples @ samples))


def _build_phasors(frequencies: FloatArray, length: int) -> NDArray[np.complex64]:
    """Return complex exponentials, (..., length), at `frequencies` in Hz."""
    return np.exp(2j * np.pi * frequencies[..., None] * np.arange(length) / SAMPLE_RATE).astype(np.complex64)


@cache
def _get_block_basis() -> Samples:
    """Return the cosines, then the sines, of `FREQUENCIES` with unit energy, (16, block samples)."""
    phasors = _build_phasors(FREQUENCIES, _BLOCK) * (2 / _BLOCK) ** 0.5
    return np.concatenate([phasors.real, phasors.imag])


@cache
def _get_detuned_phasors() -> NDArray[np.complex64]:
    """Return complex exponentials around each of `FREQUENCIES`, (tones, detunings, samples)."""
    return _build_phasors(np.outer(FREQUENCIES, 1 + _DETUNINGS), _MAX_FIT_LENGTH)
