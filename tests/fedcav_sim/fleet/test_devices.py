"""Time, memory, heat and energy on board, against closed forms."""

from dataclasses import replace
from pathlib import Path

import pytest

from fedcav.detectors import MODELS
from fedcav.errors import InputError
from fedcav.layout import TensorInfo
from fedcav.settings import TrainSettings
from fedcav.tasks.detection import Detection
from fedcav.training.network import ModelCard
from fedcav.training.trainer import Trainer
from fedcav_sim import load_scenario
from fedcav_sim.fleet.compute import ComputeModel
from fedcav_sim.fleet.devices import DEVICES, Device, job_cost, memory_bytes
from fedcav_sim.fleet.settings import FleetSettings
from fedcav_sim.fleet.work import Work
from fedcav_sim.scenario.loader import scenario_yaml
from support import standing, timeline

CARD = ModelCard((TensorInfo("w", (1000,), "bias", "head"),), forward_flops=1e9, activation_bytes=2**30)
BOX = {"tflops": 0.003, "step_overhead_s": 0.5, "power_w": 10, "memory_gb": 64}  # an image takes a second
TRAIN = TrainSettings(batch=8, epochs=2, imgsz=256)


def computers(box=None, deadline_s=None, vehicles=3, **fleet):
    fleet = {"devices": "box", "profiles": {"box": BOX | (box or {})}, "compute_share": 1} | fleet
    return ComputeModel(
        0, vehicles, FleetSettings(**fleet), TRAIN, CARD, lambda side_px: side_px**2, 32, 0, 0, deadline_s
    )


def test_time_is_overhead_and_work_over_the_share_that_driving_leaves():
    box = Device(**BOX)
    assert job_cost(box, 1, CARD, TRAIN, 20) == pytest.approx((6 * 0.5 + 40, 10, True))
    assert job_cost(box, 0.25, CARD, TRAIN, 20) == pytest.approx((4 * 43, 2.5, True))
    assert job_cost(box, 1, CARD, TRAIN, 20, extra_passes=9).duration_s == pytest.approx(43 + 3)
    assert job_cost(box, 1, replace(CARD, backward_passes=0.5), TRAIN, 20).duration_s == pytest.approx(3 + 20)


@pytest.mark.parametrize(("warm_s", "duration_s"), [(0, 30 + 13 * 2), (25, 5 + 38 * 2), (99, 43 * 2)])
def test_a_hot_device_slows_and_spends_the_same_energy(warm_s, duration_s):
    cost = job_cost(Device(**BOX, throttle_after_s=30, throttled_speed=0.5), 1, CARD, TRAIN, 20, warm_s=warm_s)
    assert (cost.duration_s, cost.duration_s * cost.power_w) == pytest.approx((duration_s, 430))


def test_heat_carries_over_and_rest_takes_it_off():
    fleet = computers({"throttle_after_s": 50, "throttled_speed": 0.5})
    fleet.note_trained(0, 0, 43)
    assert [fleet.plan(0, 20, None, now_s).cost.duration_s for now_s in (43, 63, 86)] == pytest.approx([79, 59, 43])
    assert fleet.plan(1, 20, None, 43).cost.duration_s == pytest.approx(43)
    fleet.note_trained(0, 43, 500)  # it gets no hotter than its limit
    assert fleet.plan(0, 20, None, 543).cost.duration_s == pytest.approx(43)


def test_memory_follows_the_batch_that_is_held_the_precision_and_what_is_frozen():
    per_image = memory_bytes(CARD, 2) - memory_bytes(CARD, 1)
    assert memory_bytes(CARD, 4, mixed_precision=False) - memory_bytes(CARD, 0) == pytest.approx(8 * per_image)
    assert memory_bytes(CARD, 1) - memory_bytes(replace(CARD, tensors=(), frozen_values=1000), 1) == 3 * 4000
    tight = Device(**BOX | {"memory_gb": memory_bytes(CARD, 4) / 2**30})
    assert job_cost(tight, 1, CARD, TRAIN, 4).fits
    assert job_cost(tight, 1, CARD, TRAIN, 5) == (0.5, 10, False)
    assert not job_cost(tight.model_copy(update={"mixed_precision": False}), 1, CARD, TRAIN, 4).fits


