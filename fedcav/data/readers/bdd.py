"""BDD100K's detection labels: the lists of 2018 and of 2020, and a file per image."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fedcav.data.dataset import NO_IMAGE, SPLITS, Dataset
from fedcav.data.frames import IGNORED
from fedcav.data.pictures import size_px
from fedcav.data.readers.collector import Collector
from fedcav.data.readers.jsonfile import Record, read_json, records
from fedcav.data.readers.tree import Tree
from fedcav.data.vocabulary import SEQUENCE, attribute_name, attribute_value, class_name
from fedcav.errors import InputError

LAYOUT = "BDD100K"
NOT_BOXES = "labels that are not boxes, such as lanes"
_ROAD_USERS = ("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
_CLASSES = (*_ROAD_USERS, "traffic light", "traffic sign")
_DISTRACTORS = {"other person", "other vehicle", "trailer"}
_SIZE_PX = (1280, 720)
_SIZES_CHECKED = 20
_FORMS = (  # the newest first
    (r"det_(v2_)?(train|val|test)(_release)?\.json", ".*"),
    (r"bdd100k_labels_images_(train|val|test)\.json", ".*"),
    (r"[0-9a-f]{8}-[0-9a-f]{8}\.json", "train|val|test"),
)
_class_name = lru_cache(maxsize=1024)(class_name)


class _Box(Record):
    x1: float
    y1: float
    x2: float
    y2: float


class _Flags(Record):
    crowd: bool | float | None = None
    ignored: bool | float | None = None


class _Label(Record):
    category: str
    box2d: _Box | None = None
    attributes: _Flags | None = None


class _Moment(Record):
    objects: list[_Label]


class _Image(Record):
    name: str
    attributes: dict[str, str | bool | int | float | None] | None = None
    labels: list[_Label] | None = None
    frames: list[_Moment] | None = None
    """In place of `labels`, in a file per image."""


def label_files(tree: Tree) -> list[Path]:
    """Return the label files of the newest form that the folder has, if any."""
    return next((files for form in _FORMS if (files := tree.files(*form))), [])


def read(tree: Tree, files: list[Path]) -> Dataset:
    """Read the dataset from its label files."""
    collector = Collector(LAYOUT, _CLASSES)
    images = [path for path in tree.images if "100k" in path.parts] or tree.images
    if resized := _some_sizes_px(images) - {_SIZE_PX}:
        width, height = min(resized)
        collector.notes.append(f"Some images are {width}×{height} px. The labels are read as BDD100K's, for 1280×720.")
    farthest_px = 0.0
    for split, file, image in _images(tree, files):
        labels = image.frames[0].objects if image.frames else image.labels
        if (path := tree.image(image.name, file, "100k")) is None:
            collector.skipped[NO_IMAGE] += 1
        elif labels is not None:
            rows = [(_class_id(one, collector), box.x1, box.y1, box.x2, box.y2) for one in labels if (box := one.box2d)]
            collector.skipped[NOT_BOXES] += len(labels) - len(rows)
            collector.add(split, path, rows, _SIZE_PX, _attributes(image, path), file)
            farthest_px = max([farthest_px, *(row[3] for row in rows)]) if resized else 0
    widest_px = max((width for width, _ in resized), default=_SIZE_PX[0])
    shrunk_too = 0 < farthest_px <= widest_px + 1 < _SIZE_PX[0]
    if shrunk_too or (widest_px > _SIZE_PX[0] and farthest_px > _SIZE_PX[0] + 1):
        raise InputError(
            f"{files[0]}: the images are {widest_px} px wide and the boxes reach {farthest_px:.0f} px, so the labels "
            "seem rescaled. They should be BDD100K's own, for 1280×720."
        )
    return collector.dataset(files[0], images)


def _some_sizes_px(images: list[Path]) -> set[tuple[int, int]]:
    sizes_px = set()
    for path in images[:: len(images) // _SIZES_CHECKED + 1]:
        with suppress(InputError):  # a damaged image is reported if a run comes to decode it
            sizes_px.add(size_px(path))
    return sizes_px


def _images(tree: Tree, files: list[Path]) -> Iterator[tuple[str, Path, _Image]]:
    if files[0].stem.count("-") == 1 and files[0].parent.name.lower() in SPLITS:
        yield from ((file.parent.name.lower(), file, read_json(file, _Image)) for file in files)
    else:
        for split, file in tree.one_per_split(files).items():
            yield from ((split, file, image) for image in records(file, _Image))


def _class_id(label: _Label, collector: Collector) -> int:
    name = _class_name(label.category)
    flags = label.attributes
    return IGNORED if name in _DISTRACTORS or (flags and (flags.crowd or flags.ignored)) else collector.class_id(name)


def _attributes(image: _Image, path: Path) -> dict[str, str]:
    """Return an image's attributes. Its sequence is its drive, which its name gives before the hyphen."""
    given = {attribute_name(name): value for name, value in (image.attributes or {}).items() if value is not None}
    drive = {SEQUENCE: path.stem.partition("-")[0].lower()} if "-" in path.stem else {}
    return drive | {name: attribute_value(name, str(value)) for name, value in given.items()}
