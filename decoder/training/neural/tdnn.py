"""The `small` network: a residual time-delay neural network (TDNN)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.neural import SUBSAMPLING_FACTOR
from decoder.acoustic.tying import StateTying
from decoder.features.logmel import LOG_FLOOR, MEL_BIN_COUNT
from decoder.training.neural.muon import Muon
from decoder.training.neural.network import EMBEDDING_SIZE, Network, create_adam


class _Block(nn.Module):
    def __init__(self, width: int, delay: int) -> None:
        super().__init__()
        self.delay = delay
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(3 * width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        active = functional.relu(self.norm(hidden))
        padded = functional.pad(active, (0, 0, self.delay, self.delay))
        spliced = torch.cat([padded[:, : -2 * self.delay], active, padded[:, 2 * self.delay :]], dim=-1)
        return hidden + functional.linear(spliced, self.mix.weight)


class Tdnn(Network):
    """A stack of residual blocks, each of which splices the frames at offsets 0 and plus or minus its delay."""

    width = 256
    delays: tuple[int, ...] = (1, 1, 2, 3, 4, 5, 2)
    mixed_precision = True

    def __init__(self, tying: StateTying, inputs: int = 2 * SUBSAMPLING_FACTOR * MEL_BIN_COUNT) -> None:
        super().__init__(tying)
        self.front = nn.Linear(inputs, self.width)
        self.blocks = nn.ModuleList(_Block(self.width, delay) for delay in self.delays)
        self.summary = nn.Linear(self.width, self.width)
        self.back = nn.Sequential(nn.LayerNorm(self.width), nn.ReLU(), nn.Linear(self.width, EMBEDDING_SIZE))

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        padded = functional.pad((mel - LOG_FLOOR) / 4, (0, 0, 1, 1)) - 2
        shape = mel.shape[0], -1, SUBSAMPLING_FACTOR * MEL_BIN_COUNT
        pairs = [part.reshape(shape) for part in (padded[:, :-2], padded[:, 2:])]
        return self.embed_frames(torch.cat(pairs, dim=-1))

    def embed_frames(self, inputs: Tensor) -> Tensor:
        """Map `inputs` (batch, output frames, input size) to embeddings."""
        hidden: Tensor = self.front(inputs)
        for depth, block in enumerate(self.blocks):
            if depth == 2:  # The utterance mean informs later layers about the speaker, channel and noise.
                hidden = hidden + self.summary(functional.relu(hidden).mean(dim=1, keepdim=True))
            hidden = block(hidden)
        return self.back(hidden)

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create Muon for the hidden weight matrices, and AdamW for all other parameters."""
        hidden = [parameter for parameter in (self.front.weight, *self.blocks.parameters()) if parameter.ndim == 2]
        others = [parameter for parameter in self.parameters() if all(parameter is not matrix for matrix in hidden)]
        return [Muon(hidden, 0.02), create_adam(others, 3e-3)]
