"""The `large` network: the Whisper tiny encoder, fine-tuned on the tied states."""

import torch
from torch import Tensor

from decoder.training.neural.network import create_adam
from decoder.training.neural.whisper import WhisperNetwork

_FROZEN_LAYER_COUNT = 1
_ENCODER_LEARNING_RATE = 3e-4


class Large(WhisperNetwork):
    """A Whisper tiny encoder with every layer at the full frame rate."""

    pretrained = "openai/whisper-tiny.en"
    width, depth, channels, head_count, feed_forward_width = 384, 4, 384, 6, 1536
    batch_frames = 2400

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        hidden = self.apply_convolutions(mel)
        positions = torch.arange(hidden.shape[1], device=mel.device)
        return self.back(self.layers(hidden + self.encode_positions(positions)))

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create optimizers for the head and for the unfrozen layers."""
        head = [*self.back.parameters(), *self.output.parameters()]
        encoder = self.layers[_FROZEN_LAYER_COUNT:].parameters()
        return [create_adam(head, self.learning_rate), create_adam(encoder, _ENCODER_LEARNING_RATE)]
