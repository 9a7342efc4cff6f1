"""Labels in the YOLO form: a text file of boxes or polygons for each image."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fedcav.data.dataset import NO_AREA, NO_IMAGE, NO_LABELS, REPEATED, SPLITS, Dataset, LabelledImage
from fedcav.data.index import indexed
from fedcav.data.pictures import IMAGE_SUFFIXES
from fedcav.data.textfile import parse_lines
from fedcav.data.yolo_config import Listing, read_config
from fedcav.errors import InputError, reading

_REPEATED_LINES = "lines that repeat a box"
_UNLISTED = "labelled images that no split lists"
_NOT_LABELS = re.compile(r"(?i)\..*|(classes|labels|readme.*|train|val|valid|test)\.txt")
_SLACK = 0.01  # labelling tools round a little past the image's edge
_POLYGON_SLACK = 0.5  # the corners of a rotated box may lie well outside


def read_yolo(source: Path) -> Dataset:
    """Read a dataset from its YAML or .data file, or from the folder that holds its YAML file."""
    return read_listing(read_config(source))


def read_listing(listing: Listing) -> Dataset:
    """Read the labels of the listed images, or take them from the cache."""
    with_images = {path.rpartition(os.sep)[0] for paths in listing.images.values() for path in paths}
    images = [Path(folder + os.sep) for folder in with_images]
    names = {f"{folder}{os.sep}": _names_in(folder) for folder in {*images, *map(_label_folder, images)}}
    texts = [folder + name for folder in sorted(names) for name in names[folder] if name[-4:].lower() == ".txt"]
    return indexed(texts, [listing, names], partial(_read, listing))


def _names_in(folder: Path) -> list[str]:
    """Return the names of a folder's files, if it exists. Their order stays while the folder does not change."""
    with reading(folder), suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_file()]
    return []


def _read(listing: Listing) -> Dataset:
    listed = {key: list(map(Path, paths)) for key, paths in listing.images.items()}
    labels = {path: _label_file(path) for paths in listed.values() for path in paths}
    present = {label for label in labels.values() if label.exists()}
    skipped = _unused_labels({image: label for image, label in labels.items() if label in present})
    class_ids = {typed: index for index, typed in enumerate(listing.classes)}
    splits: dict[str, list[LabelledImage]] = {name: [] for name in SPLITS}
    for key, paths in listed.items():
        split = splits[key]
        for path in dict.fromkeys(paths):
            typed = parse_lines(labels[path], lambda line: _box(line, class_ids)) if labels[path] in present else []
            rows = [row for row in typed if row[3] > row[1] and row[4] > row[2]]
            skipped[NO_AREA] += len(typed) - len(rows)
            split.append(LabelledImage(path, np.array(list(dict.fromkeys(rows)), np.float32).reshape(-1, 6)))
            skipped[_REPEATED_LINES] += len(rows) - len(split[-1].boxes)
        skipped[REPEATED] += len(paths) - len(split)
        if any(len(image.boxes) for image in split):
            continue
        if key != "test":
            example = labels[paths[0]]
            raise InputError(f"{listing.file}: no image of '{key}' has a label; expected files like {example}")
        skipped[NO_LABELS] = len(split)  # a benchmark withholds them
        split.clear()
    bare = len({path for key, paths in listed.items() if splits[key] for path in paths if labels[path] not in present})
    notes = [f"Images with no label file, which are taken to show no object: {bare:,}."] if bare else []
    train, val, test = splits.values()
    classes = list(listing.classes.values())
    return Dataset(classes, train, val, test, layout="YOLO", skipped=dict(+skipped), notes=listing.notes + notes)


@lru_cache
def _label_folder(images: Path) -> Path:
    """Return the path of a folder of images with `labels` in place of the last `images`, if it has one."""
    parts = list(images.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == "images":
            parts[index] = {"Images": "Labels", "IMAGES": "LABELS"}.get(parts[index], "labels")
            break
    return Path(*parts)


def _label_file(image: Path) -> Path:
    """Return an image's label file: in its folder of labels, or else beside it."""
    folders = _label_folder(image.parent), image.parent
    places = [folder / (image.stem + suffix) for folder in folders for suffix in (".txt", ".TXT")]
    return next((place for place in places if place.exists()), places[0])


def _unused_labels(labels: dict[Path, Path]) -> Counter[str]:
    """Count, by cause, the other label files in the folders of these images' own."""
    stems: dict[Path, set[str]] = defaultdict(set)
    for images, folder in {(image.parent, label.parent) for image, label in labels.items()}:
        with reading(images):
            stems[folder] |= {path.stem for path in images.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES}
    used = set(labels.values())
    return Counter(
        _UNLISTED if path.stem in stems[folder] else NO_IMAGE
        for folder in sorted(stems)
        for path in sorted(folder.glob("*.[tT][xX][tT]"))
        if path not in used and not _NOT_LABELS.fullmatch(path.name)
    )


def _box(line: str, class_ids: dict[int, int]) -> tuple[float, ...]:
    """Return a line of a label file as a row of `LabelledImage.boxes`."""
    fields = line.split()
    try:
        kind, *values = map(float, fields)
    except ValueError:
        raise ValueError(f"expected numbers with spaces between them, found '{' '.join(fields)[:80]}'") from None
    if len(values) == 5 and fields[5].isdecimal():  # the id of a track, which CVAT adds
        values.pop()
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"expected 'class x y width height' or a class and a polygon, found {len(fields)} numbers")
    if not kind.is_integer() or int(kind) not in class_ids:
        span = f"{min(class_ids)} to {max(class_ids)}"
        raise ValueError(f"class {fields[0]} is not one of the {len(class_ids)} named, {span}")
    slack = _SLACK if len(values) == 4 else _POLYGON_SLACK
    if not all(-slack <= value <= 1 + slack for value in values):
        raise ValueError("coordinates should be shares of the image's size, from 0 to 1, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        corners = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    left, top, right, bottom = (min(1.0, max(0.0, value)) for value in corners)
    return class_ids[int(kind)], left, top, right, bottom, 1.0
