"""Datasets in the YOLO layout: a YAML file, folders of images, and a text file of boxes per image."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.data.dataset import NO_AREA, NO_IMAGE, NO_LABELS, REPEATED, SPLITS, Dataset, LabelledImage
from fedcav.data.index import indexed
from fedcav.data.pictures import IMAGE_SUFFIXES
from fedcav.errors import InputError, read_text, reading
from fedcav.yamlfile import read_yaml

YAML_SUFFIXES = (".yaml", ".yml")
_REPEATED_LINES = "lines that repeat a box"
_UNLISTED = "labelled images that no split lists"
_NOT_LABELS = re.compile(r"(?i)\..*|(classes|labels|readme.*|train|val|valid|test)\.txt")
_SLACK = 0.01  # labelling tools round a little past the image's edge


def read_yolo(source: Path) -> Dataset:
    """Read a dataset from its YAML file, or from the folder that holds it. A `download` entry is never run."""
    file = (_yaml_in(source) if source.is_dir() else source).absolute()
    typed, _ = read_yaml(file)
    content = {str(key).strip().lower(): value for key, value in typed.items()}
    classes = _class_names(content, file)
    if "kpt_shape" in content:
        raise InputError(f"{file}: 'kpt_shape' marks a pose dataset, whose keypoints would be misread as polygons")
    val_key = next((key for key in ("val", "valid", "validation") if key in content), None)
    listed = {key: _paths(content, key, file) for key in ("train", val_key) if key}
    notes = []
    try:
        listed |= {"test": _paths(content, "test", file)} if content.get("test") else {}
    except InputError as error:  # exports name a test folder whether or not they have one
        notes.append(f"The test split is not read: {str(error).removeprefix(f'{file}: ')}.")
    labels = {path: _label_file(path) for paths in listed.values() for path in paths}
    present = {label for label in labels.values() if label.exists()}
    left_out = _unused_labels({image: label for image, label in labels.items() if label in present})

    def read() -> Dataset:
        skipped = left_out.copy()
        splits: dict[str, list[LabelledImage]] = {name: [] for name in SPLITS}
        for key, paths in listed.items():
            split = splits["val" if key == val_key else key]
            for path in dict.fromkeys(paths):
                rows = _rows(labels[path], len(classes)) if labels[path] in present else []
                rows, typed_rows = [row for row in rows if row[3] > row[1] and row[4] > row[2]], len(rows)
                skipped[NO_AREA] += typed_rows - len(rows)
                split.append(LabelledImage(path, np.array(list(dict.fromkeys(rows)), np.float32).reshape(-1, 6)))
                skipped[_REPEATED_LINES] += len(rows) - len(split[-1].boxes)
            skipped[REPEATED] += len(paths) - len(split)
            if any(len(image.boxes) for image in split):
                continue
            if key != "test":
                raise InputError(f"{file}: no image of '{key}' has a label; expected files like {labels[paths[0]]}")
            skipped[NO_LABELS] = len(split)  # a benchmark withholds them
            split.clear()
        bare = len({image.path for split in splits.values() for image in split if labels[image.path] not in present})
        notes.extend([f"Images with no label file, which are taken to show no object: {bare:,}."] if bare else [])
        train, val, test = splits.values()
        return Dataset(classes, train, val, test, layout="YOLO", skipped=dict(+skipped), notes=notes)

    return indexed(sorted(present), [classes, listed, list(labels.values()), left_out, notes], read)


def dataset_yamls(folder: Path) -> list[Path]:
    """The YAML files in a folder, but for those that are plainly something else, such as a scenario."""
    with reading(folder):
        found = sorted(
            path for path in folder.iterdir() if path.suffix.lower() in YAML_SUFFIXES and path.name[0] != "."
        )
    return [path for path in found if path.is_file() and re.search(r"(?i)\bnames\W*:|\A\s*\Z", read_text(path))]


def _yaml_in(folder: Path) -> Path:
    if len(found := dataset_yamls(folder)) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder}: expected one YAML file with 'names' here, found {names}. Give the file's path.")
    return found[0]


def _class_names(content: dict[str, Any], file: Path) -> list[str]:
    names = content.get("names")
    if isinstance(names, dict):
        by_id = {str(key): name for key, name in names.items()}
        if set(by_id) != {str(index) for index in range(len(by_id))}:
            raise InputError(f"{file}: the keys of 'names' should be the class ids 0 to {len(by_id) - 1}")
        names = [by_id[str(index)] for index in range(len(by_id))]
    if not isinstance(names, list) or not names:
        raise InputError(f"{file}: 'names' should list the classes")
    classes = ["" if name is None else str(name).strip() for name in names]
    if "" in classes:
        raise InputError(f"{file}: 'names' gives class {classes.index('')} no name")
    if str(content.get("nc", len(classes))) != str(len(classes)):
        raise InputError(f"{file}: 'nc' is {content['nc']} but 'names' lists {len(classes)} classes")
    if repeated := [name for name in classes if classes.count(name) > 1]:
        raise InputError(f"{file}: 'names' lists '{repeated[0]}' more than once")
    return classes


def _paths(content: dict[str, Any], name: str, file: Path) -> list[Path]:
    entries = content.get(name)
    if not entries:
        raise InputError(f"{file}: '{name}' should name a folder of images, or a text file that lists them")
    paths = [
        path
        for entry in (entries if isinstance(entries, list) else [entries])
        for path in _images(_find(str(entry), str(content.get("path") or "."), file), file.parent)
    ]
    if not paths:
        raise InputError(f"{file}: '{name}' holds no images")
    return paths


def _find(entry: str, root: str, file: Path) -> Path:
    """Where an entry points. A stale `path`, and the `../` that Roboflow's exports begin with, are common."""
    entry, root = entry.replace("\\", "/"), root.replace("\\", "/")
    places = [file.parent / root / entry, file.parent / entry, file.parent / entry.removeprefix("../")]
    if found := next((place for place in places if place.exists()), None):
        return Path(os.path.normpath(found))
    raise InputError(f"{file}: {os.path.normpath(places[0])} does not exist")


