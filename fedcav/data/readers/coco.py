"""COCO's `instances_*.json`, and the exports of labelling tools in that form."""

from collections.abc import Sequence
from pathlib import Path

from fedcav.data.dataset import NO_IMAGE, Dataset
from fedcav.data.frames import IGNORED
from fedcav.data.pictures import size_px
from fedcav.data.readers.collector import Collector
from fedcav.data.readers.jsonfile import Record, read_json
from fedcav.data.readers.tree import Tree
from fedcav.errors import InputError

LAYOUT = "COCO"


class _Numbered(Record):
    id: int | str


class _Image(_Numbered):
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Numbered):
    name: str


class _Annotation(Record):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class _File(Record):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _TestFile(_File, kw_only=True):
    annotations: list[_Annotation] = []


def label_files(tree: Tree) -> list[Path]:
    usual = tree.files(r"instances(_.*)?\.json|_annotations\.coco\.json")
    return usual or tree.files(r"(train|val|valid|test)\d*\.json", "annotations")


def read(tree: Tree, files: list[Path]) -> Dataset:
    collector = Collector(LAYOUT)
    for split, file in tree.one_per_split(files).items():
        content = read_json(file, _TestFile if split == "test" else _File)
        images = _by_id(content.images, file, "images")
        categories = _by_id(content.categories, file, "categories")
        in_order = sorted(categories, key=lambda key: (len(key), key))
        kinds = {key: collector.class_id(categories[key].name.strip()) for key in in_order}
        rows: dict[str, list[tuple[float, ...]]] = {key: [] for key in images}
        for number, one in enumerate(content.annotations):
            for field, key, known in (("image", one.image_id, images), ("category", one.category_id, kinds)):
                if str(key) not in known:
                    raise InputError(f"{file}, at $.annotations[{number}]: no {field} has the id {key}")
            left, top, width, height = one.bbox
            kind = IGNORED if one.iscrowd or one.ignore else kinds[str(one.category_id)]
            rows[str(one.image_id)].append((kind, left, top, left + width, top + height))
        for key, image in images.items():
            if (path := tree.image(image.file_name, file)) is None:
                collector.skipped[NO_IMAGE] += 1
            else:
                upright = size_px(path)
                size = (image.width, image.height) if image.width and image.height else upright
                if (size[0] - size[1]) * (upright[0] - upright[1]) < 0:
                    raise InputError(
                        f"{file}: '{image.file_name}' is labelled as {size[0]}×{size[1]} px, but is shown as "
                        f"{upright[0]}×{upright[1]}. If an EXIF tag turns it, remove the tag or turn the boxes."
                    )
                collector.add(split, path, rows[key], size, {}, file)
    return collector.dataset(files[0], tree.images)


def _by_id[N: _Numbered](items: Sequence[N], file: Path, field: str) -> dict[str, N]:
    by_id: dict[str, N] = {}
    for number, item in enumerate(items):
        if by_id.setdefault(str(item.id), item) != item:
            raise InputError(f"{file}, at $.{field}[{number}]: the id {item.id} is given twice")
    return by_id
