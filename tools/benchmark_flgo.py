"""Federated CIFAR classification in FLGo 0.4.4 and in fedcav-sim, in one run.

    pip install --no-deps --target flgo_site flgo==0.4.4 prettytable wcwidth ujson toolz tqdm
    python tools/benchmark_flgo.py CIFAR_FOLDER --flgo flgo_site

Both start from the same weights of the same module, on the same shards and cores. Each round, every client takes the
same number of plain SGD steps in float32, the server averages, and the model is scored. As in FLGo's own CIFAR
benchmark there is no augmentation, unless `--augment` asks for the usual crop and flip.

FLGo gets normalised tensors in memory, and the fastest of its ways to use the cores in a short trial. Ray is left out,
since it cannot be kept off the network. A last row adds by hand two things that fedcav-sim does itself: channels-last
tensors, and an allocator that keeps its pages. Images a second are those from the end of the first round to the end of
the last. The whole time is that of the process, with its start-up and, for fedcav-sim, its report.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch

from fedcav.classifiers import Classifier
from fedcav.runtime.pool import WORKER_ENVIRONMENT, default_workers
from fedcav_sim import load_scenario
from fedcav_sim.simulation.inputs import ScenarioInputs

FLGO_SIDE = Path(__file__).with_name("benchmark_flgo_side.py")
TIMED_FEDAVG = """
import time
from fedcav.algorithms.fedavg import FedAvg

class Timed(FedAvg):
    stamps: str
    def aggregate(self, current, updates, server):
        average = super().aggregate(current, updates, server)
        with open(self.stamps, "a") as file:
            print(time.time(), file=file)
        return average
