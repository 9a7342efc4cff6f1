"""The interface of a model: the `model` section of a scenario, which builds a detector."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic import Field, ValidationInfo, field_validator

from fedcav.components import Component
from fedcav.data.settings import MAX_IMAGES, Where
from fedcav.detectors.detector import Detector, Output
from fedcav.detectors.sources import checkpoint_files, download
from fedcav.errors import InputError, suggest
from fedcav.installed import needs_training_libraries
from fedcav.layout import Part
from fedcav.settings import Settings, TrainSettings, locate
from fedcav.training.network import ModelCard
lazy from fedcav.detectors.checked import CheckedDetector
lazy from fedcav.detectors.checkpoints import read_checkpoint
lazy from fedcav.detectors.transfer import freeze, random_values_note, transfer

__all__ = ["Detector", "Model", "Output"]


class Pretraining(Settings):
    """Central training before the run. It is done once, and is the same for every seed and every cell of a sweep."""

    where: Where = {}
    """The camera's frames for pretraining are drawn in this weather and light. With a dataset, these are the attributes
    of the images that are taken."""
    frames: int = Field(1200, ge=1, le=MAX_IMAGES)
    """The model is pretrained on this many frames, or on at most that many of a dataset's training images. No client
    gets those."""
    epochs: int = Field(8, ge=1, le=10_000)
    """Pretraining makes this many passes over the frames. The learning rate is annealed over them."""
    batch: int = Field(8, ge=1, le=4096)
    """A step of pretraining takes at most this many frames."""
    lr0: float | None = Field(None, gt=0, le=10)
    """Pretraining peaks at this learning rate. The default is the model's usual one."""


class ModelSettings(Component):
    """The `model` section, as far as detectors and classifiers share it."""

    train_defaults: ClassVar[dict[str, Any]] = {}
    """Keys of `train` whose default this model changes. They go with its optimiser, and lapse with another."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions that define the network. A new version of one retires what the cache holds of it."""

    weights: str | None = None
    """The model starts from these weights: a checkpoint's file or folder, a published checkpoint's name, or `published`
    for this model's own. By default the weights are random."""
    freeze: int | list[Part] = 0
    """This many layers from the input are neither trained nor sent. You can also name parts, such as `backbone` or
    `[backbone, neck]`."""
    pretrain: Pretraining | None = None
    """This section has the model trained centrally before the run, from `weights` if those are given. By default there
    is no pretraining."""

    @classmethod
    def published(cls) -> dict[str, str]:
        """Return the address of each checkpoint that `weights` can name."""
        return {}

    @classmethod
    def own_published(cls, name: str) -> str | None:
        """Return the checkpoint that `weights: published` stands for in the model of this name, if any."""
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
        """Return the settings of `train` that these keys make, over the model's defaults."""
        usual = self.train_defaults
        chosen = given.get("optimizer")
        has_lapsed = chosen is not None and usual.get("optimizer", chosen) != chosen
        return TrainSettings.model_validate(given if has_lapsed else usual | given)

    @property
    def stride_px(self) -> int:
        """The number that a frame's height and width must be multiples of."""
        return 32

    @property
    def input_files(self) -> list[Path]:
        """The files that `assemble` reads. Published weights are downloaded if the cache lacks them."""
        return self._checkpoint_files()

    def _checkpoint_files(self) -> list[Path]:
        if self.weights is None:
            return []
        address = self.published().get(self.weights)
        return [download(self.weights, address)] if address else checkpoint_files(Path(self.weights))


class Model(ModelSettings):
    """A detector's architecture, which a scenario names as `model`. A subclass defines `build`, and its fields are its
    options."""

    def card_without_torch(self, classes: int, height_px: int, width_px: int) -> ModelCard:
        """Return the detector's size and cost in an install that cannot build it, or raise an `InputError`."""
        raise InputError(needs_training_libraries(f"model.name: measuring '{self.name}'", "Name a built-in YOLO"))

    def assemble(self, classes: list[str]) -> Detector:
        """Return the detector for these classes as it is trained: built, given `weights`, and frozen."""
        detector = self._checked_build(classes)
        loaded: set[str] = set()
        notes: list[str] = []
        if self.weights is not None:
            label = self.weights if self.weights in self.published() else Path(self.weights).name
            loaded, notes = transfer(read_checkpoint(self._checkpoint_files()), label, detector, self.name, classes)
        if self.freeze:
            frozen, note = freeze(detector, self.freeze)
            notes.append(note)
            if not self.pretrain and (not_loaded := [name for name in frozen if name not in loaded]):
                notes += random_values_note(not_loaded, detector, self._checked_build(classes))
        detector.notes = notes
        detector.class_count = len(classes)
        detector.is_partly_frozen = bool(self.freeze)
        return detector

    def _checked_build(self, classes: list[str]) -> Detector:
        return CheckedDetector(self.name, self.build, classes) if ".py:" in self.name else self.build(classes)

    @abstractmethod
    def build(self, classes: list[str]) -> Detector:
        """Return a new detector for these class names. Weights that it does not load come from torch's generator."""
