"""Estimation of a speaker's `AffineAdaptation`: the third step of the adaptation loop of Bisikalo et al."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoder.acoustic.adapted import NO_ADAPTATION, AffineAdaptation
from decoder.acoustic.gmm import GmmScorer
from decoder.acoustic.neural import ACOUSTIC_SCALE, NeuralScorer
from decoder.acoustic.tying import SILENCE_STATE, UNKNOWN_STATE
from decoder.features.logmel import Frames
from decoder.runtime.arrays import IntArray

SILENCE_STRIDE = 4
"""One in this many silence frames is kept."""


@dataclass(frozen=True, kw_only=True)
class AffineFitConfig:
    """Options of the minibatch gradient descent in `fit_adaptation`. Frames are the scorer's output frames."""

    max_frames: int = 15_000
    """Larger sets are subsampled."""
    batch_size: int = 256
    """In frames."""
    epochs: int = 3
    """Early stopping is the regularization."""
    min_steps: int = 20
    """For a set of few batches."""
    shift_learning_rate: float = 0.3
    """For `AffineAdaptation.shift`. It decays linearly to 0."""
    state_learning_rate: float = 1.0
    """For `AffineAdaptation.state_weights`. It decays linearly to 0."""
    prior_smoothing: float = 1.0
    """The weight of a uniform state prior relative to the observed one, which keeps unobserved states' scores low."""
    shrinkage_frames: int = 200
    """An adaptation from this many frames is halved, which limits the effect of one outlying recording."""


_DEFAULT_CONFIG = AffineFitConfig()


class LabeledFrames(NamedTuple):
    """Embeddings (frames, dimensions), and the aligned tied state of each."""

    embeddings: Frames
    states: IntArray

    @classmethod
    def from_alignments(cls, alignments: Sequence[tuple[Frames, IntArray]], subsampling_factor: int) -> LabeledFrames:
        """Concatenate (embeddings, state per 10 ms) pairs, dropping `UNKNOWN_STATE` frames and most of the silence."""
        embeddings = np.concatenate([embeddings for embeddings, _ in alignments])
        states = np.concatenate([states[::subsampling_factor] for _, states in alignments])
        is_surplus = (states == SILENCE_STATE) & (np.arange(len(states)) % SILENCE_STRIDE != 0)
        keep_mask = ~is_surplus & (states != UNKNOWN_STATE)
        return cls(embeddings[keep_mask], states[keep_mask])


def fit_adaptation(
    scorer: GmmScorer | NeuralScorer,
    frames: LabeledFrames,
    previous: AffineAdaptation = NO_ADAPTATION,
    *,
    per_state: bool = False,
    config: AffineFitConfig = _DEFAULT_CONFIG,
) -> AffineAdaptation:
    """Minimize the cross-entropy of the aligned states by a few steps of gradient descent.

    Args:
        scorer: The unadapted scorer.
        frames: The speaker's aligned embeddings.
        previous: The speaker's current adaptation.
        per_state: Whether to fit `state_weights` too. `shift` generalizes to unseen words; `state_weights` helps the
            observed words, and takes twelve times the storage.
        config: The optimizer's options.

    Returns:
        The increment to add to `previous`.
    """
    stride = 1 + len(frames.states) // config.max_frames
    embeddings, states = frames.embeddings[::stride], frames.states[::stride]
    frame_count = len(states)
    extended = np.column_stack([embeddings, np.ones(frame_count, np.float32)])
    scores = scorer.compute_state_scores(embeddings)
    if previous.interpolation_weight:
        scores = np.asarray(scores + extended @ previous.compute_matrix(scorer))
    # With the data's own state priors in the softmax, the adaptation does not learn the data's word distribution.
    counts = np.bincount(states, minlength=scores.shape[1]) + config.prior_smoothing * frame_count / scores.shape[1]
    logits = (scores - scores.max(axis=1, keepdims=True)) / ACOUSTIC_SCALE + np.log(counts, dtype=np.float32)

    input_whitening = _compute_whitening(extended.T @ extended / frame_count)
    inputs = extended @ input_whitening
    priors = (counts / counts.sum()).astype(np.float32)
    centered = scorer.score_gradients - (scorer.score_gradients @ priors)[:, None]
    output_whitening = _compute_whitening((centered * priors) @ centered.T)
    outputs = output_whitening @ centered

    rng = np.random.default_rng(0)
    shift = np.zeros((inputs.shape[1], len(outputs)), np.float32)
    state_weights = np.zeros((inputs.shape[1], len(counts)) if per_state else 1, np.float32)
    step_count = max(config.min_steps, config.epochs * frame_count // config.batch_size)
    for step in range(step_count):
        batch = rng.permutation(frame_count)[: config.batch_size]
        adapted = logits[batch] + inputs[batch] @ shift @ outputs + (inputs[batch] @ state_weights if per_state else 0)
        gradient = np.exp(np.maximum(adapted - adapted.max(axis=1, keepdims=True), -30))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(len(batch)), states[batch]] -= 1
        scaled_inputs = inputs[batch].T * np.float32((1 - step / step_count) / len(batch))
        shift -= config.shift_learning_rate * scaled_inputs @ (gradient @ outputs.T)
        state_weights -= config.state_learning_rate * scaled_inputs @ gradient if per_state else 0
    input_map = input_whitening * np.float32(ACOUSTIC_SCALE * frame_count / (frame_count + config.shrinkage_frames))
    state_weights = input_map @ state_weights if per_state else state_weights
    return AffineAdaptation(input_map @ shift @ output_whitening, state_weights)


def _compute_whitening(moments: Frames) -> Frames:
    """Return the inverse square root of a second-moment matrix, damped in the directions of low variance."""
    variances, axes = np.linalg.eigh(moments)
    return np.asarray((axes / np.sqrt(np.maximum(variances, 0) + 0.1 * variances.mean())) @ axes.T, np.float32)
