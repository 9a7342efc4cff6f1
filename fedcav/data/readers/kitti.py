"""KITTI's object benchmark: `image_2`, and in `label_2` a text file per image."""

import re
from functools import partial
from pathlib import Path

from fedcav.data.dataset import NO_IMAGE, Dataset
from fedcav.data.frames import IGNORED
from fedcav.data.pictures import size_px
from fedcav.data.readers.collector import UNKNOWN_LINES, UNLISTED, Collector
from fedcav.data.readers.tree import SplitLists, Tree
from fedcav.data.textfile import parse_lines
from fedcav.data.vocabulary import SEQUENCE
from fedcav.errors import InputError, read_text

LAYOUT = "KITTI"
_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc")
_SPELLINGS = {name.lower(): name for name in _CLASSES}
_MOST_OVERHANG = 1.1


def label_files(tree: Tree) -> list[Path]:
    """Return the label files, if there are any, with the split lists and the development kit's drive lists."""
    labels = tree.files(r".*\.txt", "label_2")
    return labels and [*labels, *tree.files(SplitLists.PATTERN), *tree.files(r"train_(mapping|rand)\.txt")]


def read(tree: Tree, files: list[Path]) -> Dataset:
    """Read the dataset from its label files."""
    folder, *others = dict.fromkeys(file.parent for file in files if file.parent.name.lower() == "label_2")
    if others:
        raise InputError(f"{tree.root}: holds both {folder} and {others[0]}. Give a path that has one.")
    labels = {file.stem: file for file in files if file.parent == folder}
    # The archives unpack into a folder each, or into one. Either way `testing` has other images of the same names.
    pictures = [path for path in tree.images if path.parent.name.lower() == "image_2"]
    pictures = [path for path in pictures if path.parts[-3] == folder.parent.name]
    images: dict[str, Path] = {}
    for path in pictures:
        if images.setdefault(path.stem, path) != path:
            raise InputError(f"{tree.root}: the labels of '{path.stem}' could be for {images[path.stem]} or for {path}")
    lists = SplitLists(tree, files, set(labels))
    drives = _drives(files)
    collector = Collector(LAYOUT, _CLASSES)
    collector.skipped[UNKNOWN_LINES] = lists.unknown
    for stem, file in labels.items():
        if stem not in images:
            collector.skipped[NO_IMAGE] += 1
        elif (split := lists.split_of(stem)) is None:
            collector.skipped[UNLISTED] += 1
        else:
            size = size_px(images[stem])
            attributes = {SEQUENCE: drives[stem]} if stem in drives else {}
            rows = parse_lines(file, partial(_row, size=size, collector=collector))
            collector.add(split, images[stem], rows, size, attributes, file)
    if empty := sum(not file.stat().st_size for file in labels.values()):
        collector.notes.append(f"Empty label files, whose images are taken to show no object: {empty:,}.")
    return collector.dataset(folder, pictures)


def _row(line: str, size: tuple[int, int], collector: Collector) -> list[float]:
    """Return a line of a label file as class id, left, top, right and bottom."""
    fields = line.split()
    name = fields[0].strip("\"'").lower()
    if len(fields) not in (15, 16):
        raise ValueError(f"expected 15 columns, or 16 with a score, with spaces between them; found {len(fields)}")
    if not name[:1].isalpha():
        raise ValueError(f"expected a class such as Car in the first column, found '{fields[0][:40]}'")
    try:
        left, top, right, bottom = corners = [float(field) for field in fields[1:]][3:7]
    except ValueError:
        raise ValueError(f"expected numbers such as 1.5 after the class, found '{' '.join(fields)[:80]}'") from None
    if not (left <= right and top <= bottom):
        raise ValueError("columns 5 to 8 should be left, top, right and bottom")
    if right > _MOST_OVERHANG * size[0] or bottom > _MOST_OVERHANG * size[1]:
        raise ValueError(f"the box lies far outside its image of {size[0]}×{size[1]} px. Were the images resized?")
    return [IGNORED if name == "dontcare" else collector.class_id(_SPELLINGS.get(name, name)), *corners]


def _drives(files: list[Path]) -> dict[str, str]:
    """Return each image's drive, if the development kit is there.

    The nth number of train_rand.txt is the line of train_mapping.txt that describes image n.
    """
    by_name = {file.name.lower(): file for file in files}
    if not (mapping := by_name.get("train_mapping.txt")) or not (order := by_name.get("train_rand.txt")):
        return {}
    lines = parse_lines(mapping, str.split)
    drives = {}
    for index, number in enumerate(re.findall(r"[^,\s]+", read_text(order))):
        if not (number.isdecimal() and 1 <= int(number) <= len(lines) and len(lines[int(number) - 1]) == 3):
            raise InputError(f"{order}: '{number[:40]}' is not the number of a 'date drive frame' line in {mapping}")
        drives[f"{index:06}"] = lines[int(number) - 1][1].lower()
    return drives
