"""Speaker-adapted scorers: an affine function of the embedding is added to each state's score."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoder.acoustic.gmm import GmmScorer
from decoder.acoustic.neural import NeuralScorer
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.acoustic.tying import SPECIAL_PHONES
from decoder.features.logmel import Frames
from decoder.runtime.arrays import IntArray
from lexicon import SpeakerTransform

_PEER_GAIN = 1.75
"""The mean of n other speakers' adaptations has the weight `_PEER_GAIN * n / (n + _PEER_PRIOR_COUNT)`. The gain exceeds
1 because each adaptation was shrunk for its small amount of data, and their mean needs less shrinkage."""
_PEER_PRIOR_COUNT = 4.0
_PEER_REDUNDANCY = 0.6
"""The fraction of the other speakers' adaptation that a speaker's own, at full weight, already includes."""
DEFAULT_TAUGHT_SCALE = 0.4
"""`TaughtScorer.scale` when there are too few enrollment utterances to fit it."""
_HEADER = struct.Struct("<If")
"""The embedding dimension and the interpolation weight."""


class AffineAdaptation(NamedTuple):
    """The adaptation of one scorer to one speaker.

    With x an embedding extended by 1, it adds `x @ (shift @ scorer.score_gradients + state_weights)` to the scores.

    Attributes:
        shift: (dimensions + 1, dimensions) affine map of the embedding. Stored in 8 bits: 17 kB for a network.
        state_weights: (dimensions + 1, states) per-state term, or a single zero.
        interpolation_weight: Its reliability on the speaker's numbers, in [0, 1]. For taught words, this field holds
            `TaughtScorer.scale`.
    """

    shift: Frames
    state_weights: Frames = np.zeros(1, np.float32)
    interpolation_weight: float = 1.0

    def compute_matrix(self, scorer: GmmScorer | NeuralScorer) -> Frames:
        """Return the (dimensions + 1, states) matrix from an extended embedding to score offsets."""
        return self.shift @ scorer.score_gradients + self.state_weights

    def apply_to(self, scorer: GmmScorer | NeuralScorer) -> AdaptedScorer:
        """Return `scorer` with this adaptation applied at full weight."""
        return AdaptedScorer(scorer, self.compute_matrix(scorer))

    def add(self, other: AffineAdaptation, factor: float = 1.0) -> AffineAdaptation:
        """Return `self + factor * other`, with the larger of the two interpolation weights."""
        shift, state_weights = self.shift + factor * other.shift, self.state_weights + factor * other.state_weights
        return AffineAdaptation(shift, state_weights, max(self.interpolation_weight, other.interpolation_weight))

    def to_bytes(self) -> bytes:
        """Serialize as the header, `shift` (float32 row scales, then int8 values) and float16 `state_weights`."""
        scales = np.maximum(np.abs(self.shift).max(axis=1, keepdims=True), 1e-12) / 127
        state_weights = self.state_weights if self.state_weights.any() else np.zeros(0)
        arrays = scales.astype("<f4"), np.rint(self.shift / scales).astype(np.int8), state_weights.astype("<f2")
        return _HEADER.pack(self.shift.shape[1], self.interpolation_weight) + b"".join(map(np.ndarray.tobytes, arrays))

    @classmethod
    def from_bytes(cls, data: bytes) -> AffineAdaptation:
        """Deserialize the output of `to_bytes`."""
        dimensions, interpolation_weight = _HEADER.unpack_from(data)
        size = dimensions + 1
        scales = np.frombuffer(data, "<f4", size, _HEADER.size)
        shift = np.frombuffer(data, np.int8, size * dimensions, _HEADER.size + scales.nbytes).reshape(size, -1)
        remainder = np.frombuffer(data[_HEADER.size + scales.nbytes + shift.nbytes :], "<f2").astype(np.float32)
        state_weights = remainder.reshape(size, -1) if len(remainder) else NO_ADAPTATION.state_weights
        return cls(shift * scales[:, None], state_weights, interpolation_weight)


NO_ADAPTATION = AffineAdaptation(np.zeros(1, np.float32), interpolation_weight=0.0)


@dataclass(frozen=True, eq=False)
class AdaptedScorer(EmbeddingScorer):
    """The scorer `base` plus an affine function of its embedding, whose `matrix` is (dimensions + 1, states)."""

    base: EmbeddingScorer
    matrix: Frames

    def embed(self, mel: Frames) -> Frames:
        """Return the embedding of `base`."""
        return self.base.embed(mel)

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Return the scores of `base` plus the adaptation's offsets."""
        matrix = self.matrix if states is None else self.matrix[:, states]
        return np.asarray(self.base.compute_state_scores(embedding, states) + embedding @ matrix[:-1] + matrix[-1])

    @property
    def subsampling_factor(self) -> int:
        """The subsampling factor of `base`."""
        return self.base.subsampling_factor


@dataclass(frozen=True, eq=False)
class TaughtScorer(EmbeddingScorer):
    """A scorer with a second copy of the states for taught variants, so that teaching affects no other word.

    In each frame the best taught state gets the score of the best speech state of `base`. The other taught states lie
    below it by `scale` times their difference under `adapted`.
    """

    base: EmbeddingScorer
    adapted: EmbeddingScorer
    scale: float

    @classmethod
    def from_scorers(cls, base: EmbeddingScorer, adapted: EmbeddingScorer | None, scale: float | None) -> TaughtScorer:
        """Create one, with `adapted` defaulting to `base` and `scale` to `DEFAULT_TAUGHT_SCALE`."""
        return cls(base, adapted or base, scale or DEFAULT_TAUGHT_SCALE)

    def embed(self, mel: Frames) -> Frames:
        """Return the embedding of `base`."""
        return self.base.embed(mel)

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Return the scores of the states of `base`, followed by those of their taught copies."""
        base, taught = self.base.compute_state_scores(embedding), self.adapted.compute_state_scores(embedding)
        best = _get_best_speech_scores(base)
        taught = np.float32(self.scale) * (taught - _get_best_speech_scores(taught)) + best
        taught[:, : len(SPECIAL_PHONES)] = best  # No variant uses these copies.
        scores = np.hstack([base, taught])
        return scores if states is None else scores[:, states]

    @property
    def subsampling_factor(self) -> int:
        """The subsampling factor of `base`."""
        return self.base.subsampling_factor


def _get_best_speech_scores(scores: Frames) -> Frames:
    return scores[:, len(SPECIAL_PHONES) :].max(axis=1, keepdims=True)


def adapt_scorer(
    base: GmmScorer | NeuralScorer, transforms: Sequence[SpeakerTransform], speaker: str | None
) -> EmbeddingScorer:
    """Apply the adaptation of `speaker`, and the mean of the other speakers' among `transforms`.

    Speech without a speaker label counts as one speaker, whom `speaker=None` selects.
    """
    if not transforms:
        return base
    personal = [AffineAdaptation.from_bytes(item.correction) for item in transforms if item.speaker == speaker]
    peers = [AffineAdaptation.from_bytes(item.correction) for item in transforms if item.speaker != speaker]
    personal_weight = max((adaptation.interpolation_weight for adaptation in personal), default=0.0)
    peer_weight = (1 - _PEER_REDUNDANCY * personal_weight) * _PEER_GAIN / (len(peers) + _PEER_PRIOR_COUNT)
    total = NO_ADAPTATION
    for adaptation in personal:
        total = total.add(adaptation, adaptation.interpolation_weight)
    for adaptation in peers:
        total = total.add(adaptation, peer_weight)
    return total.apply_to(base)