"""
TRIAL_ROUNDS = 3


class Timing(NamedTuple):
    """What one run measured."""

    images_per_s: float
    whole_s: float
    accuracy: float


class Benchmark:
    """The shared model and shards, and each side's way to train on them."""

    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given = given
        self.scratch = scratch
        self.scenario: dict[str, Any] = {
            "seed": given.seed,
            "fleet": {"size": given.clients},
            "network": {"preset": "ideal"},
            "data": {"source": str(given.source.absolute()), "train": {"max_images": given.clients * given.images}},
            "model": {"name": given.model},
            "train": {"epochs": 1, "batch": given.batch, "lr0": given.lr, "precision": "fp32"}
            | {"momentum": 0, "weight_decay": 0, "clip_norm": None}
            | ({} if given.augment else {"translate": 0, "fliplr": 0}),
            "federation": {"clients_per_round": given.clients, "rounds": given.rounds},
            "evaluation": {"smoothing": 0},
        }
        self._write_shared_inputs()

    def _write_shared_inputs(self) -> None:
        inputs = ScenarioInputs(load_scenario(self.scenario))
        model = inputs.scenario.model
        assert isinstance(model, Classifier)
        mean, std = (torch.tensor(values)[:, None, None] for values in (model.mean, model.std))

        def tensors(examples: Any) -> tuple[torch.Tensor, torch.Tensor]:
            pixels = torch.from_numpy(np.stack([examples[index].image for index in range(len(examples))]))
            return ((pixels.permute(0, 3, 1, 2) / 255 - mean) / std).contiguous(), torch.tensor(examples.labels)

        held = inputs.data.client_data(None)
        imgsz = inputs.scenario.train.imgsz
        shards = [tensors(held.examples(held.images(client), imgsz)) for client in range(self.given.clients)]
        self.images_in_a_round = int(held.counts.sum())
        torch.manual_seed(self.given.seed)
        module = model.build(inputs.data.task.problem)  # type: ignore[attr-defined]
        torch.save((module, shards, tensors(inputs.data.test_examples)), self.scratch / "shared.pt")
        torch.save(module.state_dict(), self.scratch / "first.pt")

    def fedcav(self) -> Timing:
        """Run the scenario from the command line."""
        stamps = self.scratch / "stamps.txt"
        (self.scratch / "timed.py").write_text(TIMED_FEDAVG)
        (self.scratch / "scenario.yaml").write_text(json.dumps(self.scenario))
        keys = [
            "model.weights=first.pt",
            "federation.algorithm=timed.py:Timed",
            f"federation.algorithm.stamps={stamps}",
        ]
        options = ["--device", "cpu", "--workers", str(self.given.cores), "--out", "run"]
        whole_s = self._seconds_to_run(["-m", "fedcav_sim", "run", "scenario.yaml", *keys, *options], {})
        accuracy = json.loads((self.scratch / "run" / "summary.json").read_text())["accuracy"]
        return self._timing(list(map(float, stamps.read_text().split())), whole_s, accuracy)

    def flgo(self, parallelism: dict[str, Any], rounds: int, is_hand_tuned: bool = False) -> Timing:
        """Run FLGo's FedAvg with these options for its use of the cores."""
        option = {"num_rounds": rounds, "batch_size": self.given.batch, "learning_rate": self.given.lr}
        option |= {"seed": self.given.seed, "eval_interval": -(-self.given.rounds // 10), **parallelism}
        told = {"option": option, "channels_last": is_hand_tuned, "augment": self.given.augment}
        (self.scratch / "flgo.json").write_text(json.dumps(told))
        paths = [self.given.flgo.absolute(), FLGO_SIDE.parent, *sys.path]
        environment = {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(parallelism["torch_num_threads"]))
        environment |= {key: value for key, value in WORKER_ENVIRONMENT.items() if is_hand_tuned and "MALLOC" in key}
        whole_s = self._seconds_to_run(["-c", "import benchmark_flgo_side; benchmark_flgo_side.main()"], environment)
        measured = json.loads((self.scratch / "flgo_result.json").read_text())
        return self._timing(measured["stamps_s"], whole_s, measured["accuracy"])

    def _seconds_to_run(self, arguments: list[str], environment: dict[str, str]) -> float:
        start_s = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=self.scratch, env=os.environ | environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - start_s

    def _timing(self, stamps_s: list[float], whole_s: float, accuracy: float) -> Timing:
        return Timing(self.images_in_a_round * (len(stamps_s) - 1) / (stamps_s[-1] - stamps_s[0]), whole_s, accuracy)


def ways_to_use(cores: int) -> dict[str, dict[str, Any]]:
    """FLGo's options for each way in which it can keep this many cores busy."""
    ways = {"one client at a time": {"num_parallels": 1, "torch_num_threads": cores}}
    side_by_side = {"num_parallels": cores, "torch_num_threads": 1}
    others = {"threads": side_by_side | {"parallel_type": "t"}, "processes": side_by_side | {"parallel_type": "p"}}
    return ways | others if cores > 1 else ways


def show(label: str, timing: Timing) -> Timing:
    print(f"{label:<44}{timing.images_per_s:>10,.0f}{timing.whole_s:>10.1f}{timing.accuracy:>10.3f}", flush=True)
    return timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="CIFAR-10, as class folders or as torchvision's files")
    parser.add_argument("--flgo", type=Path, required=True, help="the folder that FLGo was installed into")
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--images", type=int, default=640, help="of each client")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--augment", action="store_true", help="crop and flip at random; FLGo does so with torchvision")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cores", type=int, default=default_workers(1))
    given = parser.parse_args()
    if given.rounds < 2:
        parser.error("--rounds should be 2 or more, since the first holds the start-up")
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        print(f"{given.model}: {given.clients} clients, {benchmark.images_in_a_round:,} images a round, ", end="")
        print(f"{given.rounds} rounds, batch {given.batch}, {given.cores} cores")
        print(f"{'':<44}{'images/s':>10}{'whole (s)':>10}{'accuracy':>10}")
        ways = ways_to_use(given.cores)
        trials = {
            name: show(f"  trial of {TRIAL_ROUNDS} rounds: {name}", benchmark.flgo(way, TRIAL_ROUNDS))
            for name, way in ways.items()
        }
        best = max(trials, key=lambda name: trials[name].images_per_s)
        theirs = show(f"FLGo, {best}", benchmark.flgo(ways[best], given.rounds))
        ours = show("fedcav-sim", benchmark.fedcav())
        tuned = show(f"FLGo, {best}, tuned by hand", benchmark.flgo(ways[best], given.rounds, is_hand_tuned=True))
    print(f"fedcav-sim has {ours.images_per_s / theirs.images_per_s:.2f} times FLGo's throughput, ", end="")
    print(f"and {ours.images_per_s / tuned.images_per_s:.2f} times that of FLGo tuned by hand.")


if __name__ == "__main__":
    main()
