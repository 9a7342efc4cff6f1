"""MNIST and its look-alikes (Fashion-MNIST, KMNIST, EMNIST, QMNIST), in IDX files that may be gzipped."""

import gzip
import re
import string
from math import prod
from pathlib import Path

import numpy as np

from fedcav.data.classification.dataset import ClassifiedImages, PackedImages
from fedcav.data.classification.listing import listing_of
from fedcav.errors import InputError, reading

SIDE_PX = 28
TRAINING_IMAGES = re.compile(r"(.*)train-images[-.]idx3-ubyte(?:\.gz)?")
"""The name of the file that stands for a dataset. What comes before `train` is the same in its other files."""
_TYPES = {0x08: "u1", 0x0C: ">i4"}
_MAX_BYTES = 2_000_000_000
_MAX_CLASSES = 10_000
_FASHION = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
_NAMES = {
    "fashion": _FASHION.split(","),
    "kmnist": ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"],
    "emnist-letters-": ["", *string.ascii_lowercase],
    "emnist-byclass-": list(string.digits + string.ascii_uppercase + string.ascii_lowercase),
    "emnist-bymerge-": list(_MERGED),
    "emnist-balanced-": list(_MERGED),
}
"""The classes, by a word in the names of the files or of their folder. Other datasets' classes are numbers."""


def read(training_images: Path) -> ClassifiedImages:
    """Return the dataset whose training images are in this file."""
    folder = training_images.parent
    prefix = training_images.name.rpartition("train-images")[0]
    others = listing_of(folder).others

    def beside(pattern: str) -> Path:
        whole = re.compile(rf"{re.escape(prefix)}{pattern}[-.]idx\d-(?:ubyte|int)(?:\.gz)?")
        if name := next(filter(whole.fullmatch, others), None):
            return folder / name
        raise InputError(f"{training_images}: no file beside it has a name that begins with {prefix}{pattern}")

    files = [training_images, beside("train-labels"), beside("(t10k|test)-images"), beside("(t10k|test)-labels")]
    train_images, train_labels = _pair(*files[:2])
    test_images, test_labels = _pair(*files[2:])
    if train_images.shape[1:] != test_images.shape[1:]:
        raise InputError(f"{files[2]}: its images have another size than those of {training_images.name}")
    images = np.concatenate([train_images, test_images])[..., None]
    if prefix.startswith("emnist"):
        images = images.swapaxes(1, 2)  # it stores them mirrored on the diagonal
    used, labels = np.unique(np.concatenate([train_labels, test_labels]), return_inverse=True)
    place = f"{(folder.parent if folder.name == 'raw' else folder).name} {prefix}".lower()
    names = next((names for word, names in _NAMES.items() if word in place and used[-1] < len(names)), None)
    classes = [names[number] if names else str(number) for number in used.tolist()]
    train, test = np.split(np.arange(len(labels)), [len(train_labels)])
    return ClassifiedImages("MNIST", classes, PackedImages(files, images), labels, train, test=test)


def _pair(images_file: Path, labels_file: Path) -> tuple[np.ndarray, np.ndarray]:
    images = _array(images_file)
    labels = _array(labels_file)
    labels = labels[:, 0] if labels.ndim == 2 else labels  # QMNIST's further columns describe the writer
    if images.ndim != 3 or images.dtype != np.uint8:
        raise InputError(f"{images_file}: should hold grey images, with a byte for each pixel")
    if labels.shape != images.shape[:1] or not 0 <= labels.min() <= labels.max() < _MAX_CLASSES:
        raise InputError(f"{labels_file}: should hold a class for each of the {len(images):,} in {images_file.name}")
    return images, labels.astype(np.int64)


def _array(path: Path) -> np.ndarray:
    with reading(path), gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 3:
            raise InputError(f"{path}: not an IDX file. It may be a failed download, or gzipped without .gz.")
        kind = np.dtype(_TYPES[magic[2]])
        shape = [int.from_bytes(file.read(4)) for _ in range(magic[3])]
        size_bytes = kind.itemsize * prod(shape)
        if not 0 < size_bytes <= _MAX_BYTES:
            raise InputError(f"{path}: its header promises {size_bytes:,} bytes, but 1 to {_MAX_BYTES:,} can be read")
        if len(content := file.read(size_bytes)) < size_bytes:
            raise InputError(f"{path}: ends after {len(content):,} of the {size_bytes:,} bytes that its header gives")
    return np.frombuffer(content, kind).reshape(shape)
