"""What the trainer asks of a detector, and what the simulator needs to know of one without loading it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from fedcav.components import Component
from fedcav.layout import Layout, Part

if TYPE_CHECKING:
    import numpy as np
    import torch

    from fedcav.data.augment import Batch


@dataclass(frozen=True)
class ModelCard(Layout):
    """A model's tensors, and its cost at one frame shape."""

    forward_flops: float
    """Per image; a multiply-add counts as two."""
    activation_bytes: int
    """Per image: the float32 tensors that the forward pass keeps for the backward one."""
    classes: int = 1
    feature_channels: int = 1
    """Of the finest feature map."""


class Output(NamedTuple):
    """One forward pass, in training or in evaluation mode."""

    maps: list[torch.Tensor]
    """The feature maps that the head reads, finest first: batch × channels × height × width."""
    predictions: list[torch.Tensor]
    """The head's raw boxes and class scores."""
    own: Any
    """Whatever else the detector's loss needs."""


class Detector(ABC):
    """A network with its loss and decoding. It lives in a worker.

    Parameters that do not require a gradient are frozen, as is a BatchNorm layer whose scale does not.
    """

    module: torch.nn.Module
    early_layer: torch.nn.Module
    """One near the input, whose output is a feature map."""
    has_fixed_shapes: ClassVar[bool] = False
    """Whether `forward` and `loss` never read a value back to the host, so that a CUDA graph can replay them."""

    @abstractmethod
    def part_of(self, name: str) -> Part:
        """The part that the tensor of this name belongs to."""

    @abstractmethod
    def forward(self, images: torch.Tensor) -> Output: ...

    @abstractmethod
    def loss(self, output: Output, batch: Batch, progress: torch.Tensor) -> torch.Tensor:
        """The scalar to minimise: a mean times the number of images. `progress` runs from 0 to 1 over the run."""

    @abstractmethod
    def detect(self, images: torch.Tensor, least_score: float = 0.001, overlap: float = 0.7) -> list[np.ndarray]:
        """For each image, a row per detection: left, top, right, bottom (pixels), score, class.

        `overlap` is the IoU above which the weaker of two is suppressed, in a detector that needs that.
        """

    @abstractmethod
    def export(self, path: Path, imgsz: int) -> None:
        """Save the weights at `path`, and whatever else the detector's own library needs beside it."""


class Model(Component):
    """The detector that is trained."""

    train_defaults: ClassVar[dict[str, Any]] = {}
    """Keys of `train` whose default this model changes."""

    @property
    def stride_px(self) -> int:
        """A frame's height and width must be multiples of this."""
        return 32

    @property
    def input_files(self) -> list[Path]:
        """Those that `build` reads."""
        return []

    @abstractmethod
    def build(self, classes: list[str]) -> Detector:
        """A detector with its first weights. Whatever is random is drawn from torch's global generator."""
