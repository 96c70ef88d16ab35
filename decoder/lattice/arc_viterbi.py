"""Viterbi alignment within one variant's state chain, run backwards so that one pass from an end scores all starts.

An output frame covers `subsampling_factor` input frames, so a path may advance by that many states at once, but never
by more than three, which would skip a phone. A chain's first and last states always take a frame.

`begin`, `end` and `states` are the fields of `HmmStateSequences`. `variant`, `start` and `stop` have one entry per
segment: its variant, and its half-open range of frames in `scores`, which is (frames, tied states).
"""

import numpy as np

from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile

_NO_PRUNING = -1e30


@jit_compile
def init_backward_viterbi(beta: FloatArray, length: int) -> None:
    """Set `beta[: length + 1]` to the scores after the last frame of a chain of `length` states."""
    for position in range(length):
        beta[position] = -np.inf
    beta[length] = 0.0


@jit_compile
def step_backward_viterbi(
    beta: FloatArray, chain: IntArray, frame_scores: FloatArray, subsampling_factor: int, min_score: float
) -> bool:
    """Extend `beta` in place by one earlier frame, pruning paths below `min_score`.

    `beta[j]` becomes the best score from state j of `chain`, in that frame, to the chain's end.

    Returns:
        Whether any path survives.
    """
    is_active = False
    for position in range(len(chain)):
        score = max(beta[position], beta[position + 1])
        for successor in range(position + 2, min(position + min(subsampling_factor, 3) + 1, len(chain))):
            score = max(score, beta[successor])
        if score >= min_score:
            beta[position] = score + frame_scores[np.uint32(chain[position])]
            is_active = True
        else:
            beta[position] = -np.inf
    beta[len(chain)] = -np.inf
    return is_active


@jit_compile
def score_segments(
    scores: FloatArray,
    variant: IntArray,
    start: IntArray,
    stop: IntArray,
    begin: IntArray,
    end: IntArray,
    states: IntArray,
    subsampling_factor: int = 1,
) -> FloatArray:
    """Return the Viterbi score of each segment. Segments with the same `variant` and `stop` share one pass."""
    segment_scores = np.empty(len(variant))
    beta = np.empty((end - begin).max() + 1)
    radix = len(scores) + 1
    frame, current_pass = 0, (np.int64(-2), np.int64(0))
    for arc in np.argsort(((variant.astype(np.int64) + 1) * radix + stop) * radix - start):
        chain = states[begin[variant[arc]] : end[variant[arc]]]
        if current_pass != (variant[arc], stop[arc]):
            frame, current_pass = stop[arc], (np.int64(variant[arc]), np.int64(stop[arc]))
            init_backward_viterbi(beta, len(chain))
        while frame > start[arc]:
            frame -= 1
            step_backward_viterbi(beta, chain, scores[frame], subsampling_factor, _NO_PRUNING)
        segment_scores[arc] = beta[0]
    return segment_scores


@jit_compile
def align_state_positions(
    scores: FloatArray,
    variant: IntArray,
    start: IntArray,
    stop: IntArray,
    begin: IntArray,
    end: IntArray,
    states: IntArray,
) -> IntArray:
    """Return each frame's index into `states` in the Viterbi alignment of a path of segments."""
    indices = np.zeros(len(scores), np.int32)
    for arc in range(len(variant)):
        chain = states[begin[variant[arc]] : end[variant[arc]]]
        betas = np.empty((stop[arc] - start[arc] + 1, len(chain) + 1))
        init_backward_viterbi(betas[-1], len(chain))
        for step in range(len(betas) - 2, -1, -1):
            betas[step] = betas[step + 1]
            step_backward_viterbi(betas[step], chain, scores[start[arc] + step], 1, _NO_PRUNING)
        position = 0
        for step in range(len(betas) - 1):
            indices[start[arc] + step] = begin[variant[arc]] + position
            if betas[step + 1, position + 1] > betas[step + 1, position]:
                position += 1
    return indices
