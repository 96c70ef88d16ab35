"""Inference with neural scorers: an ONNX network that embeds frames, and a softmax layer over the tied states."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decoder.acoustic.scorer import EmbeddingScorer
from decoder.features.logmel import MEL_BIN_COUNT, Frames
from decoder.runtime.arrays import IntArray

ACOUSTIC_SCALE = 0.3
"""The factor on log scores, which compensates for the correlation between frames."""
SUBSAMPLING_FACTOR = 2
"""Input frames per output frame."""
_WINDOW_FRAMES = 500
"""Long audio is processed in windows about as long as the training examples, so that time and memory are linear."""
_OVERLAP_FRAMES = 12
"""The context on each side of a window. Windows meet at energy minima, so little is needed."""
_MAX_BOUNDARY_SHIFT_FRAMES = 50


class OutputLayer(NamedTuple):
    """The softmax layer: `weight` is (dimensions, states); `bias` and `log_priors` are (states,)."""

    weight: Frames
    bias: Frames
    log_priors: Frames


@dataclass(frozen=True, eq=False)
class NeuralScorer(EmbeddingScorer):
    """The acoustic model of a hybrid DNN-HMM.

    Attributes:
        network: An ONNX graph from `mel` (1, frames, bins) to embeddings (1, output frames, dimensions).
        output: The layer from embeddings to tied states.
    """

    network: bytes
    output: OutputLayer

    @property
    def subsampling_factor(self) -> int:
        """Input frames per output frame."""
        return SUBSAMPLING_FACTOR

    @classmethod
    def load(cls, path: Path) -> NeuralScorer:
        """Read the .npz file `path` and the .onnx file of the same stem. Raises `ValueError` if the network fails."""
        with np.load(path) as arrays:
            output = OutputLayer(*(arrays[name].astype(np.float32) for name in OutputLayer._fields))
        scorer = cls(path.with_suffix(".onnx").read_bytes(), output)
        try:
            scorer.embed(np.zeros((SUBSAMPLING_FACTOR, MEL_BIN_COUNT), np.float32))
        except Exception as error:  # ONNX Runtime's errors have no other common base class.
            raise ValueError(f"its network does not run: {error}") from None
        return scorer

    def save(self, path: Path) -> None:
        """Write the output layer to `path` in float16, and the network to the .onnx file of the same stem."""
        arrays = {name: array.astype(np.float16) for name, array in self.output._asdict().items()}
        np.savez(path, allow_pickle=False, **arrays)
        path.with_suffix(".onnx").write_bytes(self.network)

    def embed(self, mel: Frames) -> Frames:
        """Run the network window by window, and return (output frames, dimensions)."""
        if len(mel) % SUBSAMPLING_FACTOR:
            mel = np.concatenate([mel, mel[-1:]])
        windows = []
        for start, end in pairwise([0, *_find_window_boundaries(mel), len(mel)]):
            offset = max(0, start - _OVERLAP_FRAMES)
            [output] = self._session.run(None, {"mel": mel[None, offset : end + _OVERLAP_FRAMES]})
            windows.append(output[0, (start - offset) // SUBSAMPLING_FACTOR : (end - offset) // SUBSAMPLING_FACTOR])
        return np.concatenate(windows)

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Return the scaled log P(state | frame) - log P(state), up to a per-frame constant that affects no ranking."""
        weight, bias = self._scaled_output
        scores = embedding @ (weight if states is None else weight[:, states])
        scores += bias if states is None else bias[states]
        return scores

    def compute_posteriors(self, embedding: Frames) -> Frames:
        """Return P(state | frame), as (output frames, states)."""
        logits = embedding @ self.output.weight + self.output.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @cached_property
    def _scaled_output(self) -> tuple[Frames, Frames]:
        scale = np.float32(ACOUSTIC_SCALE)
        return scale * self.output.weight, scale * (self.output.bias - self.output.log_priors)

    @property
    def score_gradients(self) -> Frames:
        """(dimensions, states) change in each state's logit per unit shift of the embedding."""
        return self.output.weight

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # A pattern is planned for each input length, and lengths rarely repeat.
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.network, options, providers=["CPUExecutionProvider"])


def _find_window_boundaries(mel: Frames) -> list[int]:
    """Return the frames that split `mel` into equal windows, each moved to the nearby energy minimum."""
    window_count = -(-len(mel) // _WINDOW_FRAMES)
    if window_count < 2:
        return []
    levels = np.convolve(mel.max(axis=1), np.ones(10), "same")
    step, radius = SUBSAMPLING_FACTOR, _MAX_BOUNDARY_SHIFT_FRAMES
    starts = (step * ((index * len(mel) // window_count - radius) // step) for index in range(1, window_count))
    return [start + step * int(levels[start : start + 2 * radius : step].argmin()) for start in starts]
