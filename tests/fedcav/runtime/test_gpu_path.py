"""All of the GPU path that a CPU can test. A tape of torch's operations stands in for a CUDA graph.

tools/check_gpu.py checks the rest, on a GPU.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fedcav.classifiers.built_in import Cnn, ResNet
from fedcav.data.classification.stored import Labelled
from fedcav.data.frames import Frame, StoredFrames
from fedcav.data.yolo import read_yolo
from fedcav.detectors.yolo import Yolo
from fedcav.errors import FedcavError, InputError
from fedcav.runtime import devices, gpu_process, jobs
from fedcav.runtime.devices import Gpu, passed_over, resolve_devices
from fedcav.runtime.gpu_process import finish_apart
from fedcav.runtime.gpu_threads import GpuThreadPool, deal_gpus, plan_threads
from fedcav.runtime.pool import Inline
from fedcav.runtime.probe import try_gpu
from fedcav.settings import TrainSettings
from fedcav.tasks.classification import Classification
from fedcav.tasks.detection import Detection
from fedcav.training.graphs import Graphs
from fedcav.training.step import Terms
from fedcav.training.trainer import Trainer
from fedcav_sim.cli.display import print_summary
from fedcav_sim.commands import sweep as sweeper
from fedcav_sim.commands.run import Options, carry_out
from fedcav_sim.scenario.loader import RawScenario
from support import MEGABYTE_MODEL, run_here

NOT_CAPTURABLE = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "lift_fresh", "equal", "is_nonzero")


class Tape(TorchDispatchMode):
    """Like a graph, it repeats the same operations on the same memory with the same Python scalars."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation.__name__.split(".")[0] not in NOT_CAPTURABLE
        result = operation(*arguments, **options or {})
        self.calls.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, kept in self.calls:
            for old, new in zip(tree_leaves(kept), tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class TapedGraphs(Graphs):
    """Graphs that are recorded on a tape."""

    recorded = 0

    def record(self, step):
        self.recorded += 1
        with Tape() as tape:
            step()
        return tape.replay


@pytest.mark.parametrize(("model", "optimizer"), [("yolov8n", "muon"), ("yolo26n", "adamw"), ("yolov5n", "sgd")])
def test_replayed_steps_give_the_eager_weights_and_read_nothing_back(dataset, model, optimizer):
    folder = read_yolo(dataset).decode("train", (64, 96)).folder
    trainer = Trainer(Detection(Yolo(name=model), ("a", "b")).build_network, 0, "cpu")
    start = trainer.weights()
    settings = TrainSettings(optimizer=optimizer, batch=4, precision="fp32")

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


@pytest.mark.parametrize("model", [Cnn(name="cnn"), ResNet(name="resnet8", norm="group")])
def test_a_classifiers_replayed_steps_give_the_eager_weights(model):
    rng = np.random.default_rng(0)
    images = [Labelled(rng.integers(0, 256, (16, 16, 3), np.uint8), number % 2) for number in range(12)]
    eager, replayed = (Trainer(Classification(model, ("a", "b"), 3, 16).build_network, 0, "cpu") for _ in range(2))
    replayed.graphs = TapedGraphs(replayed.device)
    for trainer in (eager, replayed):
        trainer.train(images, TrainSettings(optimizer="sgd", batch=4, precision="fp32"), (0, 1), 0)
    assert (replayed.graphs.recorded, replayed.graphs.note) == (1, "")
    assert np.array_equal(replayed.weights(), eager.weights())


def small_job(trainer, seed=0):
    rng = np.random.default_rng(0)
    box = np.array([[0, 8, 8, 40, 40, 1]], np.float32)
    frames = [Frame(rng.integers(0, 256, (64, 64, 3), np.uint8), box) for _ in range(7)]
    trainer.train(frames, TrainSettings(optimizer="sgd", batch=4, precision="fp32"), (0, 1), seed)
    return trainer.weights()


def small_trainer(hook=None):
    trainer = Trainer(Detection(Yolo(name="yolov8n"), ("a",)).build_network, 0, "cpu")
    if hook:
        trainer.network.early_layer.register_forward_hook(lambda _layer, _input, output: hook(output))
    return trainer


class SpoiltGraphs(TapedGraphs):
    """The first graph is sound. The second is what `spoil` makes of it."""

    def __init__(self, spoil):
        super().__init__(torch.device("cpu"))
        self.spoil = spoil

    def record(self, step):
        replay = super().record(step)
        return replay if self.recorded == 1 else self.spoil(replay)


def failing_with(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda _: lambda: None, "first replay differed"),
        (lambda replay: lambda: (replay(), replay()), "first replay differed"),
        (failing_with(RuntimeError("not permitted\nmore")), "could not be captured (not permitted)."),
        (failing_with(torch.OutOfMemoryError()), "memory ran short"),
    ],
)
def test_a_bad_graph_is_given_up_and_the_job_gives_the_eager_weights(spoil, words):
    trainer = small_trainer()
    trainer.graphs = SpoiltGraphs(spoil)
    assert np.array_equal(small_job(trainer), small_job(small_trainer()))
    assert words in trainer.graphs.note
    small_job(trainer)
    assert trainer.graphs.recorded == 2


