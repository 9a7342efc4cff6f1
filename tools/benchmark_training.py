"""The stock Ultralytics pattern, a plain loop and fedcav-sim on the same federated training, in one run.

    python tools/benchmark_training.py                       # camera frames, as in urban_rush's jobs
    python tools/benchmark_training.py DATA.yaml --imgsz 640 --batch 16 --images 192 --rounds 3
    python tools/benchmark_training.py --optimizer MuSGD --only Stock
    python tools/benchmark_training.py DATA.yaml --imgsz 640 --batch 16 --epochs 3 --device cuda \\
        --shares 1 1 1 1 1 1 1 1

All train the same frames from random weights, with the same optimiser unless their row says otherwise, and average by
image count. The first round holds the start-up, so throughput is that of the others. The stock pattern is
`YOLO(checkpoint).train(...)` for each client and round.
"""

import argparse
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import benchmark_rivals as rivals
import numpy as np
import psutil

from fedcav.data.frames import StoredFrames
from fedcav.data.partition import Shares
from fedcav.runtime import jobs
from fedcav.runtime.backend import Job
from fedcav.runtime.devices import resolve_devices
from fedcav.runtime.gpu_threads import GpuThreadPool
from fedcav.runtime.pool import Pool, default_workers
from fedcav.runtime.real_training import RealTraining
from fedcav.runtime.specs import JobSpec
from fedcav.seeds import derive
from fedcav.tasks.base import Score
from fedcav_sim import load_scenario, run
from fedcav_sim.simulation.detection_data import DetectionData
from fedcav_sim.simulation.inputs import ScenarioInputs

TUNED = {"val": False, "plots": False, "cache": "ram", "rect": True, "warmup_epochs": 0, "lrf": 1, "workers": 0}
RATES = {"AdamW": 0.002, "SGD": 0.01, "MuSGD": 0.01}
Rounds = Generator[Callable[[], float]]
"""Each step trains a round, and yields a way to score its result."""


class Benchmark:
    """The clients' frames, and each trainer's way to run rounds on them."""

    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given = given
        self.scratch = scratch
        with closing(Pool(1)) as pool:
            inputs = self.inputs("adamw", pool)
            data = inputs.data
            assert isinstance(data, DetectionData)
            self.classes = data.task.classes
            self.config = inputs.config
            self.card = inputs.card
            self.test = data.test_examples
            frames = data.train_examples or self.test
        self.images = min(given.images or len(frames), len(frames) - (not data.train_examples) * 200)
        if not data.train_examples:
            self.test = StoredFrames(frames.folder, np.arange(self.images, len(frames)))
        order = np.random.default_rng(given.seed).permutation(self.images)
        self.shards = [StoredFrames(frames.folder, part) for part in Shares(shares=given.shares).deal(order)]
        self.options = {key: getattr(given, key) for key in ("epochs", "imgsz", "batch", "optimizer", "device")}
        self.options["lr0"] = RATES[given.optimizer]

    def inputs(self, optimizer: str, pool: Pool, precision: str = "auto") -> ScenarioInputs:
        given = self.given
        train = {"imgsz": given.imgsz, "batch": given.batch, "epochs": given.epochs}
        train |= {"optimizer": optimizer, "precision": precision}
        data = {"source": given.data, "camera": {"test_frames": (given.images or 448) + 200}}
        base = "urban_rush" if given.data == "camera" else "kitti_fedavg"
        scenario = load_scenario(base, {"data": data, "train": train, "model.name": given.model, "seed": given.seed})
        return ScenarioInputs(scenario, pool, given.device)

    def average(self, states: list[rivals.State]) -> rivals.State:
        weights = [len(shard) for shard in self.shards]
        return {name: np.average([state[name] for state in states], 0, weights) for name in states[0]}

    def ours(self, optimizer: str, pool: Pool, precision: str = "auto") -> Rounds:
        given = self.given
        config = self.inputs(optimizer, pool, precision).config
        if (gpus := resolve_devices(given.device))[0].startswith("cuda"):
            pool = GpuThreadPool.fitting(gpus, self.card, given.batch, given.threads)
        with closing(pool):
            folder = Path(mkdtemp(dir=self.scratch))
            backend = RealTraining(config, self.card, len(self.shards), self.test, pool, folder)
            for number in range(given.rounds):
                progress = (number / given.rounds, (number + 1) / given.rounds)
                updates = []
                for client, shard in enumerate(self.shards):
                    spec = JobSpec(client, len(shard), config.train, progress, derive(number, client))
                    updates.append(Job(spec, backend.latest, partial(replace, shard)))
                backend.aggregate(updates)
                backend.finish()
                for note in backend.notes if number == given.rounds - 1 else ():
                    print(note)
                evaluation = partial(pool.submit, jobs.evaluate, config, self.test, backend.latest.path)
                yield lambda evaluation=evaluation: Score(**evaluation().result()).headline  # type: ignore[misc]

    def stock(self, options: dict[str, Any], threads: int, pool: Pool) -> Rounds:
        clients = sorted(self.scratch.glob("client*/data.yaml"))
        checkpoint = self.scratch / "global.pt"
        state: Any = None
        while True:
            pool.submit(rivals.write_checkpoint, self.config, state, checkpoint).result()
            running = [pool.submit(rivals.stock_job, checkpoint, data, options, threads) for data in clients]
            state = self.average([job.result() for job in running])
            yield partial(self._score, state, pool)

    def plain(self, pool: Pool) -> Rounds:
        state: Any = None
        while True:
            running = [pool.submit(rivals.plain_job, self.config, state, shard, self.options) for shard in self.shards]
            state = self.average([job.result() for job in running])
            yield partial(self._score, state, pool)

    def _score(self, state: rivals.State, pool: Pool) -> float:
        return pool.submit(rivals.map50, self.config, state, self.test).result()


