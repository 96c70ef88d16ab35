"""Lattice-free maximum mutual information (Povey et al., 2016), over tied states at the output frame rate.

The denominator is a bigram over tied states. The numerator is the aligned state sequence, with a time tolerance on
each state. Both allow the same transitions as the search: self-loop, advance, or skip one state.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from decoder.acoustic.neural import SUBSAMPLING_FACTOR
from decoder.acoustic.tying import SILENCE_STATE, STATES_PER_PHONE, UNKNOWN_STATE, WORD_BOUNDARY, StateTying
from decoder.features.logmel import Frames
from decoder.runtime.arrays import BoolArray, IntArray

ACOUSTIC_SCALE = 0.25
"""The scale of an output frame's log likelihoods."""
TOLERANCE_FRAMES = 2
"""The distance, in output frames, by which a state may deviate from its alignment."""
BACKOFF_PROBABILITY = 0.01
"""The probability that the bigram backs off to the unigram."""
SKIP_PENALTY = 0.01
"""The numerator's factor for a skip that the search forbids. Very fast speech has no path without such skips."""
MAX_STEP = 4
_SCORE_RANGE = 30.0


class Bigram(NamedTuple):
    """P(next | state) = seen[state, next] + backoff[next], between consecutive output frames."""

    seen: Frames
    backoff: Frames

    @classmethod
    def estimate(cls, sequences: Iterable[IntArray], state_count: int) -> Bigram:
        """Estimate the bigram from state sequences at the input frame rate."""
        lag = SUBSAMPLING_FACTOR
        pairs = np.concatenate([states[:-lag].astype(int) * state_count + states[lag:] for states in sequences])
        counts = np.bincount(pairs, minlength=state_count**2).reshape(state_count, state_count)
        seen = (1 - BACKOFF_PROBABILITY) * counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        unigram = counts.sum(axis=0) + 1.0
        return cls(seen.astype(np.float32), (BACKOFF_PROBABILITY * unigram / unigram.sum()).astype(np.float32))


class MmiLoss:
    """The LF-MMI loss, computed for a whole batch on one device."""

    def __init__(self, tying: StateTying, bigram: Bigram, log_priors: Frames, device: torch.device) -> None:
        self._tying, self._device = tying, device
        self._log_priors = self._to_device(log_priors)
        self._transitions = self._to_device(bigram.seen + bigram.backoff)
        self._initial = self._to_device(bigram.backoff / BACKOFF_PROBABILITY)

    def compute_loss(self, logits: Tensor, contexts: IntArray) -> Tensor:
        """Return the mean of -log P(numerator | audio) per output frame.

        Args:
            logits: (batch, output frames, states).
            contexts: The aligned context of each frame, (batch, frames). An example whose numerator has no path
                contributes nothing.
        """
        known = self._to_device(self._tying.get_states(contexts[:, ::SUBSAMPLING_FACTOR, None]) != UNKNOWN_STATE)
        scores = ACOUSTIC_SCALE * (logits - self._log_priors) * known
        detached = scores.detach()
        likelihoods = (detached - detached.amax(-1, keepdim=True)).clamp(min=-_SCORE_RANGE).exp()
        initial = self._initial.expand(len(logits), -1)
        log_total, occupancy = _run_forward_backward(
            likelihoods, self._transitions[None], initial, torch.ones_like(initial)
        )
        log_aligned, aligned_occupancy = self._compute_numerator(likelihoods, contexts)
        has_path = log_aligned.isfinite()
        value = torch.where(has_path, log_total - log_aligned, 0).sum()
        gradient = torch.where(has_path[:, None, None], occupancy - aligned_occupancy, 0)
        # A term with this value, whose derivative by the scores is the difference of the occupancies.
        return (value + ((scores - detached) * gradient).sum()) / known.numel()

    def _compute_numerator(self, likelihoods: Tensor, contexts: IntArray) -> tuple[Tensor, Tensor]:
        """Return each example's log total over its aligned state chain, and the occupancies by tied state."""
        indices = np.cumsum(np.diff(contexts, prepend=contexts[:, :1]) != 0, axis=1)
        chain_contexts = np.zeros((len(contexts), indices.max() + 1), int)
        np.put_along_axis(chain_contexts, indices, contexts, axis=1)
        chain = self._to_device(self._tying.get_states(chain_contexts)).long()
        next_is_mandatory = self._to_device(self._is_word_boundary(np.roll(chain_contexts, -1, axis=1)))
        padded = self._to_device(np.pad(indices, ((0, 0), (SUBSAMPLING_FACTOR * TOLERANCE_FRAMES,) * 2), "edge"))
        windows = padded.unfold(1, SUBSAMPLING_FACTOR * (2 * TOLERANCE_FRAMES + 1), SUBSAMPLING_FACTOR)

        index = torch.arange(chain.shape[1], device=self._device)
        step = index - index[:, None]
        violations = (step - 2).clamp(min=0) + (step >= 2) * next_is_mandatory[:, :, None]
        factors = SKIP_PENALTY**violations * ((step >= 0) & (step <= MAX_STEP))
        states = chain[:, None].expand(-1, likelihoods.shape[1], -1)
        allowed = (index >= windows[..., :1]) & (index <= windows[..., -1:])
        # Without the denominator's backoff, forward and backward masses can diverge beyond the range of float32.
        log_total, occupancy = _run_forward_backward(
            (likelihoods.gather(2, states) * allowed).double(),
            (self._transitions[chain[:, :, None], chain[:, None]] * factors).double(),
            (self._initial[chain] * (index == 0)).double(),
            (index == padded[:, -1:]).double(),
        )
        return log_total.float(), torch.zeros_like(likelihoods).scatter_add_(2, states, occupancy.float())

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def _is_word_boundary(self, contexts: IntArray) -> BoolArray:
        phone, left, right, position = np.unravel_index(contexts, self._tying.table.shape)
        is_initial = (left == WORD_BOUNDARY) & (position == 0)
        is_final = (right == WORD_BOUNDARY) & (position == STATES_PER_PHONE - 1)
        return np.asarray((phone != SILENCE_STATE) & (is_initial | is_final))


def _run_forward_backward(
    likelihoods: Tensor, transitions: Tensor, initial: Tensor, final: Tensor
) -> tuple[Tensor, Tensor]:
    """Run the scaled forward and backward recursions as one batch, which halves the kernel launches.

    Args:
        likelihoods: (batch, output frames, states).
        transitions: (1, states, states) if shared, else (batch, states, states).
        initial: Each state's initial weight, (batch, states).
        final: Each state's final weight, (batch, states).

    Returns:
        The log totals (batch), not finite if there is no path, and the occupancies, shaped like `likelihoods`.
    """
    batch_size, frame_count, state_count = likelihoods.shape
    transitions = torch.cat([transitions, transitions.mT])
    shape = (len(transitions), -1, state_count)
    predicted, sums = [torch.cat([initial, final]).reshape(shape)], []
    for frame in torch.cat([likelihoods, likelihoods.flip(1)]).transpose(0, 1).reshape(frame_count, *shape)[:-1]:
        weights = predicted[-1] * frame
        sums.append(weights.sum(-1, keepdim=True))
        predicted.append(torch.bmm(weights / sums[-1], transitions))
    forward, backward = torch.stack(predicted, 2).reshape(2, batch_size, frame_count, state_count)
    occupancy = forward * likelihoods * backward.flip(1)
    totals = occupancy.sum(-1, keepdim=True)
    log_scales = torch.stack(sums).log().sum(0).flatten()[:batch_size]
    return log_scales + totals[:, -1, 0].log(), occupancy / totals
