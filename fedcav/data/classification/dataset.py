"""A classification dataset, whatever format it was read from, and its decoding into squares of one size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedcav.cache import cached, fingerprint, source_sha256
from fedcav.data.classification.stored import StoredImages, store_images
from fedcav.data.disk_space import refuse_if_no_room
from fedcav.data.stamps import content_sha256
from fedcav.errors import InputError, reading

USES = ("train", "val", "server", "pretraining")
"""The parts of a dataset that a run reads."""
_IMAGES_IN_A_CHUNK = 64


class Pixels(ABC):
    """Where the pixels of all of a dataset's images are. An image is known by its number."""

    channels: int = 3

    @abstractmethod
    def sha256(self, numbers: np.ndarray) -> str:
        """Return a hash that changes when any of these images does."""

    @abstractmethod
    def squares(self, numbers: np.ndarray, side_px: int) -> Iterator[np.ndarray]:
        """Yield these images, one or more at a time, as height × width × channels. Each is stretched to a square."""


@dataclass(eq=False)
class ImageFiles(Pixels):
    """Images with a file each."""

    files: list[str]

    def sha256(self, numbers: np.ndarray) -> str:
        return content_sha256([self.files[number] for number in numbers.tolist()])

    def squares(self, numbers: np.ndarray, side_px: int) -> Iterator[np.ndarray]:
        def decode(chunk: tuple[int, ...]) -> np.ndarray:
            return np.stack([_square_of(Path(self.files[number]), side_px) for number in chunk])

        with ThreadPoolExecutor() as threads:
            yield from threads.map(decode, batched(numbers.tolist(), _IMAGES_IN_A_CHUNK, strict=False), buffersize=16)


@dataclass(eq=False)
class PackedImages(Pixels):
    """Images of one size that a few files hold together."""

    files: list[Path]
    images: np.ndarray
    """Image × height × width × channels, uint8."""

    def __post_init__(self) -> None:
        self.channels = self.images.shape[3]

    def sha256(self, numbers: np.ndarray) -> str:
        names = [file.name for file in self.files]  # they tell how the bytes are read
        return fingerprint([names, content_sha256(list(map(str, self.files))), sha256(numbers.tobytes()).hexdigest()])

    def squares(self, numbers: np.ndarray, side_px: int) -> Iterator[np.ndarray]:
        for number in numbers.tolist():
            image = self.images[number]
            if image.shape[:2] != (side_px, side_px):
                image = _stretched(Image.fromarray(image[..., 0] if self.channels == 1 else image), side_px)
            yield image


def _no_images() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class ClassifiedImages:
    """The classes and the images of a classification dataset. Each of its parts is an array of images' numbers."""

    layout: str
    """The name of the format that was read, such as `CIFAR-10`."""
    classes: list[str]
    """The name of each class, by its number."""
    pixels: Pixels
    labels: np.ndarray
    """The class of every image."""
    train: np.ndarray
    """The training images. In a run, those that a partition gives to the clients."""
    val: np.ndarray = field(default_factory=_no_images)
    """The validation images. In a run, those that the model is scored on."""
    test: np.ndarray = field(default_factory=_no_images)
    """The test images of the files. A run that is scored on these has them as its `val`."""
    server: np.ndarray = field(default_factory=_no_images)
    """In a run, the training images that the server holds. They are not in `train`."""
    pretraining: np.ndarray = field(default_factory=_no_images)
    """The images that `model.pretrain` trains on. They are not in `train`."""
    tracks: np.ndarray | None = None
    """For every image, a number that it shares with other shots of the same object, if the files tell."""
    skipped: dict[str, int] = field(default_factory=dict)
    """The number of files that were left out, by cause."""
    notes: list[str] = field(default_factory=list)
    """Sentences on how the dataset was read and divided, which a run prints."""

    @cached_property
    def sha256(self) -> str:
        """A hash of the classes, and of the label and the bytes of every image in use, in order."""
        return fingerprint([self.classes, self._digests])

    def main_classes(self) -> np.ndarray:
        """Return the class of each training image, by which partitions deal them."""
        return self.labels[self.train]

    def decode(self, use: str, side_px: int) -> StoredImages:
        """Return the images of one of `USES` as squares. They are decoded once, and then read from the cache."""
        numbers: np.ndarray = getattr(self, use)
        shape = (side_px, side_px, self.pixels.channels)

        def build(folder: Path) -> None:
            refuse_if_no_room(folder, len(numbers), shape)
            store_images(folder, self.pixels.squares(numbers, side_px), self.labels[numbers])

        folder = cached("images", [self._digests[use], shape, source_sha256(__file__)], build)
        return StoredImages(folder, shape, np.arange(len(numbers)))

    @cached_property
    def _digests(self) -> dict[str, list[str]]:
        return {
            use: [self.pixels.sha256(numbers), sha256(self.labels[numbers].tobytes()).hexdigest()]
            for use in USES
            if len(numbers := getattr(self, use))
        }


def _square_of(path: Path, side_px: int) -> np.ndarray:
    with reading(path, Image.DecompressionBombError, ValueError), Image.open(path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{path}: has more than 8 bits a channel. Scale it to 8 bits first.")
        picture.draft(None, (4 * side_px, 4 * side_px))
        return _stretched(ImageOps.exif_transpose(picture).convert("RGB"), side_px)


def _stretched(picture: Image.Image, side_px: int) -> np.ndarray:
    return np.asarray(picture.resize((side_px, side_px), Image.Resampling.BILINEAR)).reshape(side_px, side_px, -1)
