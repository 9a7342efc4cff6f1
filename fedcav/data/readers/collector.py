"""Gathers labels in pixels into a `Dataset`, and counts what is left out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fedcav.data.dataset import EXPORT_IMAGES, NO_AREA, NO_IMAGE, NO_LABELS, REPEATED, SPLITS, Dataset, LabelledImage
from fedcav.data.frames import IGNORED
from fedcav.errors import InputError

UNLISTED = "labelled images that neither train.txt nor val.txt lists"
UNKNOWN_LINES = "lines of train.txt or val.txt that name nothing"
_MOST_BAD_BOXES = 10
_MOST_BAD_SHARE = 0.2


class Collector:
    """A dataset under construction. A reader adds its images, and counts in `skipped` what it leaves out."""

    def __init__(self, layout: str, classes: Iterable[str] = ()) -> None:
        self._layout = layout
        self._ids = {name: index for index, name in enumerate(dict.fromkeys(classes))}
        self._splits: dict[str, dict[Path, LabelledImage]] = {split: {} for split in SPLITS}
        self._boxes = 0
        self._farthest_px = 0.0
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []

    def class_id(self, name: str) -> int:
        """Return the id of the class of this name. A new name becomes a new class."""
        return self._ids.setdefault(name, len(self._ids))

    def add(
        self, split: str, path: Path, rows: ArrayLike, size: Sequence[float], attributes: dict[str, str], labels: Path
    ) -> None:
        """Add an image to a split.

        Args:
            split: `train`, `val` or `test`.
            path: The image file.
            rows: For each box its class id, and its left, top, right and bottom in pixels.
            size: The width and height in pixels that the boxes refer to.
            attributes: What the labels say of the whole image.
            labels: The label file, which errors name.
        """
        given = np.array(rows, float).reshape(-1, 5)
        if not np.isfinite(given).all():
            raise InputError(f"{labels}: a box of {path.name} has a coordinate that is not a finite number")
        if min(size) <= 0:
            raise InputError(f"{labels}: gives {path.name} a width or height that is not above zero")
        corners = (given[:, 1:] / (*size, *size)).clip(0, 1)
        boxes = np.column_stack([given[:, 0], corners, given[:, 0] != IGNORED]).astype(np.float32)
        boxes = boxes[(boxes[:, 3] > boxes[:, 1]) & (boxes[:, 4] > boxes[:, 2])]
        if earlier := self._splits[split].get(path):
            if not np.array_equal(earlier.boxes, boxes):
                raise InputError(f"{labels}: {path.name} is listed twice, with different boxes")
            self.skipped[REPEATED] += 1
            return
        self.skipped[NO_AREA] += len(given) - len(boxes)
        self._boxes += len(given)
        self._farthest_px = max(self._farthest_px, given[:, 1:].max(initial=0))
        self._splits[split][path] = LabelledImage(path, boxes, attributes)

    def dataset(self, labels: Path, images: Iterable[Path]) -> Dataset:
        """Check the labels as a whole, and return the dataset.

        Args:
            labels: The label file or folder, which errors name.
            images: All image files. Those that were neither added nor skipped as `UNLISTED` count as having no labels.
        """
        if self._boxes and self._farthest_px <= 1:
            raise InputError(f"{labels}: no box reaches past 1, but {self._layout}'s coordinates are in pixels")
        if self.skipped[NO_AREA] > max(_MOST_BAD_BOXES, _MOST_BAD_SHARE * self._boxes):
            raise InputError(
                f"{labels}: {self.skipped[NO_AREA]:,} of {self._boxes:,} boxes have no area inside their image. "
                f"Were the images resized, or are the coordinates not in {self._layout}'s order?"
            )
        train, val, test = (list(split.values()) for split in self._splits.values())
        if self.skipped[NO_IMAGE] and not (train or val or test):
            raise InputError(f"{labels}: found none of its {self.skipped[NO_IMAGE]:,} images. {EXPORT_IMAGES}")
        if not (train or val):
            val, test = test, val
        elif not any(len(image.boxes) for image in test):  # a benchmark withholds these labels
            test = []
        added = {image.file for image in (*train, *val, *test)}
        self.skipped[NO_LABELS] = sum(str(path) not in added for path in images) - self.skipped[UNLISTED]
        skipped = dict(+self.skipped)
        return Dataset(list(self._ids), train, val, test, layout=self._layout, skipped=skipped, notes=self.notes)
