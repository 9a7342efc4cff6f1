"""Readers of datasets as they are downloaded. They tell the layout from the files, and never write beside them."""

from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from fedcav.cache import source_sha256
from fedcav.data.dataset import Dataset
from fedcav.data.index import indexed
from fedcav.data.readers import bdd, coco, kitti, nuimages, nuscenes
from fedcav.data.readers.foreign import refuse_foreign
from fedcav.data.readers.jsonfile import holds_a_list
from fedcav.data.readers.tree import Tree
from fedcav.data.readers.yolo_folders import find_yolo
from fedcav.data.yolo import read_listing, read_yolo
from fedcav.data.yolo_config import CONFIG_SUFFIXES, dataset_yamls
from fedcav.errors import InputError, reading

_READERS = (kitti, bdd, nuscenes, nuimages, coco)
"""The modules that read a layout. Each has its name, `LAYOUT`, and the functions `label_files` and `read`."""
_INNER_FOLDERS = {"labels", "annotations", "det_20"}


def read_dataset(source: Path) -> Dataset:
    """Read a dataset's folder, a YOLO dataset's YAML or .data file, or one label file of BDD100K or COCO.

    The splits are those of the files, so either may be empty.
    """
    with reading(source, RuntimeError):  # a ~name that is nobody's
        source = source.expanduser().absolute()
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if source.suffix.lower() in CONFIG_SUFFIXES or (source.is_dir() and dataset_yamls(source)):
        return read_yolo(source)
    if source.is_dir():
        tree = Tree(source.parent if source.name.startswith("v1.0-") else source, labels_in=source)
        reader, files = _reader_of(tree, source)
        if not files:
            return read_listing(find_yolo(tree) or _refuse(tree))
    elif source.suffix.lower() == ".json":
        refuse_foreign([source])
        tree = Tree(next(folder for folder in source.parents if folder.name.lower() not in _INNER_FOLDERS))
        reader = bdd if holds_a_list(source) else coco
        files = [source]
    else:
        refuse_foreign([source])
        raise InputError(f"{source}: expected a dataset's folder, or a .yaml or .json file. Unpack an archive first.")
    inputs = [reader.LAYOUT, tree.root, source, source_sha256(__file__)]
    labels = tree.found if source.is_dir() else [str(source)]
    return indexed(chain(labels, *tree.images_in.values()), inputs, lambda: reader.read(tree, files))


def _reader_of(tree: Tree, source: Path) -> tuple[ModuleType, list[Path]]:
    """Return the reader that knows the files' names, with its label files; or else COCO's, with any that hold COCO."""
    found = [(reader, files) for reader in _READERS if (files := reader.label_files(tree))]
    if len(found) > 1:
        listed = ", ".join(f"{reader.LAYOUT} in {files[0].parent}" for reader, files in found)
        raise InputError(f"{source}: holds several datasets ({listed}). Give the path of one.")
    return found[0] if found else (coco, coco.files_by_content(tree))


def _refuse(tree: Tree) -> NoReturn:
    refuse_foreign(tree.files(".*"))
    raise InputError(
        f"{tree.root}: found no labels. Expected YOLO's text files with a data.yaml, obj.data or classes.txt that "
        "names the classes, a COCO JSON file, KITTI's label_2, BDD100K's labels, or the v1.0-* tables of nuScenes or "
        "nuImages. If these are class folders, set task: classification."
    )
