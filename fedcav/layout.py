"""The layout of a model's tensors in the flat float32 vector that is sent, stored and aggregated."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

Part = Literal["backbone", "neck", "head", "classifier"]
"""`classifier` is the head's last layer, which turns features into class scores."""
Kind = Literal["kernel", "bias", "norm", "statistic"]
"""`norm` is the scale or shift of a BatchNorm or InstanceNorm layer. `statistic` is a running mean or variance, or any
other buffer."""
type Arrays = dict[str, np.ndarray]
"""NumPy arrays by name."""


class TensorInfo(NamedTuple):
    """The description of one of a model's tensors."""

    name: str
    """Its key in the model's state dictionary."""
    shape: tuple[int, ...]
    """Its shape in the model's state dictionary."""
    kind: Kind
    """What it does in its layer."""
    part: Part
    """The part of the model that it belongs to."""

    @property
    def size(self) -> int:
        """The number of values in the tensor."""
        return math.prod(self.shape)


def in_vector_order(parameters: Iterable[TensorInfo]) -> list[TensorInfo]:
    """Return a module's trainable parameters in their order in the vector.

    Kernels of one shape lie together, to be stepped as a stack. Odd sizes go last, so the rest stay aligned.
    """
    return sorted(parameters, key=lambda info: (info.kind != "kernel", info.size % 16 != 0, info.shape))


@dataclass(frozen=True)
class Layout:
    """The order of a model's tensors in a flat weight vector: the trainable parameters, then the statistics.

    Convolution kernels are stored channels last. Frozen tensors and BatchNorm's counters are the same on every client,
    and are left out.
    """

    tensors: tuple[TensorInfo, ...]
    """The tensors, in their order in the vector."""

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of values in each tensor."""
        return np.array([tensor.size for tensor in self.tensors], np.int64)

    @cached_property
    def values(self) -> int:
        """The length of the vector."""
        return int(self.sizes.sum())

    @cached_property
    def statistics(self) -> int:
        """The number of values that are not trained, such as BatchNorm's running means. They end the vector."""
        return sum(tensor.size for tensor in self.tensors if tensor.kind == "statistic")

    @property
    def parameters(self) -> int:
        """The number of trainable values. They begin the vector."""
        return self.values - self.statistics

    def without_statistics(self) -> Layout:
        """Return the layout of the trainable parameters alone."""
        return self.only(lambda tensor: tensor.kind != "statistic")

    def only(self, wanted: Callable[[TensorInfo], bool]) -> Layout:
        """Return the layout of the tensors for which `wanted` is true, which is that of `weights[mask(wanted)]`."""
        return Layout(tuple(filter(wanted, self.tensors)))

    def mask(self, wanted: Callable[[TensorInfo], bool]) -> np.ndarray:
        """Return a boolean vector that marks the values of the tensors for which `wanted` is true."""
        return np.repeat(np.array([wanted(tensor) for tensor in self.tensors], bool), self.sizes)

    def split(self, weights: np.ndarray) -> Arrays:
        """Return views of the vector `weights`, named and shaped as in the model's state dictionary."""
        named = {}
        for (name, shape, *_), values in zip(self.tensors, np.split(weights, self.sizes.cumsum()[:-1]), strict=True):
            if len(shape) == 4:  # a convolution's kernel
                named[name] = np.moveaxis(values.reshape(shape[0], *shape[2:], -1), 3, 1)
            else:
                named[name] = values.reshape(shape)
        return named

    def join(self, named: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the vector that holds the `named` tensors. This is the inverse of `split`.

        Raises:
            ValueError: If a tensor is missing or has the wrong shape.
        """
        weights = np.empty(self.values, np.float32)
        for name, view in self.split(weights).items():
            if name not in named or named[name].shape != view.shape:
                found = f"has shape {named[name].shape}" if name in named else "is missing"
                raise ValueError(f"tensor '{name}' should have shape {view.shape}, but {found}")
            view[...] = named[name]
        return weights
