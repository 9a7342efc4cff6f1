"""One optimiser step, the same on every device: render, forward, loss, backward, clip, update."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedcav.data.augment import Batch, render
from fedcav.detectors.base import Detector, Output
from fedcav.settings import TrainSettings
from fedcav.training.flat import FlatWeights
from fedcav.training.optimizers import Optimizer


class Labeller(Protocol):
    """Gives a batch other labels than its own."""

    state: dict[str, Tensor]

    def label(self, batch: Batch) -> Batch: ...

    def follow(self, values: Tensor) -> None:
        """Called with the weights after each step."""


@dataclass(frozen=True)
class Terms:
    """What a method changes in plain training. Penalties are per image, as papers state them."""

    parts: tuple[str, ...] | None = None
    """Only these are trained. The rest stay bit-identical."""
    pull: float = 0.0
    """μ in (μ / 2) ‖w − w₀‖², where w₀ is the weights before the first step."""
    offset: np.ndarray | None = None
    """Added to each gradient."""
    sums_gradients: bool = False
    penalties: tuple[Callable[[Output, Batch], Tensor], ...] = ()
    labeller: Labeller | None = None


class Step:
    """Everything that a step reads or writes is allocated once, and `begin` resets it for the next job."""

    def __init__(self, detector: Detector, flat: FlatWeights, settings: TrainSettings) -> None:
        self._detector, self._flat, self._clip_norm = detector, flat, settings.clip_norm
        self._gradient = torch.zeros_like(flat.parameters)
        self._gradients = flat.views(self._gradient)
        self._optimizer = Optimizer(flat.layout, flat.parameters, self._gradient, settings)
        self._in_bf16 = resolve_precision(settings.precision, flat.values.device) == "bf16"
        self.statistics = torch.zeros_like(flat.statistics)
        self.losses = flat.values.new_zeros(2)
        """Sums over the images, of their batch's loss per image and of its square."""
        self._terms = Terms()

    @cached_property
    def gradient_sum(self) -> Tensor:
        return torch.zeros_like(self._gradient)

    @cached_property
    def _first(self) -> Tensor:
        return torch.zeros_like(self._gradient)

    @cached_property
    def _offset(self) -> Tensor:
        return torch.zeros_like(self._gradient)

    @cached_property
    def _is_trained(self) -> Tensor:
        return torch.zeros_like(self._gradient, dtype=torch.bool)

    def begin(self, terms: Terms) -> dict[str, Tensor]:
        """Returns every tensor that steps change, which is all that a checkpoint needs."""
        self._terms, flat = terms, self._flat
        flat.train_only(terms.parts)
        if terms.pull or terms.parts:
            self._first.copy_(flat.parameters)
        if parts := terms.parts:
            trained = flat.layout.mask(lambda tensor: tensor.part in parts)[: flat.layout.parameters]
            self._is_trained.copy_(torch.from_numpy(trained))
        if terms.offset is not None:
            self._offset.copy_(torch.from_numpy(terms.offset))
        sums = self._optimizer.state | {"losses": self.losses}
        sums |= {"gradient_sum": self.gradient_sum} if terms.sums_gradients else {}
        for tensor in sums.values():
            tensor.zero_()
        self.statistics.copy_(flat.statistics)
        return (
            sums
            | {"values": flat.values, "statistics": self.statistics}
            | (terms.labeller.state if terms.labeller else {})
        )

    @property
    def graph_key(self) -> object:
        """None when a step cannot be replayed."""
        terms = self._terms
        if terms.penalties or terms.labeller or not self._detector.has_fixed_shapes:
            return None
        return id(self), terms.parts, terms.pull > 0, terms.offset is None, terms.sums_gradients

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self._gradient.device.type, torch.bfloat16, self._in_bf16, cache_enabled=False)

    def __call__(self, pixels: Tensor, changes: Tensor, targets: Tensor, scalars: Tensor) -> None:
        terms, flat, (rate, progress, freshness, pull) = self._terms, self._flat, scalars
        batch, count = Batch(render(pixels, changes), targets), len(pixels)
        if terms.labeller:
            batch = terms.labeller.label(batch)
        flat.spread_buffers()
        with self.precision():
            output = self._detector.forward(batch.images)
        loss = self._detector.loss(output, batch, progress)
        self._differentiate(sum((count * penalty(output, batch) for penalty in terms.penalties), loss))
        with torch.no_grad():
            self.losses += torch.stack([loss, loss.square() / count])
            gradient = self._gradient
            if terms.sums_gradients:
                self.gradient_sum.add_(gradient, alpha=1 / count)
            if terms.pull:
                gradient.addcmul_(flat.parameters - self._first, pull, value=count)
            if terms.offset is not None:
                gradient.add_(self._offset, alpha=count)
            if self._clip_norm:
                gradient.mul_((self._clip_norm / (gradient.dot(gradient).sqrt() + 1e-6)).clamp(max=1))
            self._optimizer.step(rate)
            if terms.parts:
                torch.where(self._is_trained, flat.parameters, self._first, out=flat.parameters)
            flat.statistics.copy_(self.statistics.lerp_(flat.statistics, freshness))
            flat.gather_buffers()
            if terms.labeller:
                terms.labeller.follow(flat.values)

    def _differentiate(self, loss: Tensor) -> None:
        pairs = [
            (leaf, view) for leaf, view in zip(self._flat.leaves, self._gradients, strict=True) if leaf.requires_grad
        ]
        found = torch.autograd.grad(loss, [leaf for leaf, _ in pairs], materialize_grads=True)
        if self._terms.parts:
            self._gradient.zero_()
        torch._foreach_copy_([view for _, view in pairs], found)


def resolve_precision(precision: str, device: torch.device) -> str:
    """`auto` is bfloat16 where the hardware multiplies it itself. Emulated, it is many times slower than float32."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return "bf16" if features.get("avx512_bf16") or features.get("amx_bf16") else "fp32"
