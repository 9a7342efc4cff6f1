"""The file that names a YOLO dataset's classes and images: Ultralytics' `data.yaml`, or Darknet's `obj.data`."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from fedcav.data.dataset import EXPORT_IMAGES
from fedcav.data.pictures import IMAGE_SUFFIXES
from fedcav.data.textfile import parse_lines
from fedcav.errors import InputError, read_text, reading
from fedcav.yamlfile import read_yaml

YAML_SUFFIXES = (".yaml", ".yml")
CONFIG_SUFFIXES = (*YAML_SUFFIXES, ".data")
_SPLIT_KEYS = {"train": ("train", "training", "default"), "val": ("val", "valid", "validation"), "test": ("test",)}


class Listing(NamedTuple):
    """The classes and images of a YOLO dataset, before its labels are read."""

    file: Path
    """The file that names the classes."""
    classes: dict[int, str]
    """Each class's name, by the id that the label files give it."""
    images: dict[str, list[str]]
    """The paths of the images of each split: `train`, `val` or `test`."""
    notes: list[str]


def read_config(source: Path) -> Listing:
    """Read a YAML or .data file, or the one YAML file in a folder. A `download` entry is never run."""
    file = (_yaml_in(source) if source.is_dir() else source).absolute()
    typed = _read_darknet_data(file) if file.suffix.lower() == ".data" else read_yaml(file)[0]
    content = {str(key).strip().lower(): value for key, value in typed.items()}
    classes = _class_names(content, file)
    if "kpt_shape" in content:
        raise InputError(f"{file}: 'kpt_shape' marks a pose dataset, whose keypoints would be misread as polygons")
    keys = {split: key for split, names in _SPLIT_KEYS.items() for key in reversed(names) if content.get(key)}
    images = {}
    notes = []
    for split, key in ({"train": "train"} | keys).items():
        try:
            images[split] = _split_images(content, key, file)
        except InputError as error:
            # Exports name a test folder whether or not they have one, and Roboflow's do so for validation too.
            if not (split == "test" or (split == "val" and "roboflow" in content and "train" in images)):
                raise
            notes.append(f"The {split} split is not read: {str(error).removeprefix(f'{file}: ').rstrip('.')}.")
    for key, value in content.items():
        if key not in keys.values() and str(value).lower().endswith(".txt"):  # CVAT's subsets may have any name
            notes.append(f"The subset '{key}' is not read. List it under train, val or test to use it.")
    return Listing(file, classes, images, notes)


def read_class_list(file: Path) -> list[str]:
    """Return the names in a text file that has a class on each line."""
    return _checked_names(read_text(file).rstrip().split("\n"), f"{file}:")


def _checked_names(names: list[Any], origin: str) -> list[str]:
    """Return the names of the classes as text. `origin` begins the error if one is missing or repeated."""
    classes = ["" if name is None else str(name).strip() for name in names]
    if "" in classes:
        raise InputError(f"{origin} gives class {classes.index('')} no name")
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise InputError(f"{origin} lists '{repeated[0]}' more than once")
    return classes


def dataset_yamls(folder: Path) -> list[Path]:
    """Return the YAML files in a folder, but for those that are plainly no dataset, such as a scenario."""
    with reading(folder):
        found = sorted(one for one in folder.iterdir() if one.suffix.lower() in YAML_SUFFIXES and one.name[0] != ".")
    return [path for path in found if path.is_file() and re.search(r"(?i)\bnames\W*:|\A\s*\Z", read_text(path))]


def _yaml_in(folder: Path) -> Path:
    if len(found := dataset_yamls(folder)) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder}: expected one YAML file with 'names' here, found {names}. Give the file's path.")
    return found[0]


def _read_darknet_data(file: Path) -> dict[str, Any]:
    """Read Darknet's lines of `key = value`, and put the classes under the keys that a YAML file has for them."""
    content: dict[str, Any] = dict(parse_lines(file, _key_and_value))
    if not content.get("names"):
        raise InputError(f"{file}: 'names' should give the text file that lists the classes")
    content["names"] = read_class_list(_find(content["names"], ".", file))
    content["nc"] = content.get("classes", len(content["names"]))
    return content


