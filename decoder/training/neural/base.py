"""The `base` network: the Whisper base encoder with its upper layers at half the frame rate, trained with MMI."""

import torch
from torch import Tensor, nn

from decoder.acoustic.tying import StateTying
from decoder.training.neural.network import EMBEDDING_SIZE, create_adam
from decoder.training.neural.whisper import WhisperNetwork, downsample, upsample

_LAYER_DECAY = 0.85
"""The factor on the learning rate for each layer below the top one."""


class Base(WhisperNetwork):
    """A Whisper base encoder with a full-rate skip connection, `detail`, around its half-rate layers."""

    pretrained: str | None = "openai/whisper-base"
    width, depth, channels, head_count, feed_forward_width = 512, 6, 512, 8, 2048
    is_pooled = True
    full_rate_layer_count = 2
    """These layers run at the full frame rate. They are frozen, to keep Whisper's coverage of voices."""
    batch_frames = 4000
    learning_rate = 1.5e-3
    top_layer_learning_rate = 2.5e-4
    mmi_weight = 3.0
    mixed_precision = True

    def __init__(self, tying: StateTying) -> None:
        super().__init__(tying)
        self.detail = nn.Sequential(nn.LayerNorm(self.width), nn.Linear(self.width, EMBEDDING_SIZE))

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        hidden, split = self.apply_convolutions(mel), self.full_rate_layer_count
        positions = torch.arange(hidden.shape[1], device=mel.device)
        full_rate = self.layers[:split](hidden + self.encode_positions(positions))
        return upsample(self.back(self.layers[split:](downsample(full_rate))), self.detail(full_rate))

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create optimizers for the head and for each half-rate layer."""
        head = [*self.back.parameters(), *self.detail.parameters(), *self.output.parameters()]
        rate, from_top = self.top_layer_learning_rate, reversed(list(self.layers)[self.full_rate_layer_count :])
        tuned = [create_adam(layer.parameters(), rate * _LAYER_DECAY**depth) for depth, layer in enumerate(from_top)]
        return [create_adam(head, self.learning_rate), *tuned]
