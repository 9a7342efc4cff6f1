"""nuImages: 2D boxes, in a folder of tables for each split."""

from collections import defaultdict
from pathlib import Path

from fedcav.data.dataset import NO_IMAGE, Dataset
from fedcav.data.readers.collector import Collector
from fedcav.data.readers.jsonfile import Record, records
from fedcav.data.readers.tables import Log, Named, Row, Table, attributes_of, camera_images, key_pictures, table_files
from fedcav.data.readers.tree import Tree
from fedcav.data.vocabulary import SEQUENCE

LAYOUT = "nuImages"


class _Sample(Row):
    log_token: str


class _Object(Record):
    sample_data_token: str
    category_token: str
    bbox: tuple[float, float, float, float]


def label_files(tree: Tree) -> list[Path]:
    """Return the tables of nuImages that the folder has, if any."""
    return table_files(tree, "object_ann")


def read(tree: Tree, files: list[Path]) -> Dataset:
    """Read the dataset from its tables."""
    collector = Collector(LAYOUT)
    on_disk = set(tree.images)
    for split, file in tree.one_per_split([file for file in files if file.stem.lower() == "object_ann"]).items():
        folder = file.parent
        categories = Table(folder, "category", Named)
        for category in categories.values():
            if not category.name.startswith("flat."):  # a surface, which has masks and no boxes
                collector.class_id(category.name)
        samples = Table(folder, "sample", _Sample)
        logs = Table(folder, "log", Log)
        rows = defaultdict(list)
        for one in records(file, _Object):
            rows[one.sample_data_token].append((collector.class_id(categories[one.category_token].name), *one.bbox))
        for picture in key_pictures(folder):
            boxes = rows.pop(picture.token, [])
            if (path := folder.parent / picture.filename) not in on_disk:
                collector.skipped[NO_IMAGE] += 1
                continue
            log = logs[samples[picture.sample_token].log_token]
            attributes = attributes_of(picture, log) | {SEQUENCE: (log.logfile or log.token).lower()}
            collector.add(split, path, boxes, (picture.width, picture.height), attributes, file)
        collector.skipped["boxes of no key frame"] += sum(map(len, rows.values()))
    return collector.dataset(files[0].parent, camera_images(tree.images))