def _key_and_value(line: str) -> tuple[str, str]:
    key, equals, value = line.partition("=")
    if not equals:
        raise ValueError("expected a line of the form 'key = value'")
    return key.strip().lower(), value.strip().strip('"')


def _class_names(content: dict[str, Any], file: Path) -> dict[int, str]:
    names = content.get("names")
    if isinstance(names, dict):
        by_id = {str(key): name for key, name in names.items()}
        if set(by_id) != {str(index) for index in range(len(by_id))}:
            raise InputError(f"{file}: the keys of 'names' should be the class ids 0 to {len(by_id) - 1}")
        names = [by_id[str(index)] for index in range(len(by_id))]
    if not isinstance(names, list) or not names:
        raise InputError(f"{file}: 'names' should list the classes")
    classes = _checked_names(names, f"{file}: 'names'")
    if str(content.get("nc", len(classes))) != str(len(classes)):
        count_key = "classes" if "classes" in content else "nc"
        raise InputError(f"{file}: '{count_key}' is {content['nc']} but 'names' lists {len(classes)} classes")
    return dict(enumerate(classes))


def _split_images(content: dict[str, Any], name: str, file: Path) -> list[str]:
    entries = content.get(name)
    if not entries:
        raise InputError(f"{file}: '{name}' should name a folder of images, or a text file that lists them")
    paths = []
    for entry in entries if isinstance(entries, list) else [entries]:
        place = _find(str(entry), str(content.get("path") or "."), file)
        paths += _images_under(place) if place.is_dir() else _listed_images(place, file.parent)
    if not paths:
        raise InputError(f"{file}: '{name}' holds no images")
    return paths


def _find(entry: str, root: str, file: Path) -> Path:
    """Return the file or folder that an entry means. It allows for a stale `path`, and for Roboflow's `../`."""
    entry = entry.replace("\\", "/")
    folders = [file.parent / root.replace("\\", "/"), file.parent]
    places = [*map(Path, _places(entry, [*map(str, folders)]))]
    if root == "." and entry.startswith("../"):  # the folder above an export may hold another export
        places.insert(0, file.parent / entry.removeprefix("../"))
    if found := next(filter(os.path.exists, places), None):
        return Path(os.path.normpath(found))
    raise InputError(f"{file}: {os.path.normpath(folders[0] / entry)} does not exist")


def _places(entry: str, folders: list[str]) -> Iterator[str]:
    """Yield the places that a path may mean: as it is typed, and then without the exporting tool's first folders.

    The last folder always stays, so that no other file of that name is taken, unless it is CVAT's `data` or `..`.
    """
    yield from (os.path.join(folder, entry) for folder in folders)
    parts = PurePosixPath(entry).parts
    for start in range(1, len(parts)):
        if start < len(parts) - 1 or parts[:-1] in (("data",), ("..",)):
            yield from (os.path.join(folder, *parts[start:]) for folder in folders)


def _images_under(place: Path) -> list[str]:
    """Return the images in a folder and its subfolders, but for hidden ones, in the order of their paths."""
    _, inner, names = next(place.walk(follow_symlinks=True), (place, [], []))
    above = {path.resolve() for path in (place, *place.parents)}  # a link may lead back up
    folders = {name for name in inner if (place / name).resolve() not in above}
    start = os.path.join(place, "")
    found = []
    for name in sorted([*folders, *(name for name in names if name.lower().endswith(IMAGE_SUFFIXES))]):
        if name[0] != ".":
            found += _images_under(place / name) if name in folders else [start + name]
    return found


def _listed_images(place: Path, root: Path) -> list[str]:
    """Return the images that the text file `place` lists, relative to its own folder or to `root`."""
    folders = [str(place.parent), str(root)]
    paths: list[str] = []
    for number, line in enumerate(read_text(place).split("\n"), 1):
        if (entry := line.strip().strip('"').replace("\\", "/")) and not entry.startswith("#"):
            places = map(os.path.normpath, _places(entry, folders))
            if (path := next(filter(os.path.isfile, places), None)) is None:
                hint = "" if paths else f" {EXPORT_IMAGES}"
                raise InputError(f"{place}, line {number}: {entry} does not exist.{hint}")
            paths.append(path)
    return paths
