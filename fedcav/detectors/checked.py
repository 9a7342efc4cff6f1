"""A plug-in's detector, with everything that it returns checked where it enters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from fedcav.data.augment import Batch
from fedcav.detectors.detector import Detector, Output
from fedcav.errors import InputError
from fedcav.layout import Part
from fedcav.plugins import TERMINATED


class CheckedDetector(Detector):
    """A wrapper that builds the plug-in's detector, and passes every call and every other attribute on to it."""

    def __init__(self, name: str, build: Callable[[list[str]], Detector], classes: list[str]) -> None:
        self._plug_in = name
        self._class_count = len(classes)
        self._inner: Detector = self._call("build", build, classes)
        if not isinstance(self._inner, Detector):
            raise self._refusal("build", self._inner, "a fedcav.detectors.base.Detector")
        module = getattr(self._inner, "module", None)
        if not isinstance(module, nn.Module) or not any(tensor.requires_grad for tensor in module.parameters()):
            raise InputError(f"model: {name}: its detector's `module` is no torch module with a trained parameter")
        self.module = module
        self.has_fixed_shapes = self._inner.has_fixed_shapes
        self.frozen_buffers = self._inner.frozen_buffers

    def __getattr__(self, name: str) -> Any:
        if name == "_inner":  # a copy has none yet
            raise AttributeError(name)
        return getattr(self._inner, name)

    @property
    def layers(self) -> list[nn.Module]:
        layers = self._call("layers", lambda: self._inner.layers)
        if not _is_list_of(layers, nn.Module):
            raise self._refusal("layers", layers, "a list of torch modules")
        return list(layers)

    def own_name(self, name: str) -> str:
        own = self._call("own_name", self._inner.own_name, name)
        if not isinstance(own, str):
            raise self._refusal(f"own_name('{name}')", own, "a tensor's name")
        return own

    def part_of(self, name: str) -> Part:
        part = self._call("part_of", self._inner.part_of, name)
        if not isinstance(part, str) or part not in get_args(Part):
            raise self._refusal(f"part_of('{name}')", part, f"one of {', '.join(get_args(Part))}")
        return part

    def forward(self, images: Tensor) -> Output:
        output = self._call("forward", self._inner.forward, images)
        if not isinstance(output, Output):
            raise self._refusal("forward", output, "a fedcav.detectors.base.Output")
        if not (_is_list_of(output.maps, Tensor) and output.maps and output.maps[0].ndim > 1):
            raise self._refusal("forward, as `maps`,", output.maps, "a list of one or more feature maps")
        return output

    def loss(self, output: Output, batch: Batch, progress: Tensor) -> Tensor:
        loss = self._call("loss", self._inner.loss, output, batch, progress)
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point()):
            raise self._refusal("loss", loss, "a scalar tensor of floats")
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise self._refusal("loss", loss, "one that has a gradient with respect to the trained parameters")
        return loss.reshape(())

    def detect(self, images: Tensor, least_score: float = 0.001, overlap: float = 0.7) -> list[np.ndarray]:
        found = self._call("detect", self._inner.detect, images, least_score, overlap)
        if not isinstance(found, list | tuple) or len(found) != len(images):
            raise self._refusal("detect", found, f"a list with an array for each of the {len(images)} images")
        for rows in found:
            if not isinstance(rows, np.ndarray) or rows.shape[1:] != (6,):
                raise self._refusal("detect, for one image,", rows, "a NumPy array of six columns")
            if len(unknown := np.setdiff1d(rows[:, 5], np.arange(self._class_count))):
                raise self._refusal("detect, as a class,", unknown[0].item(), f"one of 0 to {self._class_count - 1}")
        return list(found)

    def export(self, path: Path, imgsz: int) -> None:
        self._call("export", self._inner.export, path, imgsz)

    def _call[T](self, name: str, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except SystemExit as error:
            if error.code == TERMINATED:
                raise
            raise InputError(f"model: {self._plug_in}: {name} called sys.exit({error.code!r})") from None

    def _refusal(self, call: str, found: object, wanted: str) -> InputError:
        return InputError(f"model: {self._plug_in}: {call} returned {_described(found)}. It should return {wanted}.")


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple | nn.ModuleList | nn.Sequential) and all(
        isinstance(one, kind) for one in value
    )


def _described(value: object) -> str:
    if isinstance(value, Tensor | np.ndarray):
        return f"{'a tensor' if isinstance(value, Tensor) else 'an array'} of shape {tuple(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    return repr(value) if isinstance(value, str | int | float | None) else f"an object of type {type(value).__name__}"
