"""TRAP: a merger network over the phone posteriors of the band networks.

`Trap` is trained in two stages, as by Černocký et al. `JointTrap` is this project's extension.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.acoustic.tying import StateTying
from decoder.training.neural.bands import BandNetworks
from decoder.training.neural.network import EMBEDDING_SIZE, Batch, Network
from decoder.training.neural.tdnn import Tdnn
from decoder.training.trap_forms import TrapConfig

MERGER_WIDTH = 400
_BAND_STAGE_FRACTION = 0.4
"""The fraction of training spent on the band networks, before the merger is trained on their frozen output."""
_PCA_VARIANCE = 0.95
_BAND_LOSS_WEIGHT = 0.2
"""The weight of the band networks' loss in joint training, which keeps their outputs phone posteriors."""
_MEAN_LOG_POSTERIOR = -4.5


def create_trap_network(tying: StateTying, config: TrapConfig) -> Network:
    """Create a randomly initialized TRAP network for `config`."""
    return JointTrap(tying, config) if config.merge == "joint" else Trap(tying, config)


class Trap(Network):
    """Band networks and a merger with one hidden layer, trained in sequence."""

    learning_rate = 5e-3
    batch_frames = 2000
    moments: Tensor
    projection: Tensor
    centre: Tensor

    def __init__(self, tying: StateTying, config: TrapConfig) -> None:
        super().__init__(tying)
        self.config = config
        self.bands = BandNetworks(tying, config)
        input_size = self.bands.output_size // (len(config.operators) if config.merge == "average" else 1)
        self.merger = nn.Sequential(
            nn.Linear(input_size, MERGER_WIDTH), nn.ReLU(), nn.Linear(MERGER_WIDTH, EMBEDDING_SIZE)
        )
        # Running moments of [merger's input, 1], from which its normalization or PCA is fitted between the stages.
        self.register_buffer("moments", torch.zeros(input_size + 1, input_size + 1))
        self.register_buffer("centre", torch.zeros(input_size))
        self.register_buffer("projection", torch.eye(input_size) if config.merge == "pca" else torch.ones(input_size))

    def _flatten_bands(self, log_posteriors: Tensor) -> Tensor:
        if self.config.merge == "average":
            log_posteriors = torch.stack(log_posteriors.chunk(len(self.config.operators))).mean(0)
        return log_posteriors.transpose(0, 1).flatten(1)

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        with torch.no_grad():
            centered = self._flatten_bands(self.bands(mel)) - self.centre
            scaled = centered @ self.projection if self.config.merge == "pca" else centered * self.projection
        return self.merger(scaled).reshape(mel.shape[0], -1, EMBEDDING_SIZE)

    def compute_loss(self, batch: Batch, fraction_done: float) -> Tensor:
        """Return the band networks' loss in the first stage, and the merger's in the second."""
        if fraction_done >= _BAND_STAGE_FRACTION:
            if not self.centre.any():
                self._fit_projection()
            return super().compute_loss(batch, fraction_done)
        log_posteriors = self.bands(batch.mel)
        if fraction_done >= 0.8 * _BAND_STAGE_FRACTION or not self.moments.any():
            inputs = functional.pad(self._flatten_bands(log_posteriors.detach()), (0, 1), value=1.0)
            self.moments.lerp_(inputs.T @ inputs / len(inputs), 0.1)
        return self.bands.compute_loss(log_posteriors, batch.states)

    def _fit_projection(self) -> None:
        moments = self.moments.double() / self.moments[-1, -1]
        mean = moments[-1, :-1]
        covariance = moments[:-1, :-1] - torch.outer(mean, mean)
        self.centre.copy_(mean)
        if self.config.merge == "pca":
            variances, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance))
            keep_mask = variances.cumsum(0) - variances < _PCA_VARIANCE * variances.sum()
            self.projection.copy_(axes * keep_mask / variances.clamp(min=1e-6).sqrt())
        else:
            self.projection.copy_(0.5 / covariance.diagonal().clamp(min=1e-6).sqrt())


class JointTrap(Tdnn):
    """A TRAP network whose merger is a TDNN, trained jointly with the band networks."""

    width = 384
    delays = (1, 2, 4, 3, 5, 1)
    batch_frames = 6000
    mmi_weight = 3.0
    running_speech_factor = 2.0

    def __init__(self, tying: StateTying, config: TrapConfig) -> None:
        bands = BandNetworks(tying, config)
        super().__init__(tying, bands.output_size)
        self.bands = bands

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mel (batch, frames, bins) to embeddings (batch, output frames, EMBEDDING_SIZE)."""
        return self._merge_bands(self.bands(mel), mel)

    def compute_loss(self, batch: Batch, fraction_done: float) -> Tensor:
        """Return the merger's loss plus the weighted loss of the band networks."""
        with self.create_autocast():
            log_posteriors = self.bands(batch.mel)
            embeddings = self._merge_bands(log_posteriors, batch.mel)
        loss = self.compute_output_loss(embeddings, batch)
        return loss + _BAND_LOSS_WEIGHT * self.bands.compute_loss(log_posteriors, batch.states)

    def _merge_bands(self, log_posteriors: Tensor, mel: Tensor) -> Tensor:
        inputs = log_posteriors.transpose(0, 1).reshape(mel.shape[0], -1, self.bands.output_size)
        return self.embed_frames(inputs - _MEAN_LOG_POSTERIOR)