def test_a_model_that_draws_random_numbers_follows_its_seed_beside_other_threads():
    def weights(seed, graphs=None):
        trainer = small_trainer(lambda output: output + torch.rand_like(output))
        trainer.graphs = graphs
        return small_job(trainer, seed).tobytes()

    graphs = TapedGraphs(torch.device("cpu"))
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(4) as four:
        alone = list(one.map(weights, (0, 1), (None, graphs)))
        assert list(four.map(weights, (0, 1, 0, 1))) == 2 * alone
    assert "random numbers" in graphs.note


def test_fallbacks_and_passed_over_gpus_reach_the_summary_and_the_terminal(dataset, gpus, monkeypatch, capsys):
    resident = jobs.resident

    def with_failing_graphs(config, new=False):
        trainer = resident(config, new)
        monkeypatch.setattr(trainer, "graphs", graphs)
        return trainer

    graphs = Graphs(torch.device("cpu"))
    graphs.record = failing_with(torch.OutOfMemoryError())
    monkeypatch.setattr(jobs, "resident", with_failing_graphs)
    gpus.update(dict.fromkeys(gpus, Gpu(0, "no kernel image")))
    tiny = {"data.source": dataset, "network": "ideal", "fleet.size": 2, "federation.rounds": 1, "train.imgsz": 64}
    with closing(Inline()) as pool:
        pool.notes = ["Fewer jobs ran at once."]
        results = carry_out(RawScenario(tiny), None, Options(device="auto"), pool, lambda _: None)
    print_summary(results)
    printed = capsys.readouterr().out
    for words in ("GPU cuda:2 was passed over", "ran eagerly", "Fewer jobs ran at once"):
        assert sum(words in note for note in results.summary["notes"]) == 1
        assert words in printed


def test_threads_fill_each_gpus_memory_in_turn():
    free = {"cuda:0": 80e9, "cuda:1": 3e9, "cuda:2": 1e8}
    assert plan_threads(free, MEGABYTE_MODEL, 8, None) == ["cuda:0", "cuda:1", "cuda:2", *["cuda:0"] * 5]
    assert plan_threads(free, MEGABYTE_MODEL, 8, 2) == ["cuda:0", "cuda:1"]
    assert plan_threads({"cuda:0": 80e9}, MEGABYTE_MODEL, 1000, None) == ["cuda:0"] * 2


def test_no_gpu_gets_more_threads_than_torch_has_streams():
    assert plan_threads({"cuda:0": 1e12, "cuda:1": 1e12}, MEGABYTE_MODEL, 8, 100) == ["cuda:0", "cuda:1"] * 32


@pytest.fixture
def gpus(monkeypatch):
    found = {f"cuda:{index}": Gpu(10**10, "") for index in range(3)}
    monkeypatch.setattr(devices, "find_gpus", lambda: found)
    monkeypatch.setattr(devices, "_has_nvidia_driver", lambda: True)
    return found


def test_devices_resolve_to_what_torch_finds(gpus):
    assert resolve_devices("auto") == resolve_devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert (resolve_devices("0, 2"), resolve_devices("CPU")) == (["cuda:0", "cuda:2"], ["cpu"])
    assert passed_over("auto") == []
    with pytest.raises(InputError, match="'cuda:3' cannot be used"):
        resolve_devices("3")
    gpus.clear()
    assert resolve_devices("auto") == ["cpu"]


def test_auto_passes_over_a_gpu_that_is_full_or_cannot_be_driven(gpus):
    gpus |= {"cuda:0": Gpu(3 * 10**8, ""), "cuda:2": Gpu(0, "no kernel image")}
    assert resolve_devices("auto") == resolve_devices("cuda") == ["cuda:1"]
    assert passed_over("auto") == [
        "GPU cuda:0 was passed over: only 0.3 GB of its memory is free.",
        "GPU cuda:2 was passed over: no kernel image.",
    ]
    assert (resolve_devices("0"), passed_over("0")) == (["cuda:0"], [])
    del gpus["cuda:1"]
    assert resolve_devices("auto") == ["cpu"]
    for device in ("2", "cuda"):
        with pytest.raises(InputError, match="no kernel image"):
            resolve_devices(device)


