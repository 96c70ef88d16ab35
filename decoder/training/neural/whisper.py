"""The parts of Whisper's encoder (Radford et al., 2022), and their pretrained weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.tying import StateTying
from decoder.features.logmel import MEL_BIN_COUNT
from decoder.training.neural.network import EMBEDDING_SIZE, Network, gather_context

HEAD_WIDTH = 64


class EncoderLayer(nn.Module):
    """A pre-norm Transformer encoder layer."""

    def __init__(self, width: int, head_count: int, hidden_width: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.attention_norm = nn.LayerNorm(width)
        self.queries_keys_values = nn.Linear(width, 3 * head_count * HEAD_WIDTH)
        self.attended = nn.Linear(head_count * HEAD_WIDTH, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        """Apply self-attention and the feed-forward network to `hidden` (batch, frames, width)."""
        projected = self.queries_keys_values(self.attention_norm(hidden))
        heads = projected.reshape(hidden.shape[0], -1, 3, self.head_count, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads.unbind(0))
        hidden = hidden + self.attended(mixed.transpose(1, 2).flatten(2))
        return hidden + self.feed_forward(hidden)


class WhisperNetwork(Network):
    """A Whisper encoder that runs on each utterance's actual length. Subclasses define its dimensions."""

    pretrained: str | None = None
    width: int
    depth: int
    channels: int
    head_count: int
    feed_forward_width: int
    is_pooled = False
    """Whether the upper layers run at half the output frame rate."""

    def __init__(self, tying: StateTying) -> None:
        super().__init__(tying)
        self.first = nn.Linear(3 * MEL_BIN_COUNT, self.channels)
        self.second = nn.Linear(3 * self.channels, self.width)
        sizes = self.width, self.head_count, self.feed_forward_width
        self.layers = nn.Sequential(*(EncoderLayer(*sizes) for _ in range(self.depth)))
        output_size = 2 * EMBEDDING_SIZE if self.is_pooled else EMBEDDING_SIZE
        self.back = nn.Sequential(nn.LayerNorm(self.width), nn.Linear(self.width, output_size))

    def apply_convolutions(self, mel: Tensor) -> Tensor:
        """Apply Whisper's two convolutions, as matrix products because those have fast int8 kernels."""
        taps = range(-1, 2)
        # Whisper's scale is (log10 power + 4) / 4, on which ordinary speech peaks near 1.25.
        hidden = functional.gelu(self.first(gather_context(mel / (4 * math.log(10)) + 1.25, taps).flatten(2)))
        return functional.gelu(self.second(gather_context(hidden, taps, stride=2).flatten(2)))

    def encode_positions(self, positions: Tensor) -> Tensor:
        """Return sinusoidal position encodings of shape (positions, width)."""
        angles = positions[:, None] * 10_000 ** -torch.linspace(0, 1, self.width // 2, device=positions.device)
        return torch.cat([angles.sin(), angles.cos()], dim=1)

    def load_pretrained(self) -> None:
        """Download the `pretrained` checkpoint, if there is one, and load its encoder weights."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        if self.pretrained is None:
            return
        whisper = load_file(hf_hub_download(self.pretrained, "model.safetensors"))
        names = {"first": "conv1", "second": "conv2", "back.0": "layer_norm"}
        for index in range(self.depth):
            layer_names = {
                "attention_norm": "self_attn_layer_norm",
                "attended": "self_attn.out_proj",
                "feed_forward.0": "final_layer_norm",
                "feed_forward.1": "fc1",
                "feed_forward.3": "fc2",
            }
            names |= {f"layers.{index}.{target}": f"layers.{index}.{source}" for target, source in layer_names.items()}
        weights = {}
        for kind in ("weight", "bias"):
            for target, source in names.items():
                tensor = whisper[f"model.encoder.{source}.{kind}"]
                weights[f"{target}.{kind}"] = tensor.transpose(1, 2).flatten(1) if tensor.ndim == 3 else tensor
            for index in range(self.depth):
                parts = [f"model.encoder.layers.{index}.self_attn.{part}_proj.{kind}" for part in "qkv"]
                # The key projection has no bias.
                stacked = torch.cat([whisper.get(part, torch.zeros(self.width)) for part in parts])
                weights[f"layers.{index}.queries_keys_values.{kind}"] = stacked
        self.load_state_dict(self.state_dict() | weights)


def downsample(frames: Tensor) -> Tensor:
    """Average each pair of frames of (batch, frames, width)."""
    return gather_context(frames, range(2), stride=2).mean(dim=2)


def upsample(pairs: Tensor, detail: Tensor) -> Tensor:
    """Split `pairs` (batch, frames / 2, 2 * size) into frames, and add `detail` (batch, frames, size)."""
    return pairs.reshape(pairs.shape[0], -1, EMBEDDING_SIZE)[:, : detail.shape[1]] + detail
