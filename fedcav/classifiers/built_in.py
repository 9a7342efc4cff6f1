"""The settings of the built-in classifiers: a small CNN, and ResNets."""

from typing import Literal

from pydantic import Field
lazy import torch

from fedcav.classifiers.base import Classifier, Problem
from fedcav.classifiers.cards import cnn_card, resnet_card
from fedcav.training.network import ModelCard
lazy from fedcav.classifiers import modules

RESNETS = tuple(f"resnet{depth}" for depth in (8, 20, 32, 44, 56, 110, 18, 34, 50, 101, 152))
Norm = Literal["batch", "group", "none"]


class Cnn(Classifier):
    """Three 3×3 convolutions, each followed by pooling, and then two linear layers."""

    norm: Norm = "batch"
    """This chooses the normalisation layers. `group` suits clients with few classes, or small batches."""
    width: int = Field(16, ge=2, le=1024, multiple_of=2)
    """The first convolution has this many channels. The next two have twice and four times as many."""

    def build(self, problem: Problem) -> torch.nn.Module:
        return modules.cnn(problem.channels, problem.classes, self.width, self.norm)

    def card_without_torch(self, problem: Problem, side_px: int) -> ModelCard:
        return cnn_card(problem.channels, problem.classes, self.width, self.norm, side_px)


class ResNet(Classifier):
    """A residual network (He et al., 2016): one of torchvision's, or one of the paper's narrow ones for CIFAR."""

    norm: Norm = "batch"
    """This chooses the normalisation layers. `group` suits clients with few classes, or small batches."""

    def build(self, problem: Problem) -> torch.nn.Module:
        return modules.resnet(int(self.name.removeprefix("resnet")), *problem, self.norm)

    def card_without_torch(self, problem: Problem, side_px: int) -> ModelCard:
        return resnet_card(int(self.name.removeprefix("resnet")), *problem, self.norm, side_px)
