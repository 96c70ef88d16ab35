"""The conversation networks: `base` fine-tuned on running speech, and a faster student of it."""

import torch

from decoder.training.neural.base import Base
from decoder.training.neural.large import Large


class Conversation(Base):
    """The architecture of `base`, with fine-tuning learning rates and twice the share of running speech."""

    pretrained = None
    batch_frames = 2000
    learning_rate = 3e-4
    top_layer_learning_rate = 1e-4
    running_speech_factor = 2.0


class ConversationFast(Conversation):
    """The encoder of `large` at half the frame rate above its convolutions."""

    width, depth, channels = Large.width, Large.depth, Large.channels
    head_count, feed_forward_width = Large.head_count, Large.feed_forward_width
    full_rate_layer_count = 0
    learning_rate = 1.5e-3
    top_layer_learning_rate = 5e-4

    def initialize_from(self, large: Large) -> None:
        """Copy the weights of `large`. Both embeddings of a frame pair start as its one, and `detail` as zero."""
        weights = self.state_dict() | large.state_dict()
        for kind in ("weight", "bias"):
            weights[f"back.1.{kind}"] = torch.cat([weights[f"back.1.{kind}"]] * 2)
            weights[f"detail.1.{kind}"] = torch.zeros_like(weights[f"detail.1.{kind}"])
        self.load_state_dict(weights)
