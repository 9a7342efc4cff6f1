"""A network whose trained tensors are all views of one buffer, so that a swap, a clip or a step is one operation."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from fedcav.detectors.base import Detector
from fedcav.layout import Layout, TensorInfo


class FlatWeights:
    def __init__(self, detector: Detector, device: torch.device) -> None:
        module = self._module = detector.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._norms = {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.BatchNorm2d)}
        found = []
        for name, tensor in module.named_parameters():
            if tensor.requires_grad:
                kind = "kernel" if tensor.ndim > 1 else "norm" if name.rpartition(".")[0] in self._norms else "bias"
                found.append((TensorInfo(name, tuple(tensor.shape), kind, detector.part_of(name)), tensor))  # type: ignore[arg-type]
        # Kernels of one shape lie together, to be stepped as a stack. Odd sizes go last, so the rest stay aligned.
        found.sort(key=lambda pair: (pair[0].kind != "kernel", pair[0].size % 16 != 0, pair[0].shape))
        self.leaves: list[Tensor] = [tensor for _, tensor in found]
        for name, norm in self._norms.items():
            norm.momentum = 1.0  # it holds the last batch's statistics, and the trainer averages them
            for key in ("running_mean", "running_var") * norm.weight.requires_grad:
                tensor = getattr(norm, key)
                found.append(
                    (
                        TensorInfo(
                            f"{name}.{key}", tuple(tensor.shape), "statistic", detector.part_of(f"{name}.{key}")
                        ),
                        tensor,
                    )
                )
        self.layout = Layout(tuple(info for info, _ in found))
        start = -(-self.layout.parameters // 16) * 16  # cuDNN reads the statistics in aligned blocks
        self.values = torch.zeros(start + self.layout.statistics, device=device)
        """The parameters, a little padding, and the statistics."""
        self.parameters, self.statistics = self.values[: self.layout.parameters], self.values[start:]
        sizes = self.layout.sizes[len(self.leaves) :].tolist()
        for (_, tensor), view in zip(found, [*self.views(self.parameters), *self.statistics.split(sizes)], strict=True):
            tensor.data = view.copy_(tensor.data)

    def read(self) -> np.ndarray:
        return torch.cat([self.parameters, self.statistics]).cpu().numpy()

    def write(self, weights: np.ndarray) -> None:
        self.parameters.copy_(torch.from_numpy(weights[: self.layout.parameters]))
        self.statistics.copy_(torch.from_numpy(weights[self.layout.parameters :]))

    def views(self, vector: Tensor) -> list[Tensor]:
        """Of a vector as long as the parameters: one for each, in its shape."""
        parts = vector.split([leaf.numel() for leaf in self.leaves])
        return [
            part.view(len(leaf), *leaf.shape[2:], -1).movedim(3, 1) if leaf.ndim == 4 else part.view(leaf.shape)
            for part, leaf in zip(parts, self.leaves, strict=True)
        ]

    def train_only(self, parts: Collection[str] | None) -> None:
        """Enter training mode. The other parts get no gradient, and their BatchNorm keeps its statistics."""
        self._module.train()
        for info, tensor in zip(self.layout.tensors, self.leaves, strict=False):
            tensor.requires_grad_(parts is None or info.part in parts)
        for norm in self._norms.values():
            norm.train(norm.weight.requires_grad)
            norm.num_batches_tracked.zero_()  # type: ignore[union-attr]
