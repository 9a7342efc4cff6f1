"""The table of cards that serves an install without torch. If a test fails, run tools/write_card_table.py."""

from functools import partial
from importlib.metadata import version

import pytest

from fedcav.detectors import MODELS
from fedcav.detectors.card_table import read_table
from fedcav.detectors.yolo import Yolo
from fedcav.training.trainer import Trainer


def test_the_table_has_every_built_in_yolo_as_these_libraries_make_it():
    table = read_table()
    assert set(table["models"]) == {name for name, kind in MODELS.items() if kind is Yolo}
    assert table["libraries"] == {name: version(name).partition("+")[0] for name in ("torch", "ultralytics")}


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("yolov8n", 5),
        ("yolov8p", 33),
        ("yolov8s", 1),
        ("yolo11n", 80),
        ("yolo26n", 101),
        ("yolov5n6u", 2),
        ("yolov3-tiny", 365),
    ],
)
def test_a_card_equals_the_measured_one_at_sizes_that_the_table_was_not_made_from(name, classes):
    model = Yolo(name=name)
    trainer = Trainer(partial(model.assemble, list(map(str, range(classes)))), 0, "cpu")
    for shape in ((192, 640), (448, 64)):
        assert model.card_without_torch(classes, *shape) == trainer.card((3, *shape))
