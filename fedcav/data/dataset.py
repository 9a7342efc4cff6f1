"""A dataset on disk, whatever layout it was read from, and its decoding into frames of one shape."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fedcav.cache import cached, fingerprint, source_sha256
from fedcav.data.frames import Frame, StoredFrames, frame_shape, store_frames
from fedcav.errors import InputError, reading

PAD_GREY = 114
_DECODED_AT_ONCE = 64


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    boxes: np.ndarray
    """As `Frame.boxes`, but in shares of the image's width and height."""


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    train: list[LabelledImage]
    val: list[LabelledImage]

    @cached_property
    def sha256(self) -> str:
        """A hash of the classes, the labels and the bytes of every image, in order."""

        def digest(image: LabelledImage) -> str:
            with reading(image.path):
                return sha256(image.path.read_bytes() + image.boxes.tobytes()).hexdigest()

        return fingerprint([self.classes, *([digest(image) for image in split] for split in (self.train, self.val))])

    @cached_property
    def _median_aspect(self) -> float:
        return float(np.median([_aspect(image.path) for image in self.train[:: max(1, len(self.train) // 200)]]))

    def shape(self, long_side_px: int, stride_px: int) -> tuple[int, int]:
        """Height and width of the frames: those of the median aspect. Other images are scaled to fit and padded."""
        return frame_shape(long_side_px, self._median_aspect, stride_px)

    def decode(self, split: str, shape: tuple[int, int]) -> StoredFrames:
        """The `train` or `val` images, decoded once into the cache."""
        images: list[LabelledImage] = getattr(self, split)

        def frames() -> Iterator[Frame]:
            with ThreadPoolExecutor() as threads:
                for start in range(0, len(images), _DECODED_AT_ONCE):
                    yield from threads.map(lambda image: _fit(image, shape), images[start : start + _DECODED_AT_ONCE])

        inputs = [self.sha256, split, shape, source_sha256(__file__)]
        return StoredFrames.all_in(cached("frames", inputs, lambda folder: store_frames(folder, frames())))


def _aspect(path: Path) -> float:
    with reading(path, Image.DecompressionBombError), Image.open(path) as picture:
        turned = picture.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return picture.height / picture.width if turned else picture.width / picture.height


def _fit(image: LabelledImage, shape: tuple[int, int]) -> Frame:
    """Scale an image to fit this height and width, and centre it on grey."""
    height, width = shape
    with reading(image.path, Image.DecompressionBombError), Image.open(image.path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{image.path}: has more than 8 bits a channel. Scale it to 8 bits first.")
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    zoom = min(width / upright.width, height / upright.height)
    size = max(1, round(upright.width * zoom)), max(1, round(upright.height * zoom))
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    canvas = Image.new("RGB", (width, height), (PAD_GREY,) * 3)
    canvas.paste(upright.resize(size, Image.Resampling.BILINEAR), corner)
    boxes = image.boxes.copy()
    boxes[:, 1:5] = boxes[:, 1:5] * np.tile(size, 2) + np.tile(corner, 2)
    return Frame(np.asarray(canvas), boxes)
