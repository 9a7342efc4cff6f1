"""The interface of a classifier: the `model` section of a scenario whose images each have one class."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, field_validator
lazy import torch

from fedcav.detectors.base import ModelSettings
from fedcav.errors import InputError
from fedcav.installed import needs_training_libraries
from fedcav.settings import TrainSettings
from fedcav.training.network import ModelCard
lazy from fedcav.classifiers.network import ClassifierNetwork
lazy from fedcav.detectors.checkpoints import read_checkpoint

PerChannel = Annotated[list[Annotated[float, Field(ge=0, le=1000)]], Field(min_length=1, max_length=3)]


class Problem(NamedTuple):
    """What a classifier is built for."""

    classes: int
    channels: int
    side_px: int


class Classifier(ModelSettings):
    """The image classifier that is trained. A subclass defines `build`, and its fields are its options."""

    train_defaults = {"optimizer": "sgd", "momentum": 0.9, "batch": 32, "translate": 0.125, "scale": 0, "colour": 0}

    mean: PerChannel = [0.485, 0.456, 0.406]
    """This number is subtracted from each pixel, on a scale from 0 to 1, before it is divided by `std`. Grey images
    take the average of the three channels' numbers."""
    std: PerChannel = [0.229, 0.224, 0.225]
    """Each pixel is divided by this number. Like `mean`, it is one for all channels, or one each for red, green and
    blue. The defaults are ImageNet's."""

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _one_or_three(cls, given: Any) -> Any:
        if isinstance(given, list) and len(given) == 2:
            raise ValueError("should be one number, or three")
        return [given] if isinstance(given, int | float) else given

    def model_post_init(self, _: Any) -> None:
        if not all(self.std):
            raise ValueError("std should be above zero")
        if self.freeze not in (0, ["backbone"], ["classifier"]):
            raise ValueError("freeze should be `backbone` or `classifier`, which is a classifier's last layer")

    def train_settings(self, given: dict[str, Any]) -> TrainSettings:
        return TrainSettings.model_validate(self.train_defaults | {"border_px": 0} | given)

    @property
    def stride_px(self) -> int:
        """A classifier takes images of any side."""
        return 1

    @property
    def identity(self) -> list[object]:
        """All its settings and code that the network depends on, as plain data."""
        return [self.model_dump(exclude={"pretrain"}), bool(self.pretrain)]

    def card_without_torch(self, problem: Problem, side_px: int) -> ModelCard:
        """Return the size and cost at this resolution in an install that cannot build it, or raise an `InputError`."""
        raise InputError(needs_training_libraries(f"model.name: measuring '{self.name}'", "Name cnn or a ResNet"))

    def assemble(self, problem: Problem) -> ClassifierNetwork:
        """Return the network as it is trained: built, given `weights`, and frozen."""
        network = ClassifierNetwork(self.name, self.build(problem), problem.classes, self.mean, self.std)
        network.probe(torch.zeros(2, problem.channels, problem.side_px, problem.side_px))
        if self.weights is not None:
            network.load(read_checkpoint(self.input_files).tensors, Path(self.weights).name)
        if isinstance(self.freeze, list):
            network.freeze(self.freeze[0], has_weights=bool(self.weights or self.pretrain))
        return network

    @abstractmethod
    def build(self, problem: Problem) -> torch.nn.Module:
        """Return a new module that maps a batch of images to a score for each class. torch is already seeded."""
