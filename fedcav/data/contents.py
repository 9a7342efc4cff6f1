"""A summary of a dataset: its images, boxes and attributes, and what was skipped and why."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcav.data.classification.contents import ClassContents, describe_classes
from fedcav.data.classification.layouts import is_for_classification
from fedcav.data.dataset import SPLITS, LabelledImage, attribute_columns
from fedcav.data.frames import IGNORED, count_boxes
from fedcav.data.readers import read_dataset
from fedcav.data.subsets import notes_on_splits
from fedcav.data.text_table import count_lines, skipped_lines

_MOST_VALUES_SHOWN = 12


@dataclass(frozen=True)
class Counts:
    """The numbers of images and labels in a set of images."""

    images: int
    boxes: dict[str, int]
    """The number of boxes of each class, in the order of the class ids."""
    ignored_regions: int


@dataclass(frozen=True)
class Contents(Counts):
    """The counts of a whole dataset. `fedcav-sim data` prints this object, or `dataclasses.asdict` of it as JSON."""

    layout: str
    splits: dict[str, Counts]
    """The counts of each split that the files give."""
    attributes: dict[str, dict[str, int]]
    """For each attribute, the number of images that have each value."""
    skipped: dict[str, int]
    notes: list[str]

    def __str__(self) -> str:
        columns = {**self.splits, "all": self}
        rows = [("images", [part.images for part in columns.values()])]
        rows += [(f"  {name}", [part.boxes[name] for part in columns.values()]) for name in self.boxes]
        rows += [("ignored regions", [part.ignored_regions for part in columns.values()])]
        lines = count_lines(self.layout, list(columns), rows)
        attributes = [f"{name}: {_listed(counts)}" for name, counts in self.attributes.items()]
        skipped = skipped_lines(self.skipped)
        return "\n\n".join("\n".join(part) for part in (lines, attributes, skipped, self.notes) if part)


def describe_dataset(source: str | Path) -> Contents | ClassContents:
    """Count a dataset's images, and their boxes and attributes or their classes. No image is decoded.

    Raises:
        InputError: Naming the file, the place and the cause.
    """
    if is_for_classification(path := Path(os.path.expanduser(source))):  # noqa: PTH111  (it never raises)
        return describe_classes(path)
    dataset = read_dataset(Path(source))

    def counted(images: list[LabelledImage]) -> Counts:
        boxes = np.concatenate([np.empty((0, 6), np.float32), *(image.boxes for image in images)])
        counts = count_boxes([boxes], len(dataset.classes)).tolist()
        ignored = int((boxes[:, 0] == IGNORED).sum())
        return Counts(len(images), dict(zip(dataset.classes, counts, strict=True)), ignored)

    splits = {name: split for name in SPLITS if (split := getattr(dataset, name))}
    images = list({image.file: image for split in splits.values() for image in split}.values())
    attributes = {name: dict(Counter(values).most_common()) for name, values in attribute_columns(images).items()}
    notes = notes_on_splits(dataset) if len(images) > 1 else dataset.notes
    by_split = {name: counted(split) for name, split in splits.items()}
    whole = counted(images)
    return Contents(
        whole.images, whole.boxes, whole.ignored_regions, dataset.layout, by_split, attributes, dataset.skipped, notes
    )


def _listed(counts: dict[str, int]) -> str:
    if len(counts) > _MOST_VALUES_SHOWN:
        return f"{len(counts):,} values"
    return ", ".join(f"{value} {count:,}" for value, count in counts.items())
