"""The `medium` network: `large` pruned and run at half its frame rate, then distilled from it."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.tying import StateTying
from decoder.training.neural.large import Large
from decoder.training.neural.network import EMBEDDING_SIZE, create_adam
from decoder.training.neural.whisper import HEAD_WIDTH, WhisperNetwork, downsample, upsample

_ENCODER_LEARNING_RATE = 3e-4


class Medium(WhisperNetwork):
    """A pruned `Large` with a full-rate skip connection, `detail`, around its half-rate layers."""

    width, depth, channels, head_count, feed_forward_width = Large.width, Large.depth, 192, 4, 640
    is_pooled = True
    batch_frames = 3200
    learning_rate = 1e-3

    def __init__(self, tying: StateTying) -> None:
        super().__init__(tying)
        self.detail = nn.Linear(self.width, EMBEDDING_SIZE)

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        full_rate = self.apply_convolutions(mel)
        half_rate = downsample(full_rate)
        positions = 2 * torch.arange(half_rate.shape[1], device=mel.device) + 0.5
        half_rate = self.back(self.layers(half_rate + self.encode_positions(positions)))
        return upsample(half_rate, self.detail(full_rate))

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create optimizers for the head and for the encoder."""
        head = [*self.back.parameters(), *self.detail.parameters(), *self.output.parameters()]
        encoder = [*self.first.parameters(), *self.second.parameters(), *self.layers.parameters()]
        return [create_adam(head, self.learning_rate), create_adam(encoder, _ENCODER_LEARNING_RATE)]

    @torch.no_grad()
    def prune_from(self, large: Large, mels: Iterable[Tensor]) -> None:
        """Initialize from `large` by pruning the channels, heads and units that matter least on `mels`."""
        weights = large.state_dict()
        # Each group is: producing layer, consuming layer, each unit's input columns in the consumer, units to keep.
        groups = [("first", "second", torch.arange(3 * large.channels).reshape(3, -1).T, self.channels)]
        for layer in (f"layers.{index}" for index in range(self.depth)):
            heads = torch.arange(self.width).reshape(-1, HEAD_WIDTH)
            neurons = torch.arange(large.feed_forward_width)[:, None]
            groups.append((f"{layer}.queries_keys_values", f"{layer}.attended", heads, self.head_count))
            groups.append((f"{layer}.feed_forward.1", f"{layer}.feed_forward.3", neurons, self.feed_forward_width))
        moments = _compute_input_moments(large, [consumer for _, consumer, _, _ in groups], mels)
        for producer, consumer, units, count in groups:
            affine = torch.column_stack([weights[f"{consumer}.weight"], weights[f"{consumer}.bias"]]).double()
            retained = _select_units(affine, moments[consumer], units, count)
            columns = torch.cat([units[retained].flatten().sort().values, torch.tensor([affine.shape[1] - 1])])
            selected = moments[consumer][columns]
            refitted = torch.linalg.solve(selected[:, columns], selected @ affine.T).T
            weights[f"{consumer}.weight"], weights[f"{consumer}.bias"] = refitted[:, :-1], refitted[:, -1]
            for kind in ("weight", "bias"):
                parameter = weights[f"{producer}.{kind}"]
                by_unit = parameter.unflatten(0, (3 if consumer.endswith("attended") else 1, len(units), -1))
                weights[f"{producer}.{kind}"] = by_unit[:, retained].flatten(0, 2)
        for kind in ("weight", "bias"):
            weights[f"back.1.{kind}"] = torch.cat([weights[f"back.1.{kind}"]] * 2)
            weights[f"detail.{kind}"] = 0 * getattr(self.detail, kind)
        self.load_state_dict(weights)


def _compute_input_moments(network: nn.Module, names: list[str], mels: Iterable[Tensor]) -> dict[str, Tensor]:
    """Return the second moments of [input, 1] for the named layers, damped to be invertible."""
    sums: dict[str, Tensor] = {}

    def accumulate(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        vectors = functional.pad(inputs[0].flatten(0, 1), (0, 1), value=1.0)
        sums[name] = sums.get(name, 0) + (vectors.T @ vectors).double()

    for name in names:
        network.get_submodule(name).register_forward_pre_hook(partial(accumulate, name))
    for mel in mels:
        network(mel)
    return {name: total + 1e-3 * total.diagonal().mean() * torch.eye(len(total)) for name, total in sums.items()}


def _select_units(weight: Tensor, moments: Tensor, units: Tensor, count: int) -> Tensor:
    """Return the indices of `count` units, pruning those whose removal least changes the refitted output."""
    retained = torch.arange(len(units))
    while len(retained) > count:
        columns = torch.cat([units[retained].flatten(), torch.tensor([len(moments) - 1])])
        inverse = torch.linalg.inv(moments[columns][:, columns])
        refitted = inverse @ moments[columns] @ weight.T
        blocks = torch.arange(len(columns) - 1).reshape(len(retained), -1)
        solution = torch.linalg.solve(inverse[blocks[:, :, None], blocks[:, None]], refitted[blocks])
        saliency = (refitted[blocks] * solution).sum((1, 2))
        retained = retained[saliency.argsort(descending=True)[: max(count, int(0.9 * len(retained)))].sort().values]
    return retained
