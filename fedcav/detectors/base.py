"""What the trainer asks of a detector, and what the simulator needs to know of one without loading it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedcav.components import Component

if TYPE_CHECKING:
    import numpy as np
    import torch

    from fedcav.data.augment import Batch


@dataclass(frozen=True)
class ModelCard:
    """A model's size, and its cost at one frame shape.

    Weights travel as one float32 vector: the trainable parameters, then the BatchNorm statistics. Frozen tensors and
    integer counters are the same everywhere, and are not sent.
    """

    parameters: int
    statistics: int
    forward_flops: float
    """Per image; a multiply-add counts as two."""
    activation_bytes: int
    """Per image: the float32 tensors that the forward pass keeps for the backward one."""

    @property
    def values(self) -> int:
        return self.parameters + self.statistics


class Detector(ABC):
    """A network with its loss and decoding. It lives in a worker."""

    module: torch.nn.Module

    @abstractmethod
    def loss(self, batch: Batch, progress: float) -> torch.Tensor:
        """The scalar to minimise. `progress` runs from 0 to 1 over the whole run."""

    @abstractmethod
    def detect(self, images: torch.Tensor) -> list[np.ndarray]:
        """For each image, a row per detection: left, top, right, bottom (pixels), score, class."""

    @abstractmethod
    def export(self, path: Path, imgsz: int) -> None:
        """Save the weights in the form that the detector's own library loads."""


class Model(Component):
    """The detector that is trained."""

    @property
    def stride_px(self) -> int:
        """A frame's height and width must be multiples of this."""
        return 32

    @abstractmethod
    def build(self, classes: list[str]) -> Detector:
        """A detector with fresh weights drawn from torch's global generator."""
