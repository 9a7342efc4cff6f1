"""Datasets in COCO's JSON form, which labelling tools export too."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import msgspec

from fedcav.data.dataset import NO_IMAGE, Dataset
from fedcav.data.frames import IGNORED
from fedcav.data.pictures import size_px
from fedcav.data.readers.collector import Collector
from fedcav.data.readers.jsonfile import Record, decode, has_keys, read_json
from fedcav.data.readers.tree import Tree
from fedcav.errors import InputError

LAYOUT = "COCO"
_OTHER_TASKS = re.compile(r"(?i)(person_keypoints|stuff|panoptic)_")
_TRAIN_OR_VAL = re.compile(r"(?i)train(ing)?|val(id(ation)?)?")


class _Numbered(Record):
    id: int | str


class _Image(_Numbered):
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Numbered):
    name: str
    supercategory: Any = None


class _Annotation(Record):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, ...] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    attributes: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class _File(Record):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _TestFile(_File, kw_only=True):
    annotations: list[_Annotation] = []


def label_files(tree: Tree) -> list[Path]:
    """Return the files with COCO's usual names, and COCO files of other names for the splits that those lack."""
    usual = tree.files(r"instances(_.*)?\.json|_annotations\.coco\.json")
    usual = usual or tree.files(r"(train|val|valid|test)\d*\.json", "annotations")
    if not usual:
        return []
    covered = {None, *(tree.split_of(file) or "train" for file in usual)}
    return usual + [file for file in tree.files(r".*\.json") if tree.split_of(file) not in covered and _is_coco(file)]


def files_by_content(tree: Tree) -> list[Path]:
    """Return the COCO files, whatever their names. One that names no split is left out if another is for training.

    A file whose path differs from a COCO file's only in `train` or `val` counts too. If it is empty or cut off, it is
    then refused, and its split does not vanish.
    """
    candidates = tree.files(r".*\.json")
    names = {_TRAIN_OR_VAL.sub("*", str(file)) for file in candidates if _is_coco(file)}
    files = [file for file in candidates if _TRAIN_OR_VAL.sub("*", str(file)) in names]
    return list(filter(tree.split_of, files)) if "train" in map(tree.split_of, files) else files


def _is_coco(file: Path) -> bool:
    return not _OTHER_TASKS.match(file.name) and has_keys(file, "file_name", "images", "annotations", "category_id")


def read(tree: Tree, files: list[Path]) -> Dataset:
    """Read the dataset from its label files."""
    collector = Collector(LAYOUT)
    for split, file in tree.one_per_split(files).items():
        content = read_json(file, _TestFile if split == "test" else _File)
        images = _by_id(content.images, file, "images")
        categories = _by_id(content.categories, file, "categories")
        names = {key: normalize("NFC", categories[key].name.strip()) for key in _classes(categories, content)}
        if nameless := [key for key, name in names.items() if not name]:
            raise InputError(f"{file}, at $.categories: the category with the id {nameless[0]} has no name")
        kinds = {key: collector.class_id(name) for key, name in names.items()}
        rows: dict[str, list[tuple[float, ...]]] = {key: [] for key in images}
        for number, one in enumerate(content.annotations):
            for field, key, known in (("image", one.image_id, images), ("category", one.category_id, kinds)):
                if str(key) not in known:
                    raise InputError(f"{file}, at $.annotations[{number}]: no {field} has the id {key}")
            kind = IGNORED if one.iscrowd or one.ignore else kinds[str(one.category_id)]
            rows[str(one.image_id)].append((kind, *_corners(one, file, f"$.annotations[{number}]")))
        for key, image in images.items():
            if (path := tree.image(image.file_name, file)) is None:
                collector.skipped[NO_IMAGE] += 1
                continue
            upright = size_px(path)
            size = (image.width, image.height) if image.width and image.height else upright
            if (size[0] - size[1]) * (upright[0] - upright[1]) < 0:
                raise InputError(
                    f"{file}: '{image.file_name}' is labelled as {size[0]}×{size[1]} px, but is shown as "
                    f"{upright[0]}×{upright[1]}. If an EXIF tag turns it, remove the tag or turn the boxes."
                )
            collector.add(split, path, rows[key], size, {}, file)
    return collector.dataset(files[0], tree.images)


def _classes(categories: dict[str, _Category], content: _File) -> list[str]:
    """Return the ids of the categories in order, without those that only head others, as Roboflow's first does."""
    used = {str(one.category_id) for one in content.annotations}
    parents = {str(category.supercategory) for category in categories.values()}
    headings = {key for key, one in categories.items() if one.name in parents and one.name != one.supercategory}
    return sorted(categories.keys() - (headings - used), key=lambda key: (len(key), key))


def _corners(one: _Annotation, file: Path, place: str) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of the annotation's box, or else of its polygons."""
    if one.bbox and len(one.bbox) != 4:
        raise InputError(f"{file}, at {place}.bbox: expected a list of length 4: left, top, width and height")
    if not (one.bbox and any(one.bbox)):
        forms: Any = list[list[float]] | dict[str, Any] | None
        polygons = decode(file, one.segmentation, forms, f"{place}.segmentation")
        if isinstance(polygons, list) and len(points := [value for polygon in polygons for value in polygon]) > 1:
            return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    if not one.bbox:
        raise InputError(f"{file}, at {place}: has neither a bbox nor a polygon")
    left, top, width, height = one.bbox
    if not (turn_rad := _turn_rad(decode(file, one.attributes, object, place))):
        return left, top, left + width, top + height
    cosine = abs(math.cos(turn_rad))
    sine = abs(math.sin(turn_rad))
    wider = (width * cosine + height * sine - width) / 2
    taller = (width * sine + height * cosine - height) / 2
    return left - wider, top - taller, left + width + wider, top + height + taller


def _turn_rad(attributes: object) -> float:
    """Return the angle of a box that CVAT turned about its centre. It exports the unturned box, and this attribute."""
    match attributes:
        case {"occluded": _, "rotation": int(degrees) | float(degrees)}:
            return math.radians(degrees)
    return 0.0


def _by_id[N: _Numbered](items: Sequence[N], file: Path, field: str) -> dict[str, N]:
    by_id: dict[str, N] = {}
    for number, item in enumerate(items):
        if by_id.setdefault(str(item.id), item) != item:
            raise InputError(f"{file}, at $.{field}[{number}]: the id {item.id} is given twice")
    return by_id
