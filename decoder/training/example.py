"""Training examples: log-mel frames with frame-level labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decoder.features.logmel import Frames
from decoder.runtime.arrays import IntArray


class Example(NamedTuple):
    """Log-mel frames (frames, bins), their labels, and the words that they contain."""

    mel: Frames
    contexts: IntArray
    """The context index of each frame. `StateTying.get_states` maps them to tied states."""
    words: tuple[str, ...] = ()

    def with_length(self, length: int) -> Example:
        """Return the example time-stretched to `length` frames by linear interpolation."""
        position = np.clip((np.arange(length) + 0.5) * len(self.mel) / length - 0.5, 0, len(self.mel) - 1)
        before = position.astype(int)
        after = np.minimum(before + 1, len(self.mel) - 1)
        fraction = (position - before).astype(np.float32)[:, None]
        mel = self.mel[before] * (1 - fraction) + self.mel[after] * fraction
        return Example(mel, self.contexts[position.round().astype(int)], self.words)

    def split(self, index: int) -> tuple[Example, Example]:
        """Return the frames before `index` and the remaining frames, without words."""
        return Example(self.mel[:index], self.contexts[:index]), Example(self.mel[index:], self.contexts[index:])


def concatenate_examples(parts: Sequence[Example]) -> Example:
    """Concatenate examples, and cross-fade the two frames at each boundary."""
    parts = [part for part in parts if len(part.mel)]
    mel = np.concatenate([part.mel for part in parts])
    for boundary in np.cumsum([len(part.mel) for part in parts[:-1]], dtype=int):
        # Analysis windows overlap, so real features never change abruptly.
        before, after = mel[boundary - 1].copy(), mel[boundary].copy()
        mel[boundary - 1], mel[boundary] = 0.67 * before + 0.33 * after, 0.33 * before + 0.67 * after
    words = tuple(word for part in parts for word in part.words)
    return Example(mel, np.concatenate([part.contexts for part in parts]), words)
