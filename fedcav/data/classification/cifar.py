"""CIFAR-10 and CIFAR-100 in their Python version, which torchvision downloads. Nothing in the pickles is run."""

import pickle
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.data.classification.dataset import ClassifiedImages, PackedImages
from fedcav.errors import InputError, reading

SIDE_PX = 32
_MAX_BYTES = 500_000_000
_FAULTS = (pickle.UnpicklingError, AttributeError, LookupError, MemoryError, OverflowError, TypeError, ValueError)


def read_cifar10(meta: Path) -> ClassifiedImages:
    """Return the dataset whose `batches.meta` this is."""
    batches = [meta.with_name(f"data_batch_{number}") for number in range(1, 6)]
    return _read("CIFAR-10", meta, batches, meta.with_name("test_batch"), "label")


def read_cifar100(meta: Path) -> ClassifiedImages:
    """Return the dataset whose `meta` this is, with its hundred fine classes."""
    return _read("CIFAR-100", meta, [meta.with_name("train")], meta.with_name("test"), "fine_label")


def _read(layout: str, meta: Path, train: list[Path], test: Path, label_key: str) -> ClassifiedImages:
    names = _entries(meta).get(f"{label_key}_names")
    if not (isinstance(names, list) and names):
        raise InputError(f"{meta}: has no list of {label_key}_names")
    classes = list(map(_text, names))
    images, labels = zip(*(_batch(path, f"{label_key}s", len(classes)) for path in (*train, test)), strict=True)
    train_numbers, test_numbers = np.split(np.arange(sum(map(len, labels))), [sum(map(len, labels[:-1]))])
    pixels = PackedImages([*train, test], np.concatenate(images).transpose(0, 2, 3, 1))
    return ClassifiedImages(layout, classes, pixels, np.concatenate(labels), train_numbers, test=test_numbers)


def _batch(path: Path, labels_key: str, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    entries = _entries(path)
    labels = entries.get(labels_key)
    if not (isinstance(labels, list) and all(type(label) is int and 0 <= label < class_count for label in labels)):
        raise InputError(f"{path}: `{labels_key}` should be a list of class numbers from 0 to {class_count - 1}")
    shape = (len(labels), 3, SIDE_PX, SIDE_PX)
    content = getattr(entries.get("data"), "content", None)
    if not (isinstance(content, bytes | bytearray) and len(content) == prod(shape)):
        raise InputError(f"{path}: `data` should hold 3,072 bytes for each of its {len(labels):,} labels")
    return np.frombuffer(content, np.uint8).reshape(shape), np.array(labels, np.int64)


def _entries(path: Path) -> dict[str, Any]:
    with reading(path, *_FAULTS), path.open("rb") as file:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {_MAX_BYTES:,} bytes for a file of CIFAR")
        return {_text(key): value for key, value in _Unpickler(file, encoding="bytes").load().items()}


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _Array:
    """Stands in for a pickled NumPy array, and for its type. It only keeps the bytes."""

    def __init__(self, content: object = None, *_: object) -> None:
        self.content = content

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        is_by_columns = state[3] is True
        self.content = None if is_by_columns else state[-1]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Array
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in an old protocol
            return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"names {module}.{name}, which no file of CIFAR does. It was not run.")