def test_yolov8x_has_the_published_size_and_memory():
    """Cherukuri, Sha and Huang. Activations grow with the area, so a small frame is counted."""
    card = Trainer(Detection(MODELS["yolov8x"](name="yolov8x"), tuple("abcdefgh")).build_network, 0, "cpu").card(
        (3, 64, 64)
    )
    assert round(card.parameters / 1e6, 2) == 68.16
    assert card.forward_flops * 100 == pytest.approx(258.2e9, rel=0.01)
    fitted = {(320, 32): 7680, (640, 32): 23552, (960, 32): 50892}
    held_out = {(960, 4): 8294, (960, 8): 16290, (960, 16): 26726}
    for (side_px, batch), mib in (fitted | held_out).items():
        scaled = replace(card, activation_bytes=card.activation_bytes * (side_px // 64) ** 2)
        assert memory_bytes(scaled, batch) / 2**20 == pytest.approx(mib, rel=0.25)


def test_work_is_the_devices_then_the_vehicles_then_the_selectors():
    fleet = computers(work={"box": {"epochs": 1, "batch": 4}, "1": {"batch": 10, "imgsz": 128}})
    asked = [(0, None), (1, None), (1, Work(batch=2, images=8))]
    jobs = [fleet.plan(vehicle, 20, fleet.work_of(vehicle, work), 0) for vehicle, work in asked]
    assert [job.cost.duration_s for job in jobs] == pytest.approx([2.5 + 20, 1 + 20 / 4, 2 + 8 / 4])


@pytest.mark.parametrize(("room", "batch", "imgsz"), [(8, 8, 256), (5, 4, 256), (1, 2, 160), (0.01, 2, 64)])
def test_fitting_halves_the_batch_then_shrinks_the_frames(room, batch, imgsz):
    job = computers({"memory_gb": memory_bytes(CARD, room) / 2**30}, fit=True).plan(0, 20, None, 0)
    assert (job.train.batch, job.train.imgsz, job.cost.fits) == (batch, imgsz, room >= 1)


@pytest.mark.parametrize(("deadline_s", "epochs", "images"), [(87, 2, 20), (60, 1, 20), (20, 1, 9)])
def test_fitting_drops_epochs_then_images_to_train_in_half_the_deadline(deadline_s, epochs, images):
    job = computers(deadline_s=deadline_s, fit=True).plan(0, 20, None, 0)
    assert (job.train.epochs, job.images) == (epochs, images) and job.cost.duration_s <= deadline_s / 2


def test_a_selectors_frames_must_suit_the_model():
    with pytest.raises(InputError, match="needs a multiple of 32"):
        computers().plan(0, 10, Work(imgsz=100), 0)


def test_devices_are_dealt_by_their_chances():
    names = computers(vehicles=2000, devices={"pi5": 3, "h100": 1, "pi4": 0}).names
    assert set(names) == {"pi5", "h100"} and names.count("pi5") == pytest.approx(1500, abs=60)
    assert {name for name in DEVICES if Device(**DEVICES[name]).throttle_after_s} == {"pi4", "pi5"}


def test_the_budget_ends_a_job_when_it_is_spent_and_a_job_too_large_is_lost(dataset):
    scenario = {
        "data": {"source": dataset},
        "network": {"preset": "ideal"},
        "fleet": {"devices": "box", "compute_share": 1, "profiles": {"box": BOX | {"tflops": 0.144}}},
        "federation": {"period_s": 10},
    }
    attempts = timeline(scenario, {"fleet.energy_budget_j": 100}, [standing(0)]).finish().attempts
    assert [one.outcome for one in attempts] == ["aggregated", "aggregated", "battery"]
    assert [(one.train_s, one.compute_j) for one in attempts] == [(4, 40), (4, 40), (2, 20)]
    attempts = timeline(scenario, {"fleet.profiles.box.memory_gb": 1}, [standing(0)]).finish().attempts
    assert {(one.outcome, one.train_s) for one in attempts} == {("out_of_memory", 0.5)}


def test_a_scenario_names_a_profile_beside_it_and_its_run_keeps_the_figures():
    Path("study/board").mkdir(parents=True)
    Path("study/board/device.yaml").write_text("tflops: 0.5\nbasis: measured\n")
    Path("study/a.yaml").write_text("fleet: {devices: mine, profiles: {mine: board/device.yaml, same: board}}")
    fleet = load_scenario("study/a.yaml").fleet
    assert fleet.device("mine") == fleet.device("same") == Device(tflops=0.5, basis="measured")
    assert (fleet.device("mine").power_w, fleet.device("mine").drawn_w) == (None, 15)
    Path("resolved.yaml").write_text(scenario_yaml(load_scenario("study/a.yaml", ["fleet.profiles.mine.power_w=9"])))
    Path("study/board/device.yaml").unlink()
    assert load_scenario("resolved.yaml").fleet.device("mine") == Device(tflops=0.5, basis="measured", power_w=9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tflops: 1\nmemory_gb: -2", "line 2: memory_gb: .*greater than 0"),
        ("tflop: 1", "line 1: tflop: unknown key. Did you mean 'tflops'"),
        ("", "tflops: .*required"),
        ("file: device.yaml", "line 1: a profile cannot name another"),
        ("tflops: [", "line 1"),
    ],
)
def test_a_mistake_in_a_profile_is_placed(text, cause):
    Path("device.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"fleet\.profiles\.mine: .*device\.yaml.*{cause}"):
        load_scenario({"fleet": {"profiles": {"mine": "device.yaml"}}})
