"""What the trainer asks of a detector, and what the simulator needs to know of one without loading it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, get_args

from pydantic import ValidationInfo, field_validator

from fedcav.components import Component
from fedcav.detectors.sources import checkpoint_files, download
from fedcav.errors import InputError, suggest
from fedcav.layout import Layout, Part
from fedcav.settings import TrainSettings, locate
lazy from fedcav.detectors.checked import CheckedDetector
lazy from fedcav.detectors.checkpoints import read_checkpoint
lazy from fedcav.detectors.transfer import freeze, random_values_note, transfer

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
    backward_passes: float = 2.0
    """What the backward pass costs, in forward ones. Freezing lowers it."""
    frozen_values: int = 0
    """Those that the model holds besides the layout's."""
    notes: Sequence[str] = ()
    """What the user should know of the first weights."""

    @property
    def training_flops(self) -> float:
        """Per image."""
        return self.forward_flops * (1 + self.backward_passes)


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

    Parameters that do not require a gradient are frozen, as is a BatchNorm layer whose scale does not. Buffers in the
    state dictionary are sent and averaged; the others start each job at their first values.
    """

    module: torch.nn.Module
    early_layer: torch.nn.Module
    """One near the input, whose output is a feature map."""
    has_fixed_shapes: bool = False
    """Whether `forward` and `loss` never read a value back to the host, so that a CUDA graph can replay them."""
    frozen_buffers: Collection[str] = ()
    """The names of buffers that need not be sent, since training leaves them as they are."""
    notes: Sequence[str] = ()
    """Set by `Model.assemble`."""

    @property
    def layers(self) -> list[torch.nn.Module]:
        """From input to output, as `freeze` counts them."""
        return list(self.module.children())

    def own_name(self, name: str) -> str:
        """The name here of a checkpoint's tensor, for a network that other libraries name otherwise."""
        return name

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
    """Keys of `train` whose default this model changes. They go with its optimiser, and lapse with another."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions that define the network. A new version of one retires what the cache holds of it."""

    weights: str | None = None
    """A checkpoint's file or folder, a published one's name, or `published` for this model's own. Default: random."""
    freeze: int | list[Part] = 0
    """Neither trained nor sent: this many layers from the input, or parts, such as `backbone` or `[backbone, neck]`."""

    @classmethod
    def published(cls) -> dict[str, str]:
        """The address of each checkpoint that `weights` can name."""
        return {}

    @classmethod
    def own_published(cls, name: str) -> str | None:
        """Which of those `weights: published` stands for, in the model of this name."""
        return None

    @field_validator("weights", mode="before")
    @classmethod
    def _path_as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, Path) else given

    @field_validator("weights")
    @classmethod
    def _find_weights(cls, given: str | None, info: ValidationInfo) -> str | None:
        """A file of the user's goes before a published one of the same name."""
        if given is None:
            return None
        if not given.strip():
            raise ValueError("is empty. Leave it out for random weights")
        if given == "published":
            if own := cls.own_published(info.data.get("name", "")):
                return own
            raise ValueError("this model has no published weights. Give a checkpoint's path")
        try:
            path = locate(Path(given), info)
        except ValueError as error:
            if given in cls.published():
                return given
            hint = suggest(given, cls.published())
            raise ValueError(f"{error} Nor is it a published name. {hint}" if cls.published() else str(error)) from None
        try:
            checkpoint_files(path)
        except InputError as error:
            raise ValueError(str(error)) from None
        return str(path)

    @field_validator("freeze", mode="before")
    @classmethod
    def _count_or_parts(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given or 0
        if not isinstance(given, list):
            if type(given) is not int or given < 0:
                raise ValueError(f"should be a number of layers, or some of {', '.join(get_args(Part))}")
            return given
        parts = [str(part).strip().lower() for part in given]
        for part in parts:
            if part not in get_args(Part):
                raise ValueError(f"'{part}' is no part. {suggest(part, get_args(Part))}")
        return parts

    def train_settings(self, given: dict[str, Any]) -> TrainSettings:
        """These keys of `train`, over the model's defaults."""
        usual, chosen = self.train_defaults, given.get("optimizer")
        has_lapsed = chosen is not None and usual.get("optimizer", chosen) != chosen
        return TrainSettings.model_validate(given if has_lapsed else usual | given)

    @property
    def stride_px(self) -> int:
        """A frame's height and width must be multiples of this."""
        return 32

    @property
    def input_files(self) -> list[Path]:
        """Those that `assemble` reads. Published weights are downloaded if the cache lacks them."""
        return self._checkpoint_files()

    def _checkpoint_files(self) -> list[Path]:
        if self.weights is None:
            return []
        address = self.published().get(self.weights)
        return [download(self.weights, address)] if address else checkpoint_files(Path(self.weights))

    def assemble(self, classes: list[str]) -> Detector:
        """The detector that is trained: built, given `weights`, and frozen."""
        detector = self._checked_build(classes)
        loaded: set[str] = set()
        notes: list[str] = []
        if self.weights is not None:
            label = self.weights if self.weights in self.published() else Path(self.weights).name
            loaded, notes = transfer(read_checkpoint(self._checkpoint_files()), label, detector, self.name, classes)
        if self.freeze:
            frozen, note = freeze(detector, self.freeze)
            notes.append(note)
            if not_loaded := [name for name in frozen if name not in loaded]:
                notes += random_values_note(not_loaded, detector, self._checked_build(classes))
        detector.notes = notes
        return detector

    def _checked_build(self, classes: list[str]) -> Detector:
        return CheckedDetector(self, classes) if ".py:" in self.name else self.build(classes)

    @abstractmethod
    def build(self, classes: list[str]) -> Detector:
        """A new detector. Weights that it does not load itself are drawn from torch's global generator."""
