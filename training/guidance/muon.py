"""Muon (Jordan et al. 2024) for convolutions. torch's own takes only matrices, in a precision that CPUs lack."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.92
_SMALLEST = 16_000


def orthogonalised(matrix: Tensor) -> Tensor:
    """The wide matrix with its singular values brought to 1, but for those that are next to nothing."""
    squares, axes = torch.linalg.eigh(matrix @ matrix.T)
    return (axes * (squares.clamp(min=0) + 1e-3 * squares.mean() + 1e-30).rsqrt()) @ axes.T @ matrix


class Muon(torch.optim.AdamW):
    """The large 3x3 convolutions take orthogonalised steps as large as AdamW's would be. The rest take AdamW's."""

    def __init__(self, weights: Sequence[Tensor], *arguments: Any, **options: Any) -> None:
        super().__init__(weights, *arguments, **options)
        self._kernels = [weight for weight in weights if weight.shape[2:] == (3, 3) and weight.numel() > _SMALLEST]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in self._kernels:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
            ahead = weight.grad.lerp(state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(orthogonalised(ahead).view(weight.shape), alpha=-group["lr"] * 0.2 * ahead.shape[1] ** 0.5)
            weight.grad = None
        super().step()
