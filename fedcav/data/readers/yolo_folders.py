"""Finding a YOLO dataset in a folder that has no YAML file at its top, as labelling tools export them."""

from pathlib import Path

from fedcav.data.dataset import EXPORT_IMAGES, SPLITS
from fedcav.data.readers.jsonfile import Record, read_json
from fedcav.data.readers.tree import Tree, split_named
from fedcav.data.yolo_config import Listing, dataset_yamls, read_class_list, read_config
from fedcav.errors import InputError


class _Category(Record):
    id: int


class _Notes(Record):
    """Label Studio's `notes.json`."""

    categories: list[_Category] = []


def find_yolo(tree: Tree) -> Listing | None:
    """Return the dataset of a YAML or .data file, or else all images with the classes that a text file lists."""
    folders = dict.fromkeys(file.parent for file in tree.files(r".*\.ya?ml"))
    configs = [file for folder in folders for file in dataset_yamls(folder)] or tree.files(r".*\.data")
    if len(configs) > 1:
        raise InputError(f"{tree.root}: holds several datasets ({configs[0]}, {configs[1]}). Give the path of one.")
    if configs:
        return read_config(configs[0])
    class_lists = tree.files(r"classes\.txt|_darknet\.labels|.*\.names")
    if not class_lists:
        return None
    first, *others = class_lists
    classes = _classes(first)
    if other := next((file for file in others if _classes(file) != classes), None):
        raise InputError(f"{first} and {other} list different classes. Give the path of one dataset.")
    images: dict[str, list[str]] = {split: [] for split in SPLITS}
    for folder, paths in tree.images_in.items():
        images[split_named(str(folder.relative_to(tree.root))) or "train"] += paths
    if not any(images.values()):
        raise InputError(f"{tree.root}: holds no images. {EXPORT_IMAGES}")
    return Listing(first, classes, {split: paths for split, paths in images.items() if paths}, [])


def _classes(file: Path) -> dict[int, str]:
    """Return each class by its id. That is its line, unless Label Studio's notes give it another."""
    names = read_class_list(file)
    notes = file.with_name("notes.json")
    ids = [category.id for category in read_json(notes, _Notes).categories] if notes.is_file() else []
    if not ids:
        return dict(enumerate(names))
    if not len(names) == len(ids) == len(set(ids)):
        raise InputError(f"{file} lists {len(names)} classes, but {notes} gives {len(set(ids))} class ids")
    return dict(zip(ids, names, strict=True))
