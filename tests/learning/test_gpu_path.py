"""All of the GPU path that a CPU can test. A tape of torch's operations stands in for a CUDA graph."""

from contextlib import closing

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fedcav_sim
from fedcav.data.frames import StoredFrames
from fedcav.data.yolo import read_yolo
from fedcav.detectors.yolo import Yolo
from fedcav.errors import InputError
from fedcav.settings import TrainSettings
from fedcav.training.graphs import Graphs
from fedcav.training.lanes import Lanes, lane, plan_lanes, resolve_devices
from fedcav.training.step import Terms
from fedcav.training.trainer import Trainer
from fedcav_sim.runner import Options, carry_out
from fedcav_sim.scenario.loader import Typed
from support import MEGABYTE_MODEL, run_here

NOT_CAPTURABLE = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "lift_fresh", "equal", "is_nonzero")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")


class Tape(TorchDispatchMode):
    """Like a graph, it repeats the same operations on the same memory with the same Python scalars."""

    def __init__(self):
        super().__init__()
        self.calls, self.is_fresh = [], True

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation.__name__.split(".")[0] not in NOT_CAPTURABLE
        result = operation(*arguments, **options or {})
        self.calls.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        if self.is_fresh:  # unlike a capture, the recording ran
            self.is_fresh = False
            return
        for operation, arguments, options, kept in self.calls:
            for old, new in zip(tree_leaves(kept), tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class TapedGraphs(Graphs):
    recorded = 0

    def record(self, step):
        self.recorded += 1
        with Tape() as tape:
            step()
        return tape.replay


@pytest.mark.parametrize(("model", "optimizer"), [("yolov8n", "muon"), ("yolo26n", "adamw"), ("yolov5n", "sgd")])
def test_replayed_steps_give_the_eager_weights_and_read_nothing_back(dataset, model, optimizer):
    folder, trainer = (
        read_yolo(dataset).decode("train", (64, 96)).folder,
        Trainer(Yolo(name=model), ["a", "b"], 0, "cpu"),
    )
    start, settings = trainer.weights(), TrainSettings(optimizer=optimizer, batch=4, precision="fp32")

    def two_jobs():
        trainer.load(start)
        for seed in (1, 2):
            terms = Terms(pull=0.1 * seed, offset=np.full(trainer.layout.parameters, 0.01 * seed, np.float32))
            fit = trainer.train(StoredFrames(folder, np.arange(11) * seed), settings, (0.3 * seed, 1), seed, terms)
        return fit, trainer.weights()

    eager = two_jobs()
    trainer.graphs = TapedGraphs(trainer.device)
    replayed = two_jobs()
    assert (trainer.graphs.recorded, replayed[0]) == (2, eager[0])  # batches of 4 and of 3
    assert np.array_equal(replayed[1], eager[1])


def test_lanes_fill_each_gpus_memory_in_turn():
    free = {"cuda:0": 80e9, "cuda:1": 3e9, "cuda:2": 1e8}
    assert plan_lanes(free, MEGABYTE_MODEL, 8, None) == ["cuda:0", "cuda:1", "cuda:2", *["cuda:0"] * 5]
    assert plan_lanes(free, MEGABYTE_MODEL, 8, 2) == ["cuda:0", "cuda:1"]
    assert plan_lanes({"cuda:0": 80e9}, MEGABYTE_MODEL, 1000, None) == ["cuda:0"] * 2


def test_devices_resolve_to_what_torch_finds(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr("fedcav.training.lanes._has_nvidia_driver", lambda: True)
    assert resolve_devices("auto") == resolve_devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert (resolve_devices("0, 2"), resolve_devices("CPU")) == (["cuda:0", "cuda:2"], ["cpu"])
    with pytest.raises(InputError, match="'cuda:3' cannot be used"):
        resolve_devices("3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_devices("auto") == ["cpu"]


def test_threads_with_frames_drawn_apart_give_the_weights_of_one_worker():
    class CpuLanes(Lanes):
        def enter(self, gpu):
            lane.device = gpu

    short = {"duration_s": 130, "train": {"imgsz": 96, "max_images": 8, "min_images": 8}, "data.camera.test_frames": 20}
    short |= {"evaluation.every_s": 999}
    with closing(CpuLanes(["cpu"] * 3)) as lanes:
        threaded = carry_out(Typed("urban_rush", short), None, Options(device="cpu"), lanes, lambda _: None)
    assert threaded.summary["weights_sha256"] == run_here("urban_rush", short).summary["weights_sha256"]


@needs_gpu
@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_a_gpu_learns_what_the_cpu_does(dataset, optimizer):
    scenario = {"data.source": dataset, "network": "ideal", "fleet.size": 2, "federation.rounds": 10}
    scenario |= {"train": {"imgsz": 96, "epochs": 6, "optimizer": optimizer}}
    on_gpu, on_cpu = (fedcav_sim.run(scenario, device=device).summary["map50"] for device in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.15)
