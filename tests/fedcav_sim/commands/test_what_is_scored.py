"""Whole runs: scores by district and by vehicle, a user's metrics, and weights that are kept on the way."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import fedcav_sim
from fedcav.data.frames import Frame, StoredFrames, store_frames
from fedcav.errors import InputError
from fedcav.runtime.journal import Journal
from fedcav.runtime.pool import Inline
from fedcav_sim.commands.report import report
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import ROOT, run_here

ALARMS = ROOT / "examples/plugins/metric.py"
PLUG_INS = """
import numpy as np
import torch
from fedcav.tasks import ArrayDataset, Metric, SupervisedTask

rng = np.random.default_rng(0)
CLASSES = np.arange(420) % 3
POINTS = (np.eye(3)[CLASSES] + rng.normal(0, [[0.1], [0.5], [1.0]] * 140, (420, 3))).astype(np.float32)

class Blobs(SupervisedTask):
    metrics = {"accuracy": "Accuracy"}

    def load(self):
        return ArrayDataset(POINTS[:120], CLASSES[:120], POINTS[120:], CLASSES[120:])

    def build(self):
        return torch.nn.Linear(3, 3)

    def loss(self, outputs, targets):
        return torch.nn.functional.cross_entropy(outputs, targets)

    def score(self, outputs, targets):
        return {"accuracy": self.score_each(outputs, targets).mean()}

    def score_each(self, outputs, targets):
        return outputs.argmax(axis=1) == targets

class Missed(Metric):
    metrics = {"missed": "Missed"}
    lower_is_better = ("missed",)
    kind: int = 0

    def score(self, examples, predictions):
        return {"missed": sum(row.argmax() != true == self.kind for (_, true), row in zip(examples, predictions))}

class Wordy(Missed):
    def score(self, examples, predictions):
        return {"missed": "none"}

class Twin(Missed):
    metrics = {"accuracy": "Accuracy again"}
    lower_is_better = ()

class Nameless(Missed):
    metrics = {}
"""
BLOBS = {
    "task": "mine.py:Blobs",
    "network": "ideal",
    "duration_s": 35,
    "fleet": {"size": 4},
    "data": {"partition": {"name": "dirichlet", "alpha": 0.5}},
    "train": {"lr0": 0.1},
    "federation": {"period_s": 5},
    "evaluation": {"every_s": 10, "keep_weights_every_s": 10, "metrics": [{"name": "mine.py:Missed", "kind": 2}]},
}


@pytest.fixture
def blobs():
    """Whether the model in a file gets each test example right, and those examples' classes."""
    Path("mine.py").write_text(PLUG_INS)
    mine = runpy.run_path("mine.py")

    def is_right(path):
        weights = torch.load(path)
        outputs = mine["POINTS"][120:] @ weights["weight"].numpy().T + weights["bias"].numpy()
        return outputs.argmax(axis=1) == mine["CLASSES"][120:]

    return is_right, mine["CLASSES"][120:]


def test_the_kept_weights_give_the_scores_of_their_times_and_of_each_vehicle(blobs):
    is_right, classes = blobs
    run = run_here(BLOBS, out="run")
    assert sorted(path.name for path in Path("run/weights").iterdir()) == ["0s", "10s", "20s", "30s", "last.pt"]
    right = [is_right(f"run/weights/{folder}/last.pt") for folder in ("0s", "10s", "20s", "30s", ".")]
    assert run.results["accuracy"].tolist() == pytest.approx([own.mean() for own in right], abs=1e-6)
    assert run.results["missed"].tolist() == [(~own[classes == 2]).sum() for own in right]
    assert run.summary["accuracy_start"] == pytest.approx(right[0].mean(), abs=1e-6)
    assert f"Accuracy began at {right[0].mean():.3f} and" in Path("run/report.html").read_text()
    assert run.summary["missed"] == run.results["missed"].iloc[-1]
    assert run.summary["accuracy_run_mean"] == pytest.approx(run.results["accuracy"] @ [5, 10, 10, 7.5, 2.5] / 35, 1e-5)

    inputs = ScenarioInputs(fedcav_sim.load_scenario(BLOBS))
    held = map(inputs.data.client_data(None).images, range(4))
    by_class = np.array([right[-1][classes == kind].mean() for kind in range(3)])
    expected = [by_class[inputs.dataset.train_targets[own]].mean() for own in held]
    assert np.ptp(expected) > 0.05
    assert run.vehicles["accuracy_local"].tolist() == pytest.approx(expected, abs=1e-6)

    page = Path("run/report.html").read_text().partition("<footer>")[0]
    assert all(words in page for words in ("Missed over time", "Training loss", "Accuracy by vehicle"))
    assert ("Blobs" in page, "mine.py" in page) == (True, False)
    other = run_here(BLOBS, {"seed": 1}, "other")
    both = report("run", "other", metrics="missed")
    assert "Lower is better for Missed." in str(both)
    losses = both.comparison.curves.query("metric == 'train_loss'")["mean"]
    assert losses.tolist() == pytest.approx(((run.results + other.results) / 2)["train_loss"][1:].tolist())


