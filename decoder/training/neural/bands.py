"""The first stage of TRAP: for each critical band, a small network from its time trajectory to phone posteriors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.neural import SUBSAMPLING_FACTOR
from decoder.acoustic.tying import StateTying
from decoder.features.cepstra import build_dct_matrix, build_triangular_filters, hertz_to_bark
from decoder.features.logmel import BIN_FREQUENCIES, LOG_FLOOR, MEL_BIN_COUNT
from decoder.training.neural.network import compute_frame_cross_entropy, gather_context
from decoder.training.trap_forms import OPERATORS, TrapConfig


class BandNetworks(nn.Module):
    """All band networks, with their weights stacked for batched matrix products."""

    filters: Tensor
    kernels: Tensor
    windows: Tensor
    phone_of_state: Tensor

    def __init__(self, tying: StateTying, config: TrapConfig) -> None:
        super().__init__()
        self.config = config
        filters = build_triangular_filters(hertz_to_bark(BIN_FREQUENCIES), config.bands, lowest=0)
        self.register_buffer("filters", torch.from_numpy(filters))
        kernels = torch.tensor([OPERATORS[name] for name in config.operators])
        self.register_buffer("kernels", kernels.reshape(-1, 1, 3, 3) / 4)
        self.register_buffer("windows", _build_windows(config))
        self.register_buffer("phone_of_state", torch.from_numpy(tying.phone_of_state).long())
        count, _, inputs = self.extract_trajectories(torch.zeros(1, SUBSAMPLING_FACTOR, MEL_BIN_COUNT)).shape
        phones = len(tying.phones)
        self.output_size = count * phones
        self.hidden_weight = nn.Parameter(torch.randn(count, inputs, config.width) / inputs**0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(count, 1, config.width))
        self.phone_weight = nn.Parameter(torch.randn(count, config.width, phones) / config.width**0.5)
        self.phone_bias = nn.Parameter(torch.zeros(count, 1, phones))

    def extract_trajectories(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to network inputs (networks, batch * output frames, inputs)."""
        config = self.config
        # Use einsum, because export quantizes every plain product to int8, which is too coarse for power.
        bands = (torch.einsum("btm,mc->btc", mel.exp(), self.filters).log() - LOG_FLOOR / 2)[..., None, :] / 3
        if config.operators:
            image = gather_context(bands[:, :, 0], range(-1, 2)).permute(0, 1, 3, 2).flatten(0, 1)[:, None]
            filtered = functional.conv2d(image, self.kernels)
            bands = filtered.reshape(mel.shape[0], -1, len(config.operators), config.bands - 2)
        context = gather_context(bands, range(-config.context_frames, config.context_frames + 1), SUBSAMPLING_FACTOR)
        traces = context.flatten(0, 1).permute(2, 3, 0, 1)  # (operators, bands, batch * output frames, time)
        if config.networks == "per side":
            center = config.context_frames
            traces = torch.stack([traces[0, ..., : center + 1], traces[0, ..., center:].flip(-1)])
        traces = torch.einsum("sbot,tc->sboc", traces, self.windows) if config.coefficients else traces * self.windows
        match config.networks:
            case "per side":
                return traces.transpose(1, 2).flatten(2)
            case "per band":
                return traces.permute(1, 2, 0, 3).flatten(2)
            case "per three bands":
                return torch.cat([traces[0, :-2], traces[0, 1:-1], traces[0, 2:]], -1)
        return traces.flatten(0, 1)

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to log posteriors (networks, batch * output frames, phones)."""
        with torch.autocast(mel.device.type, enabled=False):
            trajectories = self.extract_trajectories(mel)
        hidden = torch.baddbmm(self.hidden_bias, trajectories, self.hidden_weight).relu()
        return functional.log_softmax(torch.baddbmm(self.phone_bias, hidden, self.phone_weight), -1)

    def compute_loss(self, log_posteriors: Tensor, states: Tensor) -> Tensor:
        """Return the networks' mean cross-entropy against the phones of `states` (batch, frames)."""
        by_example = log_posteriors.reshape(len(log_posteriors), len(states), -1, log_posteriors.shape[-1])
        return compute_frame_cross_entropy(by_example, self.phone_of_state[states])


def _build_windows(config: TrapConfig) -> Tensor:
    """Return a Hamming window, or its rising half for "per side", times the DCT matrix if there is one."""
    window = torch.hamming_window(2 * config.context_frames + 1, periodic=False)
    if config.networks == "per side":
        window = window[: config.context_frames + 1]
    if config.coefficients:
        return window[:, None] * torch.from_numpy(build_dct_matrix(len(window), config.coefficients))
    return window
