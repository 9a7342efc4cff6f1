"""Class folders, as torchvision's `ImageFolder` reads them: `train/cat/1.jpg`, or `cat/1.jpg` with no split."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np

from fedcav.data.classification.dataset import ClassifiedImages, ImageFiles
from fedcav.data.classification.listing import listing_of
from fedcav.data.pictures import size_px
from fedcav.errors import InputError, suggest

LAYOUT = "Class folders"
MAX_FILES = 4_000_000
_SPLIT = re.compile(r"(?:.*[-_ ])?(train|val|test)(?:ing|id|idation)?(?:[-_ ]?(?:set|data|images))?", re.IGNORECASE)
_MOST_DEPTH = 4
_CLASSES_SAMPLED = 9
_SIDES_PX = (16, 64)


def class_roots(source: Path, most: int | None = None) -> dict[str, Path]:
    """Return each split's folder of class folders. A folder that holds only another is looked through.

    `most` limits how many entries of a folder are looked at.
    """
    root = unwrapped(source, most)
    splits = {name: named[1].lower() for name in listing_of(root, most).folders if (named := _SPLIT.fullmatch(name))}
    if all(split == "train" and not listing_of(root / name, most).folders for name, split in splits.items()):
        return {"train": root}  # a train may be a class, like a bus
    roots: dict[str, Path] = {}
    for name, split in splits.items():
        if (earlier := roots.get(split)) is not None:
            raise InputError(f"{root}: {earlier.name} and {name} are both for '{split}'. Keep only one there.")
        roots[split] = root / name
    if "train" not in roots:
        return {"train": root}
    return {split: unwrapped(folder, most, folder.name) for split, folder in roots.items()}


def usual_side_px(source: Path) -> int:
    """Return the median size of a few classes' first images, within the sizes that a small network takes."""
    root = class_roots(source)["train"]
    folders = listing_of(root).folders[:_CLASSES_SAMPLED]
    firsts = [file for name in folders for file in islice(_images_under(root / name, Counter()), 1)]
    return int(np.clip(np.median([max(size_px(Path(file))) for file in firsts] or 0), *_SIDES_PX))


def read(source: Path) -> ClassifiedImages:
    """Return the dataset in a folder. Its classes are the training split's folders, in the order of their names."""
    roots = class_roots(source)
    skipped = Counter[str]()
    found = {split: _images_by_class(root, skipped) for split, root in roots.items()}
    classes = sorted(found["train"])
    if len(classes) < 2:
        raise InputError(
            f"{roots['train']}: classification needs two or more class folders with images in them, such as "
            f"train/cat/1.jpg, but there {'is one' if classes else 'are none'}. It also reads torchvision's files of "
            "CIFAR, MNIST and GTSRB, once they are unpacked."
        )
    numbers = {name: number for number, name in enumerate(classes)}
    files: list[str] = []
    labels: list[int] = []
    parts = {}
    for split, by_class in found.items():
        first = len(files)
        for name, own in by_class.items():
            if name not in numbers:
                raise InputError(f"{roots[split] / name}: no training image has this class. {suggest(name, classes)}")
            files += own
            labels += [numbers[name]] * len(own)
        parts[split] = np.arange(first, len(files))
    return ClassifiedImages(
        LAYOUT,
        classes,
        ImageFiles(files),
        np.array(labels, np.int64),
        train=parts["train"],
        val=parts.get("val", np.arange(0)),
        test=parts.get("test", np.arange(0)),
        skipped=dict(+skipped),
    )


def unwrapped(folder: Path, most: int | None, only_name: str | None = None) -> Path:
    """Return the folder, or if it holds only another folder of folders, that one."""
    for _ in range(_MOST_DEPTH):
        inside = listing_of(folder, most)
        if len(inside.folders) != 1 or only_name not in (None, inside.folders[0]):
            break
        if not listing_of(folder / inside.folders[0], most).folders:
            break
        folder /= inside.folders[0]
    return folder


def _images_by_class(root: Path, skipped: Counter[str]) -> dict[str, list[str]]:
    inside = listing_of(root)
    skipped["images outside a class folder"] += len(inside.images)
    by_class: dict[str, list[str]] = {}
    room = MAX_FILES
    for name in inside.folders:
        own = list(islice(_images_under(root / name, skipped), room + 1))
        if (room := room - len(own)) < 0:
            raise InputError(f"{root}: holds more than the limit of {MAX_FILES:,} images")
        if own:
            by_class.setdefault(normalize("NFC", name), []).extend(own)  # macOS writes an accent on its own
        else:
            skipped["class folders with no image"] += 1
    return by_class


def _images_under(folder: Path, skipped: Counter[str], above: tuple[Path, ...] = ()) -> Iterator[str]:
    inside = listing_of(folder)
    skipped["files that are not images"] += len(inside.others)
    yield from (f"{folder}{os.sep}{name}" for name in inside.images)
    for name in inside.folders:
        within = (*above, folder.resolve())
        if not any(one.is_relative_to((folder / name).resolve()) for one in within):  # a link may lead back up
            yield from _images_under(folder / name, skipped, within)
