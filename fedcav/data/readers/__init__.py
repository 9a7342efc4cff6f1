"""Datasets as they are downloaded. `read_dataset` tells the layout from the files, and never writes beside them."""

from collections.abc import Callable
from pathlib import Path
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

_LAYOUTS: dict[str, tuple[Callable[[Tree], list[Path]], Callable[[Tree, list[Path]], Dataset]]] = {
    reader.LAYOUT: (reader.label_files, reader.read) for reader in (kitti, bdd, nuscenes, nuimages, coco)
}
"""For each layout: what finds its label files, and what reads them."""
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
        layout, files = _layout_of(tree, source)
        if not files:
            return read_listing(find_yolo(tree) or _refuse(tree))
    elif source.suffix.lower() == ".json":
        refuse_foreign([source])
        tree = Tree(next(folder for folder in source.parents if folder.name.lower() not in _INNER_FOLDERS))
        layout, files = bdd.LAYOUT if holds_a_list(source) else coco.LAYOUT, [source]
    else:
        refuse_foreign([source])
        raise InputError(f"{source}: expected a dataset's folder, or a .yaml or .json file. Unpack an archive first.")
    inputs = [layout, tree.root, source_sha256(__file__)]
    return indexed([*files, *tree.images], inputs, lambda: _LAYOUTS[layout][1](tree, files))


def _layout_of(tree: Tree, source: Path) -> tuple[str, list[Path]]:
    """The layout that the files' names show and its label files, or else the files that hold COCO, if any."""
    found = [(layout, files) for layout, (label_files, _) in _LAYOUTS.items() if (files := label_files(tree))]
    if len(found) > 1:
        listed = ", ".join(f"{layout} in {files[0].parent}" for layout, files in found)
        raise InputError(f"{source}: holds several datasets ({listed}). Give the path of one.")
    return found[0] if found else (coco.LAYOUT, coco.files_by_content(tree))


def _refuse(tree: Tree) -> NoReturn:
    refuse_foreign(tree.files(".*"))
    raise InputError(
        f"{tree.root}: found no labels. Expected YOLO's text files with a data.yaml, obj.data or classes.txt that "
        "names the classes, a COCO JSON file, KITTI's label_2, BDD100K's labels, or the v1.0-* tables of nuScenes or "
        "nuImages."
    )