def _each_process(read: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += read(process)
    return total


@contextmanager
def memory_samples_gb() -> Iterator[list[float]]:
    """Of this process and its workers, with each shared page counted once."""
    samples: list[float] = []
    over = threading.Event()

    def sample() -> None:
        while not over.wait(1):
            samples.append(_each_process(lambda process: process.memory_full_info().pss) / 1e9)

    threading.Thread(target=sample, daemon=True).start()
    yield samples
    over.set()


def lost_share() -> float:
    """The share of the images that vehicles begin in urban_rush whose update is lost, and so is never trained."""
    with TemporaryDirectory() as folder:
        attempts = run("urban_rush", out=folder, train=False).attempts
    return 1 - attempts["images"][attempts["outcome"] == "aggregated"].sum() / attempts["images"].sum()


def measure(name: str, workers: int, contender: Callable[[Pool], Rounds], benchmark: Benchmark) -> None:
    """Run one trainer's rounds, and print its row of the table."""
    given = benchmark.given
    with closing(Pool(workers)) as pool, memory_samples_gb() as memory_gb, closing(contender(pool)) as rounds:
        marks = []
        for number in range(given.rounds + 1):
            score = next(rounds) if number else float
            marks.append((time.perf_counter(), _each_process(lambda process: sum(process.cpu_times()[:2]))))
        wall_s, cpu_s = np.diff(marks, axis=0).T
        round_s = wall_s[1:].mean()
        speed = f"{benchmark.images * given.epochs / round_s:.1f} | {max(0, wall_s[0] - round_s):.0f}"
        print(f"| {name} | {speed} | {cpu_s.sum():.0f} | {max(memory_gb, default=0):.1f} | {score():.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default="camera")
    for name, default in {"imgsz": 192, "batch": 8, "epochs": 1, "rounds": 4, "cores": default_workers(1)}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--images", type=int, help="of all clients together; default: all, or 448 camera frames")
    parser.add_argument("--shares", type=float, nargs="+", default=[1, 1, 1, 1])
    parser.add_argument("--optimizer", choices=RATES, default="AdamW", help="only the stock pattern has MuSGD")
    parser.add_argument("--model", default="yolov8n")
    parser.add_argument("--seed", type=int, default=0, help="of the first weights and of the clients' images")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, help="our jobs at once on GPUs; default: as in a run")
    parser.add_argument("--only", default="", help="the rows whose name matches this pattern")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        for number, shard in enumerate(benchmark.shards):
            rivals.write_client(shard, benchmark.classes, benchmark.scratch / f"client{number:04}")
        tuned = benchmark.options | TUNED | {"nbs": given.batch}
        processes = given.cores if given.device == "cpu" else 1
        contenders: dict[str, tuple[int, Callable[[Pool], Rounds]]] = {
            "fedcav-sim, its default Muon": (processes, partial(benchmark.ours, "muon")),
            "fedcav-sim": (processes, partial(benchmark.ours, given.optimizer.lower())),
            "fedcav-sim, fp32": (processes, partial(benchmark.ours, given.optimizer.lower(), precision="fp32")),
            "Plain loop": (processes, benchmark.plain),
            "Stock, tuned, a process per core": (given.cores, partial(benchmark.stock, tuned, 1)),
            "Stock, tuned, one process": (1, partial(benchmark.stock, tuned, given.cores)),
            "Stock, default, one process": (1, partial(benchmark.stock, benchmark.options, given.cores)),
        }
        height, width = benchmark.test[0].image.shape[:2]
        print(f"{given.model}, {width}×{height}, batch {given.batch}, shards of {list(map(len, benchmark.shards))}\n")
        print("| Trainer | Images a second | Start-up (s) | CPU time (s) | Host memory (GB) | mAP50 |")
        print("|---" * 6 + "|")
        for name, (workers, contender) in contenders.items():
            if re.search(given.only, name):
                measure(name, workers, contender, benchmark)
    if given.data == "camera":
        print(f"\nIn urban_rush, never training a lost update saves {lost_share():.0%} of the images begun.")


if __name__ == "__main__":
    main()
