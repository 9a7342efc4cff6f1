"""What makes two runs comparable: the same sites and test frames, exact controls, and scores that ignore the end."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fedcav_sim
from fedcav.cache import cache_folder
from fedcav.detectors.checkpoints import read_checkpoint
from fedcav.errors import InputError
from fedcav.runtime import jobs
from fedcav_sim import load_scenario
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import ROOT, run_here, timeline

EXAMPLE = f"{ROOT}/examples/plugins/task.py:NextPosition"
TINY = {
    "duration_s": 70,
    "traffic.horizon_s": 150,
    "fleet.size": 10,
    "data.camera.test_frames": 12,
    "model.pretrain": {"frames": 16, "epochs": 1},
    "train": {"imgsz": 96, "min_images": 8, "max_images": 8},
    "federation.clients_per_round": 2,
}
COUNTER = """
from fedcav.algorithms import Algorithm

class Counter(Algorithm):
    def aggregate(self, current, updates, server):
        return 0 * current + server.version
"""


def inputs_of(name, overrides):
    return ScenarioInputs(load_scenario(name, overrides))


def test_seeds_vary_the_demand_and_neither_the_sites_nor_the_test_frames():
    first, second = (inputs_of("adapt", TINY | {"seed": seed}) for seed in (1, 2))
    assert not np.array_equal(*(one.traffic.trace.trips["from_m"][:50] for one in (first, second)))
    assert np.array_equal(first.network.site_positions_m, second.network.site_positions_m)
    assert first.data.test_examples.folder == second.data.test_examples.folder
    assert first.data.pretraining_examples.folder == second.data.pretraining_examples.folder


def test_with_fixed_trips_no_seed_drives_those_of_the_test_or_validation_frames():
    surveyed, other = (
        inputs_of({"traffic": {"source": "downtown_fixed"}}, {"seed": seed, "duration_s": 200, "traffic.horizon_s": 0})
        for seed in (0, 1)
    )

    def ids(inputs, trips):
        return {inputs.traffic.trace.ids[trip] for trip in trips}

    test, validation = (ids(surveyed, trips) for trips in (surveyed.fleet.test_trips, surveyed.fleet.validation_trips))
    driven = ids(other, np.concatenate(other.fleet.chains))
    rows = surveyed.data.camera.pretraining_rows(surveyed.fleet, 2000)
    pretrained = ids(surveyed, surveyed.traffic.trace.rows["trip"][rows])
    assert test and validation and driven and pretrained
    assert not test & validation and not (test | validation) & (driven | pretrained)


def test_by_default_every_frame_shows_a_clear_day():
    attributes = inputs_of("urban_rush", {"data.camera.test_frames": 30}).data.test_examples.attributes
    assert (set(attributes["weather"]), set(attributes["light"])) == ({"clear"}, {"day"})


def test_roadside_units_cost_no_updates_by_default():
    with_them, without = (timeline({}, {"network.rsu": rsu, "duration_s": 300}).finish() for rsu in ("802.11p", "off"))
    assert with_them.updates >= 0.98 * without.updates > 0


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_shorter_run_is_the_start_of_a_longer_one(mode):
    keys = {"task": {"name": EXAMPLE, "tracks": 2000}, "evaluation.every_s": 45, "federation.mode": mode}
    short, long = (run_here("urban_rush", keys | {"duration_s": duration_s}).results for duration_s in (100, 200))
    assert short["sim_time_s"].tolist() == [0, 45, 90, 100] and short["version"][0] == 0 < short["version"][2]
    pd.testing.assert_frame_equal(short[:3], long[:3])


@pytest.mark.parametrize(("smoothing", "expected"), [(0, 12), (0.5, 6.5), (1 / 3, 25 / 3)])
def test_the_published_model_is_the_running_average_of_the_versions(smoothing, expected):
    """Version k is k throughout. A lag of a third weights it by k, and Σk² / Σk is (2n + 1) / 3."""
    Path("counter.py").write_text(COUNTER)
    scenario = {"task": {"name": EXAMPLE, "tracks": 20}, "network": "ideal", "fleet": {"size": 1}}
    keys = {"federation": {"rounds": 12, "algorithm": "counter.py:Counter"}, "evaluation.smoothing": smoothing}
    state = torch.load(run_here(scenario, keys).folder / "weights/last.pt")
    assert state["2.bias"].tolist() == pytest.approx([expected] * 2)


def test_the_training_loss_is_that_of_the_jobs_since_the_last_row():
    """With no learning, and one client that has the same data as the test set, it can be worked out from the score."""
    task = Path(EXAMPLE.rpartition(":")[0]).read_text().replace("[tests:]", "[:tests]")
    Path("same.py").write_text(
        task.replace("smooth_l1_loss(outputs, targets)", "pairwise_distance(outputs, targets).mean()")
    )
    scenario = {"task": {"name": "same.py:NextPosition", "tracks": 100}, "network": "ideal", "fleet": {"size": 3}}
    table = run_here(scenario, {"federation.rounds": 2, "train.lr0": 0}).results
    assert np.isnan(table["train_loss"][0])
    assert table["train_loss"][1:].tolist() == pytest.approx([table["error_m"][0]] * 2, rel=1e-4)


def test_a_training_seed_changes_the_weights_and_not_the_timeline():
    keys = {"task": {"name": EXAMPLE, "tracks": 500}, "duration_s": 90, "federation.dropout": 0.3}
    first, second = (run_here("urban_rush", keys | {"train.seed": seed}) for seed in (0, 1))
    assert first.attempts.equals(second.attempts)
    assert first.summary["weights_sha256"] != second.summary["weights_sha256"]


def test_two_cells_of_one_seed_ask_the_same_vehicles_though_their_rounds_differ_in_length(dataset):
    scenario = {"data": {"source": dataset}, "network": "ideal", "federation": {"rounds": 9, "clients_per_round": 3}}
    quick, slow = (timeline(scenario, {"train.epochs": epochs}).finish().attempts for epochs in (1, 3))
    assert [one.vehicle for one in quick] == [one.vehicle for one in slow] and quick[-1].start_s < slow[-1].start_s


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"federation.mode": "async", "federation.max_staleness": 4},
        {"federation.mode": {"name": "buffered", "size": 3}},
        {"federation.mode": {"name": "sync", "over_selection": 1.5, "quorum": 3}},
        {"federation.clients_per_round": None, "federation.period_s": 0},
        {"fleet.energy_budget_j": 100, "federation.dropout": 0.2},
    ],
)
def test_the_matched_control_repeats_every_attempt_on_another_vehicle(keys):
    keys = keys | {"duration_s": 600}
    mobile, matched = (timeline("adapt", keys | {"control": control}).finish() for control in ("none", "matched"))

    def facts(log):
        return sorted((one.start_s, one.end_s, one.outcome, one.images, one.up_bytes) for one in log.attempts)

    def lost(log):
        return {(one.start_s, one.vehicle) for one in log.attempts if one.outcome != "aggregated"}

    assert facts(matched) == facts(mobile)
    assert len(lost(matched) & lost(mobile)) < 0.6 * len(lost(mobile))


def test_the_matched_control_makes_up_the_images_that_a_vehicle_lacks():
    mobile, matched = (timeline("urban_rush", {"control": control}).finish() for control in ("none", "matched"))
    assert len({one.images for one in mobile.attempts}) > 5
    assert matched.images_aggregated == mobile.images_aggregated


def test_vehicles_pay_for_the_charged_model():
    stand_in = run_here("adapt", {"duration_s": 200}, train=False)
    deployed = run_here("adapt", {"duration_s": 200, "model.name": "yolov8n", "train.charged_model": None}, train=False)
    assert stand_in.attempts.equals(deployed.attempts)
    assert stand_in.summary["model_bytes"] == deployed.summary["model_bytes"] > 12e6
    assert "yolov8p trains in place of yolov8n" in (stand_in.folder / "report.html").read_text()
    assert not any("pretrained" in note for note in stand_in.summary["notes"])  # since nothing was
    assert inputs_of("adapt", {}).trained_card.parameters == pytest.approx(0.76e6, rel=0.02)


def test_pretraining_is_done_once_for_every_seed_and_setting(monkeypatch):
    calls = []
    train_centrally = jobs.train_centrally
    monkeypatch.setattr(jobs, "train_centrally", lambda *given: calls.append(1) or train_centrally(*given))
    changes = [{}, {"seed": 1, "train.lr0": 0, "model.freeze": "backbone"}]
    plain, frozen = (run_here("adapt", TINY | {"model.pretrain.frames": 17} | change) for change in changes)
    assert len(calls) == 1
    assert any(note.startswith("Version 0 was pretrained") for note in plain.summary["notes"])
    assert not any("random" in note for note in frozen.summary["notes"])
    newest = max(cache_folder().glob("pretrained/*/*.pt"), key=lambda path: path.stat().st_mtime)
    first, kept, trained = (
        read_checkpoint([path]).tensors["model.0.conv.weight"]
        for path in (newest, frozen.folder / "weights/last.pt", plain.folder / "weights/last.pt")
    )
    assert torch.equal(first, kept) and not torch.equal(first, trained)


def test_a_datasets_pretraining_images_go_to_no_client(dataset):
    chosen = inputs_of({"data": {"source": dataset}}, {"model.pretrain.frames": 20}).dataset
    paths = [image.path for image in (*chosen.pretraining, *chosen.train, *chosen.val)]
    assert (len(chosen.pretraining), len(chosen.train), len(set(paths))) == (20, 28, 64)
    with pytest.raises(InputError, match="would take 48 of the 48"):
        fedcav_sim.check({"data": {"source": dataset}, "network": "ideal"}, {"model.pretrain.frames": 50})


def test_a_scenario_of_format_1_keeps_its_defaults_through_a_round_trip():
    Path("old.yaml").write_text("format_version: 1\ntraffic: {source: downtown}\n")
    Path("stored.yaml").write_text(scenario_yaml(load_scenario("old.yaml")))
    for old in map(load_scenario, ("old.yaml", "stored.yaml")):
        assert (old.zones, old.network.policy, old.train.lrf) == ("evening", "rsu_first", 0.05)
        assert (old.evaluation.smoothing, old.traffic.source.stem) == (0, "downtown_fixed")
    Path("new.yaml").write_text(scenario_yaml(load_scenario({})))
    assert load_scenario("new.yaml").model_dump() == load_scenario({}).model_dump()
