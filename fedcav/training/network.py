"""What the trainer asks of a neural network, and what the simulator needs to know of one without loading it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
lazy import torch

from fedcav.layout import Layout, Part
from fedcav.settings import TrainSettings

LEAST_EXAMPLES_FOR_STATISTICS = 4
"""Normalisation statistics are not measured on fewer examples than this."""
EXAMPLES_NORMALISED_TOGETHER = 64
"""The most examples in one pass that measures them."""

type AnyBatch = tuple[Any, ...]
"""Several examples on the device. The first item is the network's input; the rest is whatever its loss reads."""


@dataclass(frozen=True)
class ModelCard(Layout):
    """A model's tensors, and its cost for one shape of input."""

    forward_flops: float
    """Per example; a multiply-add counts as two."""
    activation_bytes: int
    """Per example: the float32 tensors that the forward pass keeps for the backward one."""
    classes: int = 1
    feature_channels: int = 1
    """The channels of the finest feature map."""
    backward_passes: float = 2.0
    """What the backward pass costs, in forward ones. Freezing lowers it."""
    frozen_values: int = 0
    """How many values the model holds besides the layout's."""
    notes: Sequence[str] = ()
    """What the user should know of the first weights."""

    @property
    def training_flops(self) -> float:
        """The forward and the backward pass, per example."""
        return self.forward_flops * (1 + self.backward_passes)


class Network(ABC):
    """A torch module with its batches, its loss and its predictions. It lives in a worker.

    Parameters that do not require a gradient are frozen, as is a BatchNorm layer whose scale does not. Buffers in the
    state dictionary are sent and averaged; the others start each job at their first values.
    """

    module: torch.nn.Module
    """The torch module whose weights are trained and sent."""
    has_fixed_shapes: bool = False
    """Whether `forward` and `loss` never read a value back to the host, so that a CUDA graph can replay them."""
    steps_on_mean: bool = False
    """Whether the optimiser gets the gradient of a batch's mean loss, as is usual, or of its sum, as a YOLO's does."""
    frozen_buffers: Collection[str] = ()
    """The names of buffers that need not be sent, since training leaves them as they are."""
    is_partly_frozen: bool = False
    """Whether the user froze layers, whose backward pass the vehicles are then spared."""
    class_count: int = 1
    """How many classes it tells apart."""
    notes: Sequence[str] = ()
    """Sentences on its first weights, for the run's notes."""

    @abstractmethod
    def part_of(self, name: str) -> Part:
        """Return the part that the tensor of this name belongs to."""

    @abstractmethod
    def collate(
        self, examples: Sequence[Any], settings: TrainSettings, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Return the examples of one training step as arrays on the host, with any random choices made from `rng`."""

    @abstractmethod
    def training_batch(self, *collated: torch.Tensor) -> AnyBatch:
        """Return the batch that the arrays of `collate` stand for, once they are on the device."""

    @abstractmethod
    def plain_batch(self, examples: Sequence[Any], device: torch.device) -> AnyBatch:
        """Return these examples as a batch on the device, with no augmentation."""

    @abstractmethod
    def forward(self, inputs: torch.Tensor, /) -> Any:
        """Return the module's output for a batch's input, in whatever form `loss` takes it."""

    @abstractmethod
    def loss(self, output: Any, batch: Any, progress: torch.Tensor) -> torch.Tensor:
        """Return the scalar to minimise: a mean times the batch's size. With annealing `progress` goes from 0 to 1."""

    @abstractmethod
    def predict(self, inputs: torch.Tensor, /) -> list[np.ndarray]:
        """Return a prediction for each example of a batch's input, in the form that the task scores."""

    @abstractmethod
    def export(self, path: Path, imgsz: int) -> None:
        """Save the weights at `path`, and beside it whatever else is needed to load them. `imgsz` is `train.imgsz`."""

    def feature_channels(self, output: Any) -> int:
        """Return the number of channels of the finest feature map in an output of `forward`."""
        return 1
