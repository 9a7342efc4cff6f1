"""A summary of a classification dataset: its images of each class, and what was skipped and why."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcav.data.classification.layouts import layout_of
from fedcav.data.classification.subsets import with_test_set
from fedcav.data.dataset import SPLITS
from fedcav.data.settings import EvaluationImages
from fedcav.data.text_table import count_lines, skipped_lines


@dataclass(frozen=True)
class ClassCounts:
    """The number of images in a set, in all and by class."""

    images: int
    classes: dict[str, int]


@dataclass(frozen=True)
class ClassContents(ClassCounts):
    """The counts of a whole dataset. `fedcav-sim data` prints this object, or `dataclasses.asdict` of it as JSON."""

    layout: str
    splits: dict[str, ClassCounts]
    """The counts of each split that the files give."""
    skipped: dict[str, int]
    notes: list[str]

    def __str__(self) -> str:
        columns = {**self.splits, "all": self}
        rows = [("images", [part.images for part in columns.values()])]
        rows += [(f"  {name}", [part.classes[name] for part in columns.values()]) for name in self.classes]
        parts = (count_lines(self.layout, list(columns), rows), skipped_lines(self.skipped), self.notes)
        return "\n\n".join("\n".join(part) for part in parts if part)


def describe_classes(source: Path) -> ClassContents:
    """Count a classification dataset's images. No image file is decoded."""
    dataset = layout_of(source).read()

    def by_class(labels: np.ndarray) -> dict[str, int]:
        return dict(zip(dataset.classes, np.bincount(labels, minlength=len(dataset.classes)).tolist(), strict=True))

    parts = {name: part for name in SPLITS if len(part := getattr(dataset, name))}
    splits = {name: ClassCounts(len(part), by_class(dataset.labels[part])) for name, part in parts.items()}
    notes = with_test_set(dataset, EvaluationImages()).notes
    return ClassContents(len(dataset.labels), by_class(dataset.labels), dataset.layout, splits, dataset.skipped, notes)
