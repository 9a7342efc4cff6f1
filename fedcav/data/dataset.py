"""A dataset on disk, whatever layout it was read from, and its decoding into frames of one shape."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from fedcav.cache import cached, file_sha256, fingerprint, source_sha256
from fedcav.data.frames import Frame, StoredFrames, frame_shape, store_frames
from fedcav.data.pictures import fit, size_px
from fedcav.data.stamps import stamp
from fedcav.data.vocabulary import UNKNOWN
from fedcav.errors import InputError, suggest

PAD_GREY = 114
NO_AREA = "boxes with no area inside their image"
NO_IMAGE = "labelled images whose file is missing"
NO_LABELS = "images without labels"
REPEATED = "images that a split lists again"
EXPORT_IMAGES = "If the labels were exported without the images, export them again with the images."
SPLITS = ("train", "val", "test")
_DECODED_AT_ONCE = 64


@dataclass(frozen=True, slots=True, eq=False)
class LabelledImage:
    path: Path
    boxes: np.ndarray
    """As `Frame.boxes`, but in shares of the image's width and height."""
    attributes: Mapping[str, str] = field(default_factory=dict)

    def value_of(self, attribute: str) -> str:
        return self.attributes.get(attribute, UNKNOWN)

    def matches(self, where: Mapping[str, Sequence[str]]) -> bool:
        return all(self.value_of(attribute) in values for attribute, values in where.items())


def attribute_columns(images: Sequence[LabelledImage]) -> dict[str, list[str]]:
    """Each attribute that any of the images has, with its value in each."""
    names = sorted({name for image in images for name in image.attributes})
    return {name: [image.value_of(name) for image in images] for name in names}


def refuse_unknown(where: Mapping[str, Sequence[str]], images: Sequence[LabelledImage], key: str) -> None:
    """Refuse the setting `key` if it names an attribute or a value that none of the images has."""
    columns = attribute_columns(images) if where else {}
    for attribute, values in where.items():
        if attribute not in columns:
            hint = suggest(attribute, columns) if columns else "This dataset's labels give no attributes."
            raise InputError(f"{key}: the images have no attribute '{attribute}'. {hint}")
        known = set(columns[attribute])
        if absent := [value for value in values if value not in known]:
            raise InputError(f"{key}: no image has the {attribute} '{absent[0]}'. {suggest(absent[0], sorted(known))}")


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    train: list[LabelledImage]
    val: list[LabelledImage]
    test: list[LabelledImage] = field(default_factory=list)
    """As the files give it. A run that is scored on these has them as its `val`."""
    server: list[LabelledImage] = field(default_factory=list)
    layout: str = ""
    """Such as `KITTI`."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many images or labels were left out, by cause."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what a reader of the results should know."""

    @cached_property
    def sha256(self) -> str:
        """A hash of the classes, and of the labels, attributes and bytes of every image, in order."""
        return fingerprint([self.classes, *map(self._split_sha256, ("train", "val", "server"))])

    def shape(self, long_side_px: int, stride_px: int) -> tuple[int, int]:
        """Height and width of the frames: those of the median aspect. Other images are scaled to fit and padded."""
        return frame_shape(long_side_px, self._median_aspect, stride_px)

    def decode(self, split: str, shape: tuple[int, int]) -> StoredFrames:
        """The `train`, `val` or `server` images, decoded once into the cache."""
        images: list[LabelledImage] = getattr(self, split)

        def frames() -> Iterator[Frame]:
            with ThreadPoolExecutor() as threads:
                for start in range(0, len(images), _DECODED_AT_ONCE):
                    some = images[start : start + _DECODED_AT_ONCE]
                    yield from threads.map(lambda image: fit(image.path, image.boxes, shape, PAD_GREY), some)

        def build(folder: Path) -> None:
            needed_gb, free_gb = 3 * len(images) * shape[0] * shape[1] / 1e9, shutil.disk_usage(folder).free / 1e9
            if needed_gb > free_gb:
                raise InputError(
                    f"data.source: {len(images):,} images of {shape[1]}×{shape[0]} px need {needed_gb:,.1f} GB in "
                    f"{folder.parent}, which has {free_gb:,.1f} GB free. Set FEDCAV_CACHE to a larger disk, or lower "
                    "data.train.max_images or train.imgsz."
                )
            store_frames(folder, frames(), attribute_columns(images))

        return StoredFrames.all_in(cached("frames", [self._split_sha256(split), shape, source_sha256(__file__)], build))

    @cached_property
    def _median_aspect(self) -> float:
        sizes_px = [size_px(image.path) for image in self.train[:: max(1, len(self.train) // 200)]]
        return float(np.median([width / height for width, height in sizes_px]))

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {}

    def _split_sha256(self, split: str) -> str:
        if split not in self._digests:
            images: list[LabelledImage] = getattr(self, split)
            labels = sha256(b"".join(image.boxes.tobytes() for image in images)).hexdigest()
            counts, pixels = [len(image.boxes) for image in images], _files_sha256([image.path for image in images])
            self._digests[split] = fingerprint([pixels, labels, counts, attribute_columns(images)])
        return self._digests[split]


def _files_sha256(paths: list[Path]) -> str:
    """A hash of the files' bytes, which are read again only when one of them has changed."""

    def build(folder: Path) -> None:
        (folder / "sha256").write_text(fingerprint([file_sha256(path) for path in paths]))

    return (cached("hashes", stamp(paths), build) / "sha256").read_text()
