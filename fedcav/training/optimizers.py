"""The optimisers of a local job, and the learning rate over the run."""

import math
from collections import defaultdict
from typing import Any

import torch

from fedcav.settings import TrainSettings

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024): takes singular values to about 0.7–1.2
_NEWTON_SCHULZ_STEPS = 5
_MOST_ROWS = 64  # larger kernels are orthogonalised in blocks: the cost grows with the cube of this
_HOLD = 0.4


def learning_rate(settings: TrainSettings, progress: float) -> float:
    """The peak rate for the first 40 % of the run, then a straight line down to `lrf` of it."""
    assert settings.lr0 is not None
    fallen = min(1.0, max(0.0, (progress - _HOLD) / (1 - _HOLD)))
    return settings.lr0 * (1 - (1 - settings.lrf) * fallen)


def make_optimizers(parameters: list[torch.Tensor], settings: TrainSettings) -> list[torch.optim.Optimizer]:
    """Optimisers with no history. The caller sets their rate before each step."""
    kernels = [tensor for tensor in parameters if tensor.ndim > 1]
    others = {"params": [tensor for tensor in parameters if tensor.ndim <= 1], "weight_decay": 0.0}
    if settings.optimizer == "muon":
        return [Muon(kernels, settings.weight_decay), torch.optim.AdamW([others], fused=True)]
    groups = [{"params": kernels, "weight_decay": settings.weight_decay}, others]
    if settings.optimizer == "adamw":
        return [torch.optim.AdamW(groups, fused=True)]
    return [torch.optim.SGD(groups, momentum=0.937, nesterov=True, fused=True)]


def orthogonalise(blocks: list[torch.Tensor]) -> list[torch.Tensor]:
    """Newton–Schulz on stacks of wide matrices that all have the same number of rows.

    Each step multiplies X by a polynomial in XXᵀ, so every step can run on that small square matrix, for all the
    stacks at once, and touch the wide one only at the start and the end.
    """
    a, b, c = _NEWTON_SCHULZ
    gram = torch.cat([stack @ stack.mT for stack in blocks])
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_(min=1e-20)[:, None, None]
    gram /= squared_norm
    product = None
    for step in range(_NEWTON_SCHULZ_STEPS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor * squared_norm.rsqrt() if product is None else factor @ product
        if step < _NEWTON_SCHULZ_STEPS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return [left @ stack for left, stack in zip(product.split([len(stack) for stack in blocks]), blocks, strict=True)]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised per kernel (outputs × rest) and scaled to the size of an AdamW step.

    torch's own Muon takes only two-dimensional tensors, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, kernels: list[torch.Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_rows = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            if not self.state[kernel]:
                self.state[kernel]["velocity"] = torch.zeros_like(kernel)
            velocity = self.state[kernel]["velocity"]
            torch.add(kernel.grad, velocity, alpha=_MOMENTUM, out=velocity)
            direction = _as_blocks(kernel.grad.add_(velocity, alpha=_MOMENTUM))
            by_rows[direction.shape[1]].append((_as_blocks(kernel), direction))
        for pairs in by_rows.values():
            for (kernel, _), step in zip(pairs, orthogonalise([direction for _, direction in pairs]), strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(step, alpha=group["lr"] * 0.2 * math.sqrt(kernel.shape[2]))


def _as_blocks(kernel: torch.Tensor) -> torch.Tensor:
    """A channels-last kernel, or a plain matrix, as a stack of wide matrices. It is a view, never a copy."""
    matrix = kernel.movedim(1, -1).view(len(kernel), -1)
    matrix = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    rows = max(size for size in range(1, _MOST_ROWS + 1) if len(matrix) % size == 0)
    return matrix.unflatten(0, (-1, rows))
