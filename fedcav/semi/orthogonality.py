"""FedSTO's penalty, after Bansal et al. (2018): σ(WᵀW − I) + σ(WWᵀ − I), for a kernel as outputs × rest."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedcav.training.flat import FlatWeights


def orthogonality_penalty(flat: FlatWeights, weight: float) -> Callable[..., Tensor]:
    """Over the kernels of the neck and head."""
    pairs = zip(flat.layout.tensors, flat.leaves, strict=False)
    kernels = [kernel for info, kernel in pairs if info.kind == "kernel" and info.part != "backbone"]
    return lambda *_: weight * torch.stack([departure(kernel.movedim(1, -1).flatten(1)) for kernel in kernels]).sum()


def departure(matrix: Tensor, iterations: int = 2) -> Tensor:
    """By power iteration from a random vector. No Gram matrix is formed."""
    total = matrix.new_zeros(())
    for side in (matrix, matrix.T):
        with torch.no_grad():
            vector = normalize(torch.randn(side.shape[1]).to(side.device), dim=0)
            for _ in range(iterations):
                vector = normalize(side @ vector @ side - vector, dim=0)
        total = total + (side @ vector @ side - vector).norm()
    return total
