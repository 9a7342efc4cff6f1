"""The optimisers of a local job, and the learning rate over the run."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from fedcav.layout import Layout
from fedcav.settings import TrainSettings

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024): takes singular values to about 0.7–1.2
_NEWTON_SCHULZ_STEPS = 5
_MOST_ROWS = 64  # larger kernels are orthogonalised in blocks: the cost grows with the cube of this
_HOLD = 0.4


def learning_rate(settings: TrainSettings, progress: float) -> float:
    """`lr0`; or with annealing, that for the first 40 % of the run and then a straight line down to `lrf` of it."""
    assert settings.lr0 is not None
    if settings.lrf is None:
        return settings.lr0
    fallen = min(1.0, max(0.0, (progress - _HOLD) / (1 - _HOLD)))
    return settings.lr0 * (1 - (1 - settings.lrf) * fallen)


class Optimizer:
    """SGD, AdamW or Muon on a flat vector. The rate is a tensor and the state is made once, for CUDA graphs."""

    def __init__(self, layout: Layout, parameters: Tensor, gradient: Tensor, settings: TrainSettings) -> None:
        assert settings.momentum is not None
        self._name = settings.optimizer
        self._momentum = settings.momentum
        self._decay = settings.weight_decay
        kernels = layout.only(lambda tensor: tensor.kind == "kernel")
        self._kernels = slice(kernels.values)
        self._others = slice(kernels.values, None)
        self._parameters = parameters
        self._gradient = gradient
        self.state = {
            "velocity": torch.zeros_like(parameters),
            "squares": torch.zeros_like(parameters if self._name == "adamw" else parameters[self._others]),
            "counts": parameters.new_zeros(2),
        }
        self._stacks: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for pair in zip(_as_stacks(parameters, kernels), _as_stacks(gradient, kernels), strict=True):
            self._stacks[pair[0].shape[1]].append(pair)

    def step(self, rate: Tensor) -> None:
        """Move the parameters by one step at this learning rate. It may overwrite the gradient."""
        for group, (span, decay) in enumerate(((self._kernels, self._decay), (self._others, 0.0))):
            values = self._parameters[span]
            gradient = self._gradient[span]
            velocity = self.state["velocity"][span]
            if not len(values):
                continue
            options: dict[str, Any] = {"fused": True, "lr": rate, "weight_decay": decay, "maximize": False}
            if self._name == "sgd":
                options |= {"momentum": self._momentum, "nesterov": self._momentum > 0, "dampening": 0.0}
                sgd([values], [gradient], [velocity if self._momentum else None], **options)
            elif self._name == "muon" and span is self._kernels:
                self._muon(values, gradient, velocity, rate)
            else:
                squares = self.state["squares"][span if self._name == "adamw" else slice(None)]
                options |= {"beta1": self._momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
                adamw([values], [gradient], [velocity], [squares], [], [self.state["counts"][group]], **options)

    def _muon(self, kernels: Tensor, gradient: Tensor, velocity: Tensor, rate: Tensor) -> None:
        """Nesterov momentum, orthogonalised per kernel (outputs × rest) and scaled to the size of an AdamW step.

        torch's own Muon takes only two-dimensional tensors, one at a time.
        """
        torch.add(gradient, velocity, alpha=self._momentum, out=velocity)
        gradient.add_(velocity, alpha=self._momentum)
        kernels.mul_(1 - rate * self._decay)
        for pairs in self._stacks.values():
            factors = orthogonalising_factors([direction for _, direction in pairs], rate)
            for (stack, direction), factor in zip(pairs, factors, strict=True):
                stack.baddbmm_(factor, direction, alpha=-0.2 * math.sqrt(stack.shape[2]))


def orthogonalising_factors(blocks: list[Tensor], scale: Tensor | float = 1.0) -> Sequence[Tensor]:
    """For stacks of wide matrices X with the same number of rows, the square F that make FX / `scale` orthogonal.

    Each Newton–Schulz step multiplies X by a polynomial in XXᵀ, so every step can run on that small square matrix, for
    all the stacks at once.
    """
    a, b, c = _NEWTON_SCHULZ
    gram = torch.cat([stack @ stack.mT for stack in blocks])
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_(min=1e-20)[:, None, None]
    gram /= squared_norm
    product = None
    for step in range(_NEWTON_SCHULZ_STEPS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor * (scale * squared_norm.rsqrt()) if product is None else factor @ product
        if step < _NEWTON_SCHULZ_STEPS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return product.split([len(stack) for stack in blocks])


def _as_stacks(vector: Tensor, kernels: Layout) -> list[Tensor]:
    """Views of all the kernels as wide blocks. Each is blocks × rows × columns, and holds kernels of one shape."""
    stacks: list[Tensor] = []
    start = 0
    for shape, alike in groupby(tensor.shape for tensor in kernels.tensors):
        size = (count := len(list(alike))) * math.prod(shape)
        matrices = vector[start : start + size].view(count, shape[0], -1)
        start += size
        is_wide = matrices.shape[1] <= matrices.shape[2]
        matrices = matrices if is_wide else matrices.mT
        rows = max(rows for rows in range(1, _MOST_ROWS + 1) if matrices.shape[1] % rows == 0)
        blocks = matrices.unflatten(1, (-1, rows))
        stacks += [blocks.flatten(0, 1)] if is_wide else blocks.unbind()  # transposed kernels make no single view
    return stacks
