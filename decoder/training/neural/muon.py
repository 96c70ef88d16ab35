"""The Muon optimizer. The implementation in torch needs bfloat16, which most CPUs only emulate."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from decoder.training.neural.network import has_bfloat16

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.02
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """SGD with Nesterov momentum and orthogonalized updates, for weight matrices."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(matrices, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every matrix that has a gradient. `closure` is ignored."""
        [group] = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is not None:
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                velocity.mul_(_MOMENTUM).add_(matrix.grad)
                update = _orthogonalize(matrix.grad + _MOMENTUM * velocity)
                matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update, alpha=group["lr"])


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = (matrix / (torch.linalg.norm(matrix) + 1e-7)).to(torch.bfloat16 if has_bfloat16() else torch.float32)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
