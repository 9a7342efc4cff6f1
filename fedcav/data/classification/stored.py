"""The examples of classification: decoded images in the cache, each with its class."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Labelled(NamedTuple):
    """One image, with its class."""

    image: np.ndarray
    """Height × width × channels, uint8. It may be read-only."""
    label: int


@dataclass(eq=False)
class StoredImages:
    """Some of the images that `store_images` wrote. The pixels are memory-mapped, so any number of them fits."""

    folder: Path
    shape: tuple[int, int, int]
    """An image's height, width and channels."""
    indices: np.ndarray = field(repr=False)
    is_stored = True

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Labelled:
        return Labelled(self._images[self.indices[index]], int(self.labels[index]))

    def __getstate__(self) -> dict[str, object]:
        return {"folder": self.folder, "shape": self.shape, "indices": self.indices}

    def take(self, positions: np.ndarray) -> StoredImages:
        """The images at these positions."""
        return replace(self, indices=self.indices[positions])

    @cached_property
    def labels(self) -> np.ndarray:
        """The class of each image, without reading its pixels."""
        return _mapped(self.folder / "labels.bin").view(np.int64)[self.indices]

    @cached_property
    def _images(self) -> np.ndarray:
        return _mapped(self.folder / "images.bin").reshape(-1, *self.shape)


@lru_cache(8)  # a short job would spend a tenth of its time on mapping the pages again
def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.memmap(path, np.uint8, "r"))


def store_images(folder: Path, images: Iterable[np.ndarray], labels: np.ndarray) -> None:
    """Write images of one shape, which may come several at a time, for `StoredImages` to read."""
    with (folder / "images.bin").open("wb") as file:
        file.writelines(image.tobytes() for image in images)
    labels.astype(np.int64).tofile(folder / "labels.bin")