def _images(place: Path, root: Path) -> list[Path]:
    if place.is_dir():
        found = []
        for folder, inner, names in os.walk(place, followlinks=True):
            above = {path.resolve() for path in (Path(folder), *Path(folder).parents)}  # a link may lead back up
            inner[:] = [name for name in inner if name[0] != "." and Path(folder, name).resolve() not in above]
            found += [Path(folder, name) for name in names]
        return sorted(path for path in found if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
    paths = []
    for number, line in enumerate(read_text(place).split("\n"), 1):
        if (entry := line.strip().strip('"').replace("\\", "/")) and not entry.startswith("#"):
            places = [Path(os.path.normpath(folder / entry)) for folder in (place.parent, root)]
            if (path := next(filter(os.path.isfile, places), None)) is None:
                raise InputError(f"{place}, line {number}: {places[0]} does not exist")
            paths.append(path)
    return paths


def _label_file(image: Path) -> Path:
    """The last folder named `images` becomes `labels`; without one, labels lie beside the images."""
    parts = list(image.with_suffix(".txt").parts)
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() == "images":
            parts[index] = {"Images": "Labels", "IMAGES": "LABELS"}.get(parts[index], "labels")
            break
    places = [path.with_suffix(suffix) for path in (Path(*parts), image) for suffix in (".txt", ".TXT")]
    return next((place for place in places if place.exists()), places[0])


def _unused_labels(labels: dict[Path, Path]) -> Counter[str]:
    """How many other label files lie beside these images' own, by cause."""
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


def _rows(file: Path, class_count: int) -> list[tuple[float, ...]]:
    rows = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.append(_box(fields, class_count))
            except ValueError as error:
                raise InputError(f"{file}, line {number}: {error}") from None
    return rows


def _box(fields: list[str], class_count: int) -> tuple[float, ...]:
    try:
        kind, *values = map(float, fields)
    except ValueError:
        raise ValueError(f"expected numbers with spaces between them, found '{' '.join(fields)[:80]}'") from None
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"expected 'class x y width height' or a class and a polygon, found {len(fields)} numbers")
    if not (0 <= kind < class_count and kind.is_integer()):
        raise ValueError(f"class {fields[0]} is not one of 0 to {class_count - 1}")
    if not all(-_SLACK <= value <= 1 + _SLACK for value in values):
        raise ValueError("coordinates should be shares of the image's size, from 0 to 1, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        corners = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    left, top, right, bottom = (min(1.0, max(0.0, value)) for value in corners)
    return kind, left, top, right, bottom, 1.0
