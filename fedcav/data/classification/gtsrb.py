"""The German Traffic Sign Recognition Benchmark, as torchvision or its authors' archives lay it out."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedcav.data.classification import folders
from fedcav.data.classification.dataset import ClassifiedImages, ImageFiles
from fedcav.errors import InputError, read_text, reading

SIDE_PX = 32
TRAINING_FOLDERS = ("Training", "Final_Training")
_TEST_LABELS = "GT-final_test.csv"


def read(training: Path) -> ClassifiedImages:
    """Return the dataset whose training folder this is. A class is named by its number."""
    dataset = folders.read(training)
    assert isinstance(dataset.pixels, ImageFiles)
    files = dataset.pixels.files
    classes = [str(int(name)) if name.isdecimal() else name for name in dataset.classes]
    test_images = training.with_name("Final_Test") / "Images"
    places = (training.parents[1], training.parent, test_images)
    table = next((place / _TEST_LABELS for place in places if (place / _TEST_LABELS).is_file()), None)
    tests = _test_classes(table, classes) if table and test_images.is_dir() else {}
    tracks = [re.sub(r"_\d+\.\w+$", "", file) for file in files]  # 00003_00017.ppm is a shot of sign 3
    return replace(
        dataset,
        layout="GTSRB",
        classes=classes,
        pixels=ImageFiles([*files, *(str(test_images / name) for name in tests)]),
        labels=np.array([*dataset.labels, *tests.values()], np.int64),
        test=len(files) + np.arange(len(tests)),
        tracks=np.unique([*tracks, *tests], return_inverse=True)[1],
        skipped={},
        notes=[] if tests else [f"GTSRB's test images need both {_TEST_LABELS} and Final_Test/Images."],
    )


def _test_classes(table: Path, classes: list[str]) -> dict[str, int]:
    """Return the class of each test image, by its file's name."""
    lines = read_text(table).splitlines()
    delimiter = max(";,\t", key=(lines or [""])[0].count)
    with reading(table, csv.Error):
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    header = [cell.lower() for cell in rows[0]] if rows else []
    if not {"filename", "classid"} <= set(header):
        raise InputError(f"{table}, line 1: should name the columns, with Filename and ClassId among them")
    found: dict[str, int] = {}
    for line, row in enumerate(rows[1:], 2):
        if not any(row):
            continue
        cells = dict(zip(header, row, strict=False))
        name = cells.get("filename", "")
        kind = cells.get("classid", "")
        if (kind.lstrip("0") or kind[:1]) not in classes:
            raise InputError(f"{table}, line {line}: ClassId '{kind}' is the number of no training folder")
        if not name or Path(name).name != name or name in found:
            raise InputError(f"{table}, line {line}: Filename '{name}' should name a test image, and only once")
        found[name] = classes.index(kind.lstrip("0") or "0")
    if not found:
        raise InputError(f"{table}: lists no test image")
    return found
