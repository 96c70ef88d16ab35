"""The interfaces between acoustic models and the search."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, StateTying
from decoder.features.logmel import FRAME_SHIFT, Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError

_MIN_LOG_SCORE = -1e4


@runtime_checkable
class Scorer(Protocol):
    """A user-defined acoustic model, for `Recognizer` and `Aligner`.

    Its columns are the model's tied states, unless it has an attribute `phones` that names them, including `<sil>`.
    """

    @property
    def frame_rate(self) -> float:
        """Output frames per second: 100, 50 or 25."""
        ...

    def score(self, mel: Frames) -> Frames:
        """Map log-mel frames (frames, 80) to log scores (output frames, columns).

        Each score is added to the log probabilities of words and variants once per 10 ms that its frame covers.
        """
        ...


class EmbeddingScorer(ABC):
    """A scorer split into an expensive embedding and a cheap output layer, so that adaptation reuses the embedding."""

    @property
    def subsampling_factor(self) -> int:
        """Input frames per output frame."""
        return 1

    @property
    def frame_rate(self) -> float:
        """Output frames per second."""
        return 1 / (FRAME_SHIFT * self.subsampling_factor)

    @abstractmethod
    def embed(self, mel: Frames) -> Frames:
        """Map log-mel frames (frames, bins) to embeddings (output frames, dimensions)."""

    @abstractmethod
    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Return scaled log scores (output frames, states), of `states` or by default of all tied states."""

    def embed_segment(self, segment: SegmentFeatures) -> Frames:
        """Embed a segment. Scorers that need its name or times override this."""
        return self.embed(segment.mel)

    def score(self, mel: Frames) -> Frames:
        """Return scaled log scores (output frames, states), as `Scorer` requires."""
        return self.compute_state_scores(self.embed(mel))

    def compute_frame_scores(self, mel: Frames, states: IntArray | None = None) -> Frames:
        """Return scaled log scores (frames, states) at the input frame rate, as forced alignment needs."""
        return self.upsample_scores(self.compute_state_scores(self.embed(mel), states), len(mel))

    def upsample_scores(self, scores: Frames, frame_count: int) -> Frames:
        """Repeat each output frame's scores to cover `frame_count` input frames."""
        factor = self.subsampling_factor
        return scores if factor == 1 else np.repeat(scores, factor, axis=0)[:frame_count]


@dataclass(frozen=True, eq=False)
class ExternalScorerAdapter(EmbeddingScorer):
    """A user's `Scorer` as an `EmbeddingScorer`. Its output is validated, since the search has no bounds checks.

    Raises:
        DecoderError: The scorer's frame rate is unsupported, or its `phones` lack silence.
    """

    name: str
    scorer: Scorer
    tying: StateTying

    def __post_init__(self) -> None:
        if (frame_rate := self.scorer.frame_rate) not in (100, 50, 25):
            raise DecoderError(f"the scorer {self.name} has a frame rate of {frame_rate}, not 100, 50 or 25")
        if self._phones and self.tying.phones[SILENCE_STATE] not in self._phones:
            raise DecoderError(f"the scorer {self.name} has no phone {self.tying.phones[SILENCE_STATE]!r}")

    @property
    def subsampling_factor(self) -> int:
        """Input frames per output frame."""
        return round(1 / (FRAME_SHIFT * self.scorer.frame_rate))

    def embed(self, mel: Frames) -> Frames:
        """Return the scorer's output, padded or trimmed by at most two frames. Raises `DecoderError` if invalid."""
        scores = np.asarray(self.scorer.score(mel), np.float32)
        length, width = -(-len(mel) // self.subsampling_factor), len(self._phones) or self.tying.state_count
        if scores.ndim != 2 or scores.shape[1] != width or abs(len(scores) - length) > 2 or not (scores < np.inf).all():
            raise DecoderError(f"the scorer {self.name} must give {length} by {width} log scores, not {scores.shape}")
        return np.maximum(scores[np.minimum(np.arange(length), len(scores) - 1)], _MIN_LOG_SCORE)

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Map the scorer's columns to tied states."""
        padded = np.pad(embedding, ((0, 0), (0, 1)), constant_values=_MIN_LOG_SCORE)
        return padded.take(self._columns if states is None else self._columns[states], axis=1)

    @cached_property
    def _phones(self) -> list[str]:
        return list(getattr(self.scorer, "phones", ()))

    @cached_property
    def _columns(self) -> IntArray:
        """The column of each tied state; -1 for a phone that the scorer lacks."""
        if not self._phones:
            return np.arange(self.tying.state_count)
        columns = {phone: index for index, phone in enumerate(self._phones)}
        return np.array([columns.get(phone, -1) for phone in self.tying.phones])[self.tying.phone_of_state]
