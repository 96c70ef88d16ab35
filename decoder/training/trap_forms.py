"""Configurations of the TRAP networks in `neural.trap`. This module does not need torch."""

from dataclasses import dataclass
from typing import Literal

# Rows are frequency and columns are time.
OPERATORS = {
    "G1": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "G2": [[1, 2, 1], [0, 0, 0], [-1, -2, -1]],
    "D1": [[0, 1, 2], [-1, 0, 1], [-2, -1, 0]],
    "D2": [[-2, -1, 0], [-1, 0, 1], [0, 1, 2]],
}


@dataclass(frozen=True)
class TrapConfig:
    """The architecture of a TRAP (temporal pattern) network."""

    operators: tuple[str, ...] = ()
    """Sobel operators applied to the spectrogram first; none for plain TRAPs."""
    networks: Literal["per operator", "per band", "per three bands", "per side"] = "per operator"
    """One network for each operator in each band; for each band; for each three adjacent bands; or one each
    for the past and the future.
    """
    merge: Literal["concatenate", "average", "pca", "joint"] = "concatenate"
    bands: int = 19
    context_frames: int = 50
    """Frames on each side of the center."""
    coefficients: int = 0
    """The number of DCT coefficients that represent each trajectory; 0 for no DCT."""
    width: int = 100


TRAP_CONFIGS = {
    "trap-plain": TrapConfig(),
    "trap-g1": TrapConfig(("G1",)),
    "trap-g2": TrapConfig(("G2",)),
    "trap-diagonals": TrapConfig(("D1", "D2")),
    "trap-merged1": TrapConfig(("G1", "G2")),
    "trap-merged2": TrapConfig(("G1", "G2"), "per band"),
    "trap-average": TrapConfig(("G1", "G2"), merge="average"),
    "trap-pca": TrapConfig(("G1", "G2"), merge="pca"),
    "trap-split": TrapConfig(networks="per side", context_frames=15, coefficients=11, width=500),
    "trap": TrapConfig(
        networks="per three bands", merge="joint", bands=27, context_frames=15, coefficients=12, width=64
    ),
}
