"""The base class of trainable networks, and shared tensor operations."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.neural import SUBSAMPLING_FACTOR
from decoder.acoustic.tying import UNKNOWN_STATE, StateTying
from decoder.runtime.arrays import IntArray
from decoder.training.neural.mmi import MmiLoss

EMBEDDING_SIZE = 128
_DISTILLATION_WEIGHT = 0.65
"""The weight of the teacher's posteriors in the frame-level loss; the aligned states have the remainder."""


class Batch(NamedTuple):
    """Examples of equal length. There is one output frame per `SUBSAMPLING_FACTOR` frames."""

    mel: Tensor
    """(batch, frames, bins)"""
    states: Tensor
    """(batch, frames)"""
    contexts: IntArray
    """(batch, frames)"""
    teacher_posteriors: Tensor | None = None
    """(batch, output frames, states)"""


class Network(nn.Module):
    """A network whose `forward` maps log-mel (batch, frames, bins) to (batch, output frames, EMBEDDING_SIZE)."""

    learning_rate = 2e-3
    batch_frames = 4000
    mmi_weight = 0.0
    """The weight of the LF-MMI loss, relative to the frame-level loss."""
    mixed_precision = False
    """Whether to train in bfloat16 on a GPU, or on a CPU that supports it."""
    running_speech_factor = 1.0
    """A factor on the sampling weight of running speech among the examples."""

    def __init__(self, tying: StateTying) -> None:
        super().__init__()
        self.output = nn.Linear(EMBEDDING_SIZE, tying.state_count)
        self.mmi: MmiLoss | None = None

    def create_autocast(self) -> torch.autocast:
        """Return an autocast context, which enables bfloat16 if `mixed_precision` and the hardware supports it."""
        weight = self.output.weight
        enabled = self.mixed_precision and (weight.is_cuda or has_bfloat16())
        return torch.autocast(weight.device.type, torch.bfloat16, enabled=enabled)

    @torch.no_grad()
    def compute_posteriors(self, mel: Tensor) -> Tensor:
        """Return state posteriors (batch, output frames, states) for log-mel frames (batch, frames, bins)."""
        with self.create_autocast():
            embeddings = self(mel)
        return functional.softmax(self.output(embeddings.float()), -1)

    def compute_loss(self, batch: Batch, fraction_done: float) -> Tensor:
        """Return the loss on `batch`. `fraction_done` is the training progress from 0 to 1, for staged training."""
        with self.create_autocast():
            embeddings = self(batch.mel)
        return self.compute_output_loss(embeddings, batch)

    def compute_output_loss(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """Apply the output layer to `embeddings`, and combine the cross-entropy, distillation and MMI losses."""
        logits = self.output(embeddings.float())
        log_posteriors = functional.log_softmax(logits, -1)
        loss = compute_frame_cross_entropy(log_posteriors, batch.states)
        if batch.teacher_posteriors is not None:
            loss = loss.lerp(-(batch.teacher_posteriors * log_posteriors).sum(-1).mean(), _DISTILLATION_WEIGHT)
        return loss + self.mmi_weight * self.mmi.compute_loss(logits, batch.contexts) if self.mmi else loss

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create the optimizers, at their peak learning rates. Parameters that none of them holds are frozen."""
        return [create_adam(self.parameters(), self.learning_rate)]


@cache
def has_bfloat16() -> bool:
    """Return whether the CPU supports bfloat16 natively. Emulation is slower than float32."""
    return bool(get_host_cpu_features().get("avx512bf16"))


def create_adam(parameters: Iterable[nn.Parameter], learning_rate: float) -> torch.optim.Optimizer:
    """Create an AdamW optimizer with the hyperparameters that all networks share."""
    return torch.optim.AdamW(parameters, learning_rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True)


def compute_frame_cross_entropy(log_posteriors: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy, ignoring frames of unknown pronunciation.

    Args:
        log_posteriors: Shape (..., batch, output frames, classes).
        labels: Shape (batch, frames). Each output frame is scored against all the frames that it covers.
    """
    labels = labels.reshape(len(labels), -1, SUBSAMPLING_FACTOR).expand(*log_posteriors.shape[:-1], SUBSAMPLING_FACTOR)
    known = labels != UNKNOWN_STATE
    return -(log_posteriors.gather(-1, labels).float() * known).sum() / known.sum().clamp(min=1)


def gather_context(frames: Tensor, offsets: range, stride: int = 1) -> Tensor:
    """Map (batch, time, ...) to context windows (batch, time / stride, offsets, ...), repeating the edge frames."""
    length, device = frames.shape[1], frames.device
    centers = torch.arange(0, length, stride, device=device)
    indices = centers[:, None] + torch.arange(offsets.start, offsets.stop, device=device)
    selected = frames.index_select(1, indices.clamp(min=0).clamp(max=length - 1).flatten())
    return selected.reshape(frames.shape[0], -1, len(offsets), *frames.shape[2:])
