"""A YOLO architecture file as the model."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from fedcav.errors import InputError
from fedcav.tasks.detection import Detection
from fedcav.training.trainer import Trainer
from fedcav_sim import load_scenario
from support import ROOT, run_here

SMALL = """\
nc: 80
scales: {n: [1, 0.5, 64], s: [1, 1, 64]}
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[4, 3], 1, Detect, [nc]]
"""


def trainer_of(name):
    return Trainer(Detection(load_scenario({"model": name}).model, ("a", "b")).build_network, 0, "cpu")


def test_ultralytics_name_gives_the_built_in_model():
    assert np.array_equal(trainer_of("yolov8n.yaml").weights(), trainer_of("yolov8n").weights())
    assert load_scenario({"model": "yolov8n.yaml"}).model.stride_px == 32
    model = load_scenario({"model": "yolov8n-p6.yaml"}).model
    assert model.stride_px == 64
    assert [file.name for file in model.input_files] == ["yolov8-p6.yaml"]


def test_a_letter_in_the_name_chooses_the_scale():
    Path("yolov8-mine.yaml").write_text(SMALL)
    for name, channels in (("yolov8-mine.yaml", 8), ("yolov8s-mine.yaml", 16)):
        assert trainer_of(name).network.module.model[0].conv.out_channels == channels


def test_a_file_beside_the_scenario_trains_and_ultralytics_scores_its_export_alike(dataset):
    Path("study").mkdir()
    (file := Path("study/Small.yaml")).write_text(SMALL)
    (scenario := Path("study/scenario.yaml")).write_text("model: Small.yaml\nnetwork: {preset: ideal}\n")
    assert load_scenario(scenario).model.input_files == [file.resolve()]
    overrides = {"data.source": dataset, "fleet.size": 2, "federation.rounds": 6, "train.epochs": 4, "train.imgsz": 96}
    run = run_here(scenario, overrides | {"evaluation.every_s": 86_400}, "run")
    before = sorted(dataset.parent.rglob("*"))
    theirs = runpy.run_path(ROOT / "tools/check_export.py")["ultralytics_map50"](
        run.folder / "weights/last.pt", dataset
    )
    assert run.summary["map50"] > 0.8
    assert theirs == pytest.approx(run.summary["map50"], abs=0.03)
    assert sorted(dataset.parent.rglob("*")) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("backbone:", "train:", "needs a list of layers under 'backbone'"),
        ("1, Conv, [64, 3, 2]", "Conv", "line 7: a layer should be"),
        ("Detect", "Segment", "line 10: the last layer is Segment"),
        ("Conv, [64", "Cnov, [64", "has no module 'Cnov'"),
        ("Conv, [16, 3, 2]", "TorchVision, [512, resnet18]", "line 4: this layer would download"),
        ("[4, 3]", "[9, 3]", "cannot build this network: IndexError"),
    ],
)
def test_a_faulty_file_is_refused_by_name(old, new, message):
    Path("mine.yaml").write_text(SMALL.replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        load_scenario({"model": "mine.yaml"})


def test_a_missing_file_is_refused():
    with pytest.raises(InputError, match=r"absent\.yaml does not exist"):
        load_scenario({"model": {"name": "absent.yaml"}})
