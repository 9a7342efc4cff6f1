"""How a model's tensors lie in the one float32 vector that is sent, stored and aggregated."""

import math
from collections.abc import Callable, Mapping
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


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: Kind
    part: Part

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    """The trainable parameters, then the statistics. Convolution kernels lie channels last.

    Frozen tensors and BatchNorm's counters are the same everywhere, and are left out.
    """

    tensors: tuple[TensorInfo, ...]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([tensor.size for tensor in self.tensors], np.int64)

    @cached_property
    def values(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def statistics(self) -> int:
        return sum(tensor.size for tensor in self.tensors if tensor.kind == "statistic")

    @property
    def parameters(self) -> int:
        return self.values - self.statistics

    def only(self, wanted: Callable[[TensorInfo], bool]) -> Layout:
        """The layout of `weights[self.mask(wanted)]`."""
        return Layout(tuple(filter(wanted, self.tensors)))

    def mask(self, wanted: Callable[[TensorInfo], bool]) -> np.ndarray:
        return np.repeat(np.array([wanted(tensor) for tensor in self.tensors], bool), self.sizes)

    def split(self, weights: np.ndarray) -> Arrays:
        """Views of the vector, named and shaped as in the model's state dictionary."""
        named = {}
        for (name, shape, *_), values in zip(self.tensors, np.split(weights, self.sizes.cumsum()[:-1]), strict=True):
            is_kernel = len(shape) == 4
            named[name] = (
                np.moveaxis(values.reshape(shape[0], *shape[2:], -1), 3, 1) if is_kernel else values.reshape(shape)
            )
        return named

    def join(self, named: Mapping[str, np.ndarray]) -> np.ndarray:
        """The reverse of `split`."""
        weights = np.empty(self.values, np.float32)
        for name, view in self.split(weights).items():
            if name not in named or named[name].shape != view.shape:
                found = f"has shape {named[name].shape}" if name in named else "is missing"
                raise ValueError(f"tensor '{name}' should have shape {view.shape}, but {found}")
            view[...] = named[name]
        return weights
