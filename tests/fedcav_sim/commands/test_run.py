import json
import subprocess
import sys

import numpy as np
import pytest

import fedcav_sim
from fedcav.data.yolo import read_yolo
from fedcav.detectors.offline import import_ultralytics
from fedcav.tasks.detection.metrics import score
from support import cli, run_here

SHORT_RUSH = {
    "duration_s": 400,
    "train": {"imgsz": 96, "max_images": 8, "min_images": 8},
    "data.camera.test_frames": 40,
    "federation": {"deadline_s": 25, "period_s": 50},
    "evaluation.every_s": 200,
}


@pytest.fixture(scope="module")
def shapes(dataset):
    return {"data": {"source": dataset}, "network": "ideal", "train": {"imgsz": 96}, "evaluation": {"every_s": 9999}}


@pytest.fixture(scope="module")
def learned(shapes, tmp_path_factory):
    overrides = {"data.partition": {"shares": [2, 1]}, "federation.rounds": 10, "train.epochs": 3}
    return fedcav_sim.run(shapes, overrides, out=tmp_path_factory.mktemp("learned"))


def test_the_model_learns_and_the_folder_is_complete(learned):
    assert learned.summary["map50"] > 0.5
    assert (learned.summary["model_versions"], learned.summary["images_trained"]) == (10, 10 * 3 * 48)
    assert learned.summary == json.loads((learned.folder / "summary.json").read_text())
    assert (
        learned.results["map50"].iloc[-1]
        == learned.summary["map50"]
        == pytest.approx(learned.classes["ap50"].tail(2).mean(), abs=1e-6)
    )
    assert {"scenario.yaml", "results.csv", "attempts.csv", "weights", "report.html"} <= {
        p.name for p in learned.folder.iterdir()
    }
    assert not list(learned.folder.glob(".*"))


def test_ultralytics_loads_the_weights_and_detects_as_well_as_we_scored(learned, dataset):
    model, val = import_ultralytics().YOLO(learned.folder / "weights/last.pt"), read_yolo(dataset).val
    found = model.predict([image.path for image in val], conf=0.001, verbose=False)
    truths = [image.boxes * np.array([1, 96, 64, 96, 64, 1]) for image in val]
    assert model.names == {0: "square", 1: "disc"}
    assert score(truths, [result.boxes.data.numpy() for result in found], 2).map50 == pytest.approx(
        learned.summary["map50"], abs=0.03
    )


def test_one_client_on_an_ideal_network_equals_centralised_training(shapes):
    def weights(**overrides):
        return run_here(shapes, {"fleet.size": 1, "federation.rounds": 2} | overrides).summary["weights_sha256"]

    assert weights() == weights(**{"federation.mode": "centralized"}) != weights(seed=1)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_run_repeats_with_any_workers_or_none_and_lost_updates_are_never_trained(mode):
    first = fedcav_sim.run("urban_rush", SHORT_RUSH | {"federation.mode": mode}, workers=2)
    again = run_here(first.folder / "scenario.yaml")
    untrained = fedcav_sim.run(first.folder, train=False)
    assert first.summary["weights_sha256"] == again.summary["weights_sha256"]
    assert first.results.equals(again.results)
    assert len({(run.folder / "attempts.csv").read_bytes() for run in (first, again, untrained)}) == 1
    kept = first.attempts["outcome"] == "aggregated"
    assert first.summary["images_trained"] == first.attempts["images"][kept].sum() < first.attempts["images"].sum()
    assert (first.attempts["staleness"].nunique() > 1) == (mode == "async")
    assert (untrained.summary["images_trained"], untrained.summary["map50"]) == (0, None)


def test_an_update_that_is_not_finite_is_rejected_and_alters_no_timing(shapes):
    overrides = {"fleet": {"size": 2, "faults": {"share": 0.5, "kind": "nan"}}, "federation.rounds": 2}
    faulty, untrained = (run_here(shapes, overrides, train=train) for train in (True, False))
    assert faulty.summary["outcomes"] == {"aggregated": 2, "rejected": 2}
    assert faulty.attempts.drop(columns="outcome").equals(untrained.attempts.drop(columns="outcome"))
    assert all(
        tensor.isfinite().all() for tensor in import_ultralytics().YOLO(faulty.folder / "weights/last.pt").parameters()
    )


def test_a_run_folder_is_never_overwritten(learned):
    done = cli("run", "urban_rush", "--out", learned.folder, check=False)
    assert (done.returncode, "already exists" in done.stderr) == (2, True)


def test_a_plain_script_needs_no_main_guard_and_never_imports_torch(tmp_path, dataset):
    (tmp_path / "script.py").write_text(
        "import sys, fedcav_sim\n"
        f"scenario = {{'data.source': {str(dataset)!r},"
        f" 'network.preset': 'ideal', 'federation.rounds': 1, 'train.imgsz': 64}}\n"
        "print(fedcav_sim.run(scenario, ['fleet.size=2']).summary['images_trained'], 'torch' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "48 False\n"


def test_with_the_model_card_cached_a_run_without_training_starts_no_worker(monkeypatch):
    expected = fedcav_sim.run("urban_rush", SHORT_RUSH, train=False).attempts
    monkeypatch.delattr("fedcav.runtime.pool.Pool.submit")
    assert fedcav_sim.run("urban_rush", SHORT_RUSH, train=False).attempts.equals(expected)


def test_a_real_city_and_real_images(real_data):
    city, images = real_data / "sumo/bologna_acosta/run.sumocfg", real_data / "images/kitti_yolo/data.yaml"
    done = cli(
        "run",
        "urban_rush",
        f"traffic.source={city}",
        f"data.source={images}",
        "duration_s=100",
        "evaluation.every_s=200",
        "--out",
        "real",
    )
    summary = fedcav_sim.load_results("real").summary
    assert summary["images_trained"] > 0
    assert "on 200 images" in done.stdout
    assert "synthetic" not in done.stdout
