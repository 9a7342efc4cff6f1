"""A checkpoint's tensors and class names, read without running anything that the file holds."""

import json
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fedcav.detectors.sources import CONFIG, format_of
from fedcav.errors import InputError, read_text, reading

_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_HOLDERS = ("ema", "model", "state_dict", "model_state_dict")  # Ultralytics too prefers the moving average


class Checkpoint(NamedTuple):
    """The tensors in a checkpoint, by name."""

    tensors: dict[str, Tensor]
    classes: list[str] | None
    """Its classes, if it names them."""


def read_checkpoint(files: list[Path]) -> Checkpoint:
    tensors: dict[str, Tensor] = {}
    names = None
    for path in files:
        with reading(path, SafetensorError, json.JSONDecodeError):
            if path.name == CONFIG and len(files) > 1:
                config = json.loads(read_text(path))
                names = config.get("id2label", names) if isinstance(config, dict) else names
            elif (kind := format_of(path)) == "safetensors":
                tensors |= load_file(path)
            elif kind == "torch":
                tensors, names = _read_pickled(path)
            else:
                raise InputError(
                    f"{path}: neither safetensors nor a file that PyTorch 1.6 or later saved. "
                    "It may be an export such as ONNX, a Git LFS pointer or a failed download."
                )
    if not tensors:
        raise InputError(f"{files[0]}: holds no named tensors, at its top or under {', '.join(_HOLDERS)}")
    if all(name.startswith("module.") for name in tensors):  # saved from several GPUs
        tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    return Checkpoint(tensors, _class_list(names))


def _class_list(names: object) -> list[str] | None:
    """Names such as `0` and `LABEL_0` only stand in for missing ones."""
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number), number) for number in range(len(names))]
    if not isinstance(names, list) or all(re.fullmatch(r"(LABEL_|class)?\d+", str(name)) for name in names):
        return None
    return [str(name) for name in names]


def _read_pickled(path: Path) -> tuple[dict[str, Tensor], object]:
    try:
        with zipfile.ZipFile(path) as archive:
            top = held = _TensorsOnly(archive).load()
        if isinstance(top, dict):
            held = next((top[key] for key in _HOLDERS if isinstance(top.get(key), dict | _Inert)), top)
        if isinstance(held, _Inert):
            return dict(_module_tensors(held, "")), held.state.get("names")
        named = held.items() if isinstance(held, dict) else ()
        tensors = {str(name): value for name, value in named if isinstance(value, Tensor)}
        return tensors, top.get("names") if isinstance(top, dict) else None
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path}: damaged, cut short or no PyTorch checkpoint ({error})") from None


class _Inert:
    """Stands in for each class and function that a pickle names, and only keeps the state that it is given."""

    state: dict[str, Any] = {}

    def __init__(self, *_: object) -> None:
        pass

    def __call__(self, *_: object) -> _Inert:
        return _Inert()

    def __setstate__(self, state: object) -> None:
        self.state = state if isinstance(state, dict) else {}

    def __setitem__(self, *_: object) -> None:
        pass

    def extend(self, _: object) -> None:
        pass


def _module_tensors(module: _Inert, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for kind in ("_parameters", "_buffers", "_modules"):
        for name, value in module.state.get(kind, {}).items():
            if isinstance(value, Tensor):
                yield prefix + name, value
            elif isinstance(value, _Inert):
                yield from _module_tensors(value, f"{prefix}{name}.")


class _TensorsOnly(pickle.Unpickler):
    """Ultralytics pickles whole networks. This imports nothing for them, so their classes need not even exist."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not pickles:
            raise ValueError("the archive has no data.pkl")
        super().__init__(archive.open(pickles[0]))
        self._archive = archive
        self._root = pickles[0].removesuffix("data.pkl")
        self._storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: Tensor.as_strided(storage, shape, strides, offset)
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})  # a class of its own, since a pickle can alter what it is handed

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, *_ = saved
        if key not in self._storages:
            content = bytearray(self._archive.read(f"{self._root}data/{key}"))
            self._storages[key] = torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)
        return self._storages[key]