def test_the_probe_reports_a_gpu_that_does_not_answer():
    free_bytes, failure = try_gpu("cuda:99")
    assert (free_bytes, bool(failure)) == (0, True)


def test_runs_are_dealt_whole_gpus_until_they_must_share():
    three = ["cuda:0", "cuda:1", "cuda:2"]
    assert deal_gpus(three, 2) == [("cuda:0,cuda:2", None), ("cuda:1", None)]
    assert deal_gpus(three, 99) == [(gpu, 3) for gpu in three * 3]


def test_a_sweep_runs_a_cell_on_each_gpu_and_one_that_fails_there_alone(gpus, monkeypatch):
    tries = []

    def attempt(cell, options, *_):
        tries.append((cell.folder.name, options.device))
        return sweeper._Outcome("too little memory" if tries[-1] == ("b", "cuda:1") else None)

    monkeypatch.setattr(sweeper, "_attempt", attempt)
    cells = [sweeper._PlannedCell({}, None, 0, {}, Path(name)) for name in "abc"]
    with closing(Inline()) as pool:
        pool.workers = 8
        outcomes = dict(sweeper._run_cells(cells, Options(), pool, MagicMock(), MagicMock()))
    assert tries == [("a", "cuda:2"), ("b", "cuda:1"), ("c", "cuda:0"), ("b", "auto")]
    assert [outcome.error for outcome in outcomes.values()] == [None] * 3


def test_a_sweep_says_which_gpus_it_passed_over(dataset, gpus, monkeypatch, tmp_path):
    gpus["cuda:1"] = Gpu(0, "no kernel image")
    monkeypatch.setattr(sweeper, "arithmetic_of", lambda *_: {"device": "cuda", "precision": "bf16"})
    monkeypatch.setattr(sweeper, "_run_cells", lambda *_: ())
    swept = sweeper.sweep({"data.source": dataset, "network": "ideal"}, {"seed": [0, 1]}, out=tmp_path, shard=(0, 2))
    assert "GPU cuda:1 was passed over: no kernel image." in str(swept)


@pytest.fixture(scope="module")
def threads():
    with closing(GpuThreadPool(["cpu"] * 3)) as shared:
        yield shared


def test_neither_a_gpu_thread_nor_its_cpu_work_runs_in_the_timelines_process(threads):
    def job():
        on_the_thread = os.getpid()
        return finish_apart(lambda: {on_the_thread, os.getpid()})

    assert len(threads.submit(job).result() - {os.getpid()}) == 2


def test_a_threads_error_keeps_its_type_and_its_trace(threads):
    with pytest.raises(ZeroDivisionError) as raised:
        threads.submit(lambda: 1 / 0).result()
    assert __file__ in str(raised.value.__cause__)


def test_threads_close_as_memory_runs_out_and_then_the_job_is_refused():
    def fits_on_the_third_try(tries):
        gpu_process.tries = getattr(gpu_process, "tries", 0) + 1
        held = hasattr(gpu_process.thread_state, "held")
        gpu_process.thread_state.held = True
        if gpu_process.tries < tries:
            raise RuntimeError("CUDA error: out of memory")
        return held

    with closing(GpuThreadPool(["cpu"] * 2)) as threads:
        assert threads.submit(fits_on_the_third_try, 3).result() is False  # the last thread had let go of what it held
        assert (threads.workers, len(threads.notes)) == (1, 1)
        with pytest.raises(FedcavError, match=r"too little memory for one job\. Lower train\.batch"):
            threads.submit(fits_on_the_third_try, 99).result()


def test_jobs_run_again_when_a_gpus_process_dies_and_closing_waits_for_none(tmp_path):
    def dies_once(number):
        if number == 0 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number

    with closing(GpuThreadPool(["cpu"] * 2)) as threads:
        assert [job.result() for job in [threads.submit(dies_once, number) for number in range(6)]] == [*range(6)]
        endless = threads.submit(lambda: threading.Event().wait())
        threads.submit(int).result()
    assert isinstance(endless.future.exception(0), BrokenProcessPool)


def test_threads_with_frames_drawn_apart_give_the_weights_of_one_worker(threads):
    short = {"duration_s": 130, "train": {"imgsz": 96, "max_images": 8, "min_images": 8}, "data.camera.test_frames": 20}
    short |= {"evaluation.every_s": 999}
    threaded = carry_out(RawScenario("urban_rush", short), None, Options(device="cpu"), threads, lambda _: None)
    assert threaded.summary["weights_sha256"] == run_here("urban_rush", short).summary["weights_sha256"]
