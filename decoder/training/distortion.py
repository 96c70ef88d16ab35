"""Distortion of training examples: trimming, interfering sounds, channel effects and level changes."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cache

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE
from decoder.features.logmel import (
    LOG_FLOOR,
    MEL_BIN_COUNT,
    PADDING_FRAMES,
    TELEPHONE_BIN_COUNT,
    Frames,
    to_relative_log,
)
from decoder.runtime.arrays import IntArray
from decoder.training.augment import LOG_POWER_PER_DB, Augmenter, to_padded_log_mel, to_power_ratio
from decoder.training.example import Example
from decoder.training.sounds import synthesize_line_sounds

_MAX_TRIMMED_FRAMES = 200
_LINE_SOUND_COUNT = 500
_MAX_ADJACENT_FRAMES = 120
"""The maximum length of a non-speech sound that precedes or follows the speech."""


@dataclass(frozen=True)
class Distorter:
    """Applies random distortions to examples, and keeps their frame labels consistent."""

    augmenter: Augmenter
    sample_interferer: Callable[[], Example]
    rng: np.random.Generator
    untruncated_words: Container[str] = ()
    """Words whose final phone is never trimmed, since "thirteen" without its N is a mislabelled "thirty"."""

    def __call__(self, example: Example) -> Example:
        """Distort an unpadded example so that it resembles the features of a recording, or of a segment of one."""
        rng = self.rng
        if len(example.mel) < _MAX_TRIMMED_FRAMES and example.words and rng.random() < 0.38:
            mel, contexts = self._trim(example)
            return Example(self.augmenter(mel, degraded=rng.random() < 0.4), contexts, example.words)
        power, contexts = np.exp(example.mel - example.mel.max()), example.contexts
        if example.words:
            power, contexts = self._add_interference(power, contexts)
        mel = self.augmenter(to_relative_log(power)) if rng.random() < 0.85 else to_padded_log_mel(power)
        if rng.random() < 0.3:  # Simulate a recording whose peak lies outside this segment.
            attenuation_db = rng.triangular(0, 0, 32 if example.words else 60)
            mel = np.maximum(mel - np.float32(attenuation_db * LOG_POWER_PER_DB), LOG_FLOOR)
        if rng.random() < 0.35 and len(contexts) > 2 * PADDING_FRAMES:
            return Example(mel[PADDING_FRAMES:-PADDING_FRAMES], contexts, example.words)
        return Example(mel, np.pad(contexts, PADDING_FRAMES, constant_values=SILENCE_STATE), example.words)

    def sample_line_sound(self) -> Frames:
        """Return the mel power of a random non-speech sound, normalized to a peak of 1."""
        return _get_line_sounds(_LINE_SOUND_COUNT)[int(self.rng.integers(_LINE_SOUND_COUNT))]

    def _trim(self, example: Example) -> tuple[Frames, IntArray]:
        """Trim by energy, as a VAD does, which can remove weak consonants. Only the returned contexts are padded."""
        mel, contexts, words = example
        level = np.log(np.exp(mel[:, :TELEPHONE_BIN_COUNT]).sum(axis=1))
        loud = np.flatnonzero(level > level.max() - self.rng.uniform(2, 7))
        start, stop = max(0, loud[0] - self.rng.integers(3)), min(len(mel), loud[-1] + 1 + self.rng.integers(6))
        if self.rng.random() < 0.1:  # A truncated recording.
            start, stop = 0, stop - self.rng.integers(1 + min(20, (stop - start) // 2))
        if words[-1] in self.untruncated_words:
            stop = max(stop, np.flatnonzero(contexts)[-1] + 1)
        if stop - start <= max(9, 0.22 * np.count_nonzero(contexts)):
            start, stop = 0, len(mel)
        before, after = _label_padding(contexts[:start]), _label_padding(contexts[stop:][::-1])[::-1]
        return mel[start:stop], np.concatenate([before, contexts[start:stop], after])

    def _add_interference(self, power: Frames, contexts: IntArray) -> tuple[Frames, IntArray]:
        rng = self.rng
        if rng.random() < 0.3:  # A slowly varying gain.
            knots = rng.normal(0, 4, 2 + len(power) // 60)
            gains = np.interp(np.linspace(0, len(knots) - 1, len(power)), np.arange(len(knots)), knots)
            power = power * np.exp((gains[:, None] - gains.max()) * LOG_POWER_PER_DB, dtype=np.float32)
        peak = power.max()
        if rng.random() < 0.1:  # A sound before or after the speech.
            sound = self.sample_line_sound()[:_MAX_ADJACENT_FRAMES] * peak * self._sample_gain(-25, 15)
            extra = len(sound) + int(rng.integers(15))
            before = rng.random() < 0.5
            power, contexts = _pad_with_pause(power, contexts, extra, before)
            power[slice(len(sound)) if before else slice(-len(sound), None)] += sound
        if rng.random() < 0.08:  # A background sound.
            self._mix_in(power, self.sample_line_sound() * peak * self._sample_gain(-30, -6))
        if rng.random() < 0.1:  # An interfering talker, who may also be audible alone.
            power, contexts = _pad_with_pause(power, contexts, int(rng.integers(100)), rng.random() < 0.5)
            interferer = np.exp(self.augmenter(self.sample_interferer().mel))
            self._mix_in(power, interferer * peak * self._sample_gain(-35, -16))
        return power, contexts

    def _sample_gain(self, low_db: float, high_db: float) -> np.float32:
        return to_power_ratio(self.rng.uniform(low_db, high_db))

    def _mix_in(self, power: Frames, sound: Frames) -> None:
        start = self.rng.integers(1 + max(0, len(power) - len(sound)))
        power[start : start + len(sound)] += sound[: len(power)]


@cache
def _get_line_sounds(count: int) -> list[Frames]:
    return synthesize_line_sounds(count, np.random.default_rng(0))


def _pad_with_pause(power: Frames, contexts: IntArray, frame_count: int, before: bool) -> tuple[Frames, IntArray]:
    """Extend one end with the example's lowest-energy silence frames, or with zeros if it has none."""
    pauses = power[contexts == SILENCE_STATE]
    quietest = pauses[np.sort(pauses.sum(axis=1).argsort()[: 1 + len(pauses) // 2])]
    pause = np.resize(quietest, (frame_count, MEL_BIN_COUNT))
    widths = (frame_count, 0) if before else (0, frame_count)
    return np.concatenate([pause, power] if before else [power, pause]), np.pad(contexts, widths)


def _label_padding(trimmed: IntArray) -> IntArray:
    """Return the contexts of the leading padding, which represents the speech among the `trimmed` frames."""
    spoken = trimmed[trimmed != SILENCE_STATE]
    count = min(len(spoken), PADDING_FRAMES)
    labels = spoken[np.arange(count) * len(spoken) // max(count, 1)]
    return np.pad(labels, (PADDING_FRAMES - count, 0), constant_values=SILENCE_STATE)
