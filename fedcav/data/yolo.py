"""Datasets in the YOLO layout: a YAML file, folders of images, and a text file of boxes per image."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.data.dataset import Dataset, LabelledImage
from fedcav.errors import InputError, read_text
from fedcav.yamlfile import read_yaml

_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_SLACK = 0.01  # labelling tools round a little past the image's edge


def read_yolo(source: Path) -> Dataset:
    """Read a dataset from its YAML file, or from the folder that holds it. A `download` entry is never run."""
    file = _yaml_in(source) if source.is_dir() else source
    typed, _ = read_yaml(file)
    content = {str(key).strip().lower(): value for key, value in typed.items()}
    classes = _class_names(content, file)
    if "kpt_shape" in content:
        raise InputError(f"{file}: 'kpt_shape' marks a pose dataset, whose keypoints would be misread as polygons")
    train, val = (_split(content, name, file, len(classes)) for name in ("train", "val"))
    return Dataset(classes, train, val)


def _yaml_in(folder: Path) -> Path:
    found = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".yaml", ".yml"))
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder}: expected one dataset YAML file here, found {names}. Give the file's path.")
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
    classes = [str(name) for name in names]
    if str(content.get("nc", len(classes))) != str(len(classes)):
        raise InputError(f"{file}: 'nc' is {content['nc']} but 'names' lists {len(classes)} classes")
    if repeated := [name for name in classes if classes.count(name) > 1]:
        raise InputError(f"{file}: 'names' lists '{repeated[0]}' more than once")
    return classes


def _split(content: dict[str, Any], name: str, file: Path, class_count: int) -> list[LabelledImage]:
    entries = content.get(name)
    if not entries:
        raise InputError(f"{file}: '{name}' should name a folder of images, or a text file that lists them")
    paths = [
        path
        for entry in (entries if isinstance(entries, list) else [entries])
        for path in _images(_find(str(entry), str(content.get("path") or "."), file))
    ]
    if not paths:
        raise InputError(f"{file}: '{name}' holds no images")
    images = [LabelledImage(path, _boxes(_label_file(path), class_count)) for path in paths]
    if not any(len(image.boxes) for image in images):
        raise InputError(f"{file}: no image of '{name}' has a label; expected files like {_label_file(paths[0])}")
    return images


def _find(entry: str, root: str, file: Path) -> Path:
    """Where an entry points. A stale `path`, and the `../` that Roboflow's exports begin with, are common."""
    entry, root = entry.replace("\\", "/"), root.replace("\\", "/")
    places = [file.parent / root / entry, file.parent / entry, file.parent / entry.removeprefix("../")]
    if found := next((place for place in places if place.exists()), None):
        return Path(os.path.normpath(found))
    raise InputError(f"{file}: {os.path.normpath(places[0])} does not exist")


def _images(place: Path) -> list[Path]:
    if place.is_dir():
        found = [Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names]
        return sorted(path for path in found if path.suffix.lower() in _IMAGE_SUFFIXES and path.name[0] != ".")
    paths = []
    for number, line in enumerate(read_text(place).split("\n"), 1):
        if line.strip():
            paths.append(place.parent / line.strip().replace("\\", "/"))
            if not paths[-1].is_file():
                raise InputError(f"{place}, line {number}: {paths[-1]} does not exist")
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


def _boxes(file: Path, class_count: int) -> np.ndarray:
    """An image without a label file shows no object, as in Ultralytics. Repeated lines count once."""
    rows: dict[tuple[float, ...], None] = {}
    for number, line in enumerate(read_text(file).split("\n") if file.exists() else [], 1):
        if fields := line.partition("#")[0].split():
            try:
                rows[_box(fields, class_count)] = None
            except ValueError as error:
                raise InputError(f"{file}, line {number}: {error}") from None
    return np.array(list(rows), np.float32).reshape(-1, 6)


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
    if right <= left or bottom <= top:
        raise ValueError("the box has no area")
    return kind, left, top, right, bottom, 1.0