def test_no_metric_can_overwrite_a_figure_of_the_run(blobs):
    run = run_here(BLOBS, {"evaluation": {"metrics": []}}, "run")
    for name in {*run.summary, *run.results}:
        Path(f"{name}_metric.py").write_text(f"{PLUG_INS}\nclass Own(Twin):\n    metrics = {{'{name}': 'Mine'}}")
        with pytest.raises(InputError, match=f"its metric `{name}` has the name"):
            fedcav_sim.load_scenario(BLOBS, [f"evaluation.metrics={name}_metric.py:Own"])


def test_kept_weights_survive_a_resume_and_change_no_result(blobs, monkeypatch):
    is_right, _ = blobs
    plain = run_here(BLOBS, {"evaluation.keep_weights_every_s": None}, "plain")
    write = Journal.write

    def stop_once_one_more_is_kept(journal, finished):
        if Path("run/weights/20s").exists():
            raise KeyboardInterrupt
        write(journal, finished)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "write", stop_once_one_more_is_kept)
        run_here(BLOBS, out="run")
    run = run_here(BLOBS, out="run")
    assert run.summary["weights_sha256"] == plain.summary["weights_sha256"]
    assert run.vehicles.equals(plain.vehicles)
    kept = [is_right(path).mean() for path in sorted(Path("run/weights").glob("*/last.pt"))]
    assert kept == pytest.approx(plain.results["accuracy"][:4].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "refusal"),
    [
        ("Wordy", r"score\(\) of '.*Wordy' should return a number for each of missed"),
        ("Twin", "evaluation.metrics.0: its metric `accuracy` has the name"),
        ("Nameless", "should set `metrics`"),
        ("Blobs", "has no class 'Blobs' derived from"),
    ],
)
def test_a_wrong_metric_is_named(blobs, metric, refusal):
    with pytest.raises(InputError, match=refusal):
        run_here(BLOBS, [f"evaluation.metrics=mine.py:{metric}"], "run")


def test_the_example_metric_counts_missed_objects_and_false_alarms(tmp_path):
    boxes = np.array([[0, 0, 0, 10, 10, 1], [1, 20, 20, 30, 30, 1], [0, 40, 40, 50, 50, 0]])
    store_frames(tmp_path, [Frame(np.zeros((4, 4, 3), np.uint8), boxes)] * 2)
    found = np.array([[1, 1, 9, 9, 0.9, 1], [20, 20, 30, 30, 0.1, 1], [40, 40, 50, 50, 0.9, 0], [70, 0, 80, 9, 0.9, 0]])
    alarms = runpy.run_path(str(ALARMS))["Alarms"]()
    scores = alarms.score(StoredFrames.all_in(tmp_path), [found, np.empty((0, 6))])
    assert scores == {"missed_share": 3 / 4, "false_alarms": 1 / 2}


def test_camera_frames_know_their_district_and_a_vehicle_its_mix():
    overrides = {"duration_s": 120, "traffic.horizon_s": 0, "data.camera.test_frames": 40, "train.imgsz": 96}
    overrides["zones"] = [{"area": "centre", "weather": "rain"}, {"area": "harbour", "light": "night"}]
    inputs = ScenarioInputs(fedcav_sim.load_scenario("urban_rush", overrides), Inline())
    tests = {name: np.array(values) for name, values in inputs.data.test_examples.attributes.items()}
    assert ((tests["district"] == "centre") == (tests["weather"] == "rain")).all()
    assert ((tests["district"] == "harbour") == (tests["light"] == "night")).all()
    rows = np.arange(0, len(inputs.traffic.trace.rows), 50)
    is_rainy = np.array([spec.conditions.weather == "rain" for spec in inputs.data.camera.frames(rows).specs])
    mixes = inputs.data.client_mixes([np.append(rows[is_rainy][:3], rows[~is_rainy][:1])], None)
    (rainy,) = set(mixes.test_groups[tests["weather"] == "rain"])
    assert mixes.shares[0, rainy] == 0.75


def test_a_detection_run_has_the_users_metrics_and_a_datasets_vehicles_their_classes(dataset):
    scenario = {"data": {"source": dataset}, "network": "ideal", "fleet": {"size": 2}, "federation": {"rounds": 1}}
    scenario |= {"model": "yolov8p", "train": {"imgsz": 64, "max_images": 8, "charged_model": "yolov8n"}}
    run = run_here(scenario, {"evaluation.metrics": [f"{ALARMS}:Alarms"]}, "run")
    assert run.results[["missed_share", "false_alarms"]].notna().all(axis=None)
    assert run.vehicles["map50_local"].isna().all()  # 16 test images are too few
    assert "a yolov8p that stood in for yolov8n" in repr(run)
    assert "False alarms per frame over time" in Path("run/report.html").read_text()
    mixes = ScenarioInputs(fedcav_sim.load_scenario(scenario)).data.client_mixes([np.array([0, 2, 4, 1])], None)
    assert (mixes.test_groups.tolist(), mixes.shares.tolist()) == ([0, 1] * 8, [[0.75, 0.25]])
