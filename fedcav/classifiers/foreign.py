"""Classifiers that others define: timm's, and a plain torch module of the user's."""

import inspect
import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import JsonValue
lazy import torch

from fedcav.classifiers.base import Classifier, Problem
from fedcav.errors import InputError, suggest
from fedcav.plugins import load_class, place_in_a_plugin

TIMM = "timm/"
_FIELD_OF_PARAMETER = {
    **dict.fromkeys(("num_classes", "n_classes", "classes"), "classes"),
    **dict.fromkeys(("in_channels", "in_chans", "channels"), "channels"),
    **dict.fromkeys(("image_size", "img_size", "side_px"), "side_px"),
}


class Timm(Classifier):
    """An architecture of timm's, with random weights."""

    libraries = ("timm",)

    arguments: dict[str, JsonValue] = {}
    """These keyword arguments are passed to timm when it creates the model."""

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if not re.fullmatch(r"\w+", self.name.removeprefix(TIMM)):
            raise ValueError("should name an architecture of timm's, with no hub or tag. Give a file as model.weights")
        if fetching := [key for key in self.arguments if key.startswith(("pretrained", "checkpoint", "cache"))]:
            raise ValueError(f"arguments.{fetching[0]} would load weights. Give a file as model.weights")

    def build(self, problem: Problem) -> torch.nn.Module:
        os.environ["HF_HUB_OFFLINE"] = "1"
        timm = import_module("timm")
        name = self.name.removeprefix(TIMM)
        if not timm.is_model(name):
            hint = suggest(name, ["cnn", *timm.list_models()])
            raise InputError(f"model.name: '{name}' is neither a built-in classifier nor one of timm's. {hint}")
        arguments = {"num_classes": problem.classes, "in_chans": problem.channels}
        if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            arguments["img_size"] = problem.side_px
        try:
            return timm.create_model(name, pretrained=False, **(arguments | self.arguments))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"model: timm cannot build '{name}' for {problem.side_px} px: {error}") from None


class OwnModule(Classifier):
    """A user's `torch.nn.Module`. Its constructor is given the classes, channels and size that it has names for."""

    arguments: dict[str, JsonValue] = {}
    """These keyword arguments are passed to the constructor of your own torch module."""
    _kind: type

    def __eq__(self, other: object) -> bool:
        """A worker's copy of the class is another object, but the name of its module is a hash of its source."""
        return isinstance(other, OwnModule) and other.identity == self.identity

    @property
    def identity(self) -> list[object]:
        return [*super().identity, self._kind.__module__]

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        file, _, class_name = self.name.rpartition(":")
        load_class(Path(file), class_name, object)  # without torch, this says what to install
        self._kind = load_class(Path(file), class_name, torch.nn.Module)

    def build(self, problem: Problem) -> torch.nn.Module:
        wanted = inspect.signature(self._kind).parameters
        known = {name: getattr(problem, field) for name, field in _FIELD_OF_PARAMETER.items() if name in wanted}
        try:
            return self._kind(**(known | self.arguments))
        except TypeError as error:
            place = place_in_a_plugin(error)
            raise InputError(f"model: {place}{error}. Its constructor is given model.arguments.") from None
