"""Merging, dropping and ignoring a dataset's classes."""

from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from fedcav.data.dataset import SPLITS, Dataset, LabelledImage
from fedcav.data.frames import IGNORED
from fedcav.data.settings import ClassSettings
from fedcav.data.vocabulary import class_name
from fedcav.errors import InputError, suggest

_DROPPED = -2


def with_classes(dataset: Dataset, settings: ClassSettings) -> Dataset:
    """Return the dataset with its classes merged, dropped and ignored as `settings` say."""
    if settings == ClassSettings():
        return dataset
    kept, new_ids = renumbered(dataset.classes, settings)

    def relabelled(image: LabelledImage) -> LabelledImage:
        boxes = image.boxes.copy()
        boxes[:, 0] = new_ids[boxes[:, 0].astype(int)]
        boxes[:, 5] *= boxes[:, 0] >= 0
        return LabelledImage(image.file, boxes[boxes[:, 0] != _DROPPED], image.attributes)

    train, val, test, server = (list(map(relabelled, getattr(dataset, split))) for split in (*SPLITS, "server"))
    return replace(dataset, classes=kept, train=train, val=val, test=test, server=server)


def renumbered(classes: list[str], settings: ClassSettings) -> tuple[list[str], np.ndarray]:
    """Return the classes that are left, and each old class's new number. That is negative if it is left out."""
    merged = _merged(classes, settings.merge)
    names = list(dict.fromkeys(merged))
    keep, drop, ignore = (_matching(getattr(settings, key) or [], names, key) for key in ("keep", "drop", "ignore"))
    if both := [name for name in ignore if name in drop]:
        raise InputError(f"data.classes: '{both[0]}' is both dropped and ignored")
    kept = [name for name in keep or names if name not in drop and name not in ignore]
    if not kept:
        raise InputError("data.classes: no class is left")
    ids = dict.fromkeys(ignore, IGNORED) | {name: index for index, name in enumerate(kept)}
    return kept, np.array([*(ids.get(name, _DROPPED) for name in merged), IGNORED])  # so that IGNORED indexes itself


def _merged(classes: list[str], merge: dict[str, list[str]]) -> list[str]:
    """Return the name that each class has after merging."""
    renamed: dict[str, str] = {}
    for new, words in merge.items():
        for old in _matching(words, classes, f"merge.{new}"):
            if renamed.setdefault(old, new) != new:
                raise InputError(f"data.classes.merge: '{old}' is in both '{renamed[old]}' and '{new}'")
    return [renamed.get(name, name) for name in classes]


def _matching(words: list[str], classes: list[str], key: str) -> list[str]:
    """Return the classes that the words of the setting `key` name: exactly, or else by case, synonym or pattern."""
    found = []
    for word in words:
        alike = [name for name in classes if class_name(name) == class_name(word) or fnmatchcase(name, word)]
        if not alike:
            raise InputError(f"data.classes.{key}: there is no class '{word}'. {suggest(word, classes)}")
        found += [word] if word in classes else alike
    return list(dict.fromkeys(found))
