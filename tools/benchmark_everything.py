"""What each command, mode, selector, algorithm, codec and reader takes, on a small input and on ten times as much.

    python tools/benchmark_everything.py [start] [commands] [timelines] [rules] [codecs] [readers] [reopening]

It makes its own inputs, and a cache of its own unless FEDCAV_CACHE is set. Run it on an idle machine.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
from made_up_datasets import WRITERS

import fedcav_sim
from fedcav.algorithms import ALGORITHMS
from fedcav.codecs import CODECS
from fedcav.layout import Layout
from fedcav.runtime import client, jobs
from fedcav.runtime.merging import Merge
from fedcav.runtime.pool import Inline
from fedcav.runtime.specs import JobResult, JobSpec
from fedcav_sim.engine.selectors import SELECTORS
from fedcav_sim.scenario.loader import RawScenario
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Simulation

SCALES = (1, 10)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of the repeats."""
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - started_s)
    return min(times_s)


def show(name: str, *times_s: float) -> None:
    print(f"  {name:<28}" + "".join(f"{time_s:10.3f}" for time_s in times_s), flush=True)


def command(*arguments: object, status: int = 0) -> None:
    done = subprocess.run([Path(sys.executable).with_name("fedcav-sim"), *map(str, arguments)], capture_output=True)
    assert done.returncode == status, done.stderr.decode()


def fresh() -> Path:
    return Path(mkdtemp(dir=".")).absolute()


def inputs_of(scenario: str, overrides: Mapping[str, Any]) -> ScenarioInputs:
    return ScenarioInputs(RawScenario(scenario, dict(overrides)).validate(), Inline())


def start() -> None:
    """Seconds until the answer."""
    for arguments in (["--help"], ["run", "--help"], ["list"]):
        show(" ".join(arguments), seconds(partial(command, *arguments), 5))
    for verb in ("run", "sweep", "check"):
        show(f"{verb}, a mistyped key", seconds(partial(command, verb, "urban_rush", "fleet.sise=3", status=2), 5))


def commands() -> None:
    """Seconds for 10 and 100 vehicles on `highway`: from the command line, then from Python. The traffic is cached."""

    def both(name: str, words: Callable[[int], list[Any]], call: Callable[[int], object]) -> None:
        for scale in SCALES if name == "new" else SCALES[:1]:  # fills the cache
            call(scale)
        raw = [seconds(partial(command, *words(scale))) for scale in SCALES]
        show(name, *raw, *(seconds(partial(call, scale)) for scale in SCALES))

    def keys(scale: int) -> list[str]:
        return ["seed=3", "duration_s=600", f"fleet.size={10 * scale}", f"federation.clients_per_round={2 * scale}"]

    def new(scale: int) -> list[Any]:
        return ["new", fresh(), "--fleet", 10 * scale, "--duration-s", 600]

    def undrawn(scale: int) -> Path:
        return Path(shutil.copytree(runs[scale], fresh() / "run"))

    runs = {scale: fedcav_sim.run("highway", keys(scale), out=fresh(), train=False).folder for scale in SCALES}
    light = ["train.imgsz=128", "train.max_images=8", "data.camera.test_frames=20", "evaluation.every_s=600"]
    both("new", new, lambda scale: fedcav_sim.new(fresh(), "grid", fleet=10 * scale, duration_s=600))
    both(
        "check",
        lambda scale: ["check", "highway", *keys(scale)],
        lambda scale: fedcav_sim.check("highway", keys(scale)),
    )
    both(
        "run --no-train",
        lambda scale: ["run", "highway", *keys(scale), "--no-train"],
        lambda scale: fedcav_sim.run("highway", keys(scale), train=False),
    )
    both(
        "run",
        lambda scale: ["run", "highway", *keys(scale), *light],
        lambda scale: fedcav_sim.run("highway", keys(scale) + light),
    )
    grid = ["federation.mode=sync,async", "federation.codec=fp32,int8"]
    both(
        "sweep --no-train, 4 cells",
        lambda scale: ["sweep", "highway", *keys(scale), *grid, "--no-train", "--out", fresh()],
        lambda scale: fedcav_sim.sweep("highway", keys(scale) + grid, out=fresh(), train=False),
    )
    search = ["train.lr0=0.001..0.01", *light, "federation.rounds=2"]
    both(
        "tune, 2 trials",
        lambda scale: ["tune", "highway", *keys(scale), *search, "--trials", 2, "--out", fresh()],
        lambda scale: fedcav_sim.tune("highway", keys(scale) + search, trials=2, out=fresh()),
    )
    both("report", lambda scale: ["report", runs[scale]], lambda scale: fedcav_sim.report(runs[scale]))
    both(
        "report --figures",
        lambda scale: ["report", undrawn(scale), "--figures"],
        lambda scale: fedcav_sim.report(undrawn(scale), figures=True),
    )


def timelines() -> None:
    """Seconds for ten minutes of `metro` with 40 and 400 vehicles, a fifth of them at work, and no training."""
    cases: dict[str, dict[str, Any]] = {mode: {"mode": mode} for mode in ("buffered", "hierarchical", "gossip")}
    cases |= {"gossip of makers": {"mode": {"name": "gossip", "peers": "makers"}}, "relay": {"relay": True}}
    for name in sorted(SELECTORS.keys() - {"oort", "power_of_choice", "recorded", "sb3"}):  # need training, or a file
        cases |= {f"{name}, {mode}": {"selection": name, "mode": mode} for mode in ("sync", "async")}
    for name, federation in cases.items():
        times_s = []
        for scale in SCALES:
            keys = {"duration_s": 600, "fleet.size": 40 * scale, "federation.clients_per_round": 8 * scale}
            times_s.append(
                seconds(Simulation(inputs_of("metro", keys | {"federation": federation}), replay=False).finish)
            )
        show(name, *times_s)


def rules() -> None:
    """Seconds for a client's second job, of 32 camera frames; and for the server to combine 5 and 50 updates."""
    folder = fresh()
    for name, kind in ALGORITHMS.items():
        if name == "flower":
            continue
        mode = "sync" if "sync" in kind.timings else "async"
        keys = {"federation": {"algorithm": name, "mode": mode, "clients_per_round": 5}, "data.server.frames": 32}
        inputs = inputs_of("urban_rush", keys)
        config = inputs.config
        frames = inputs.data.server_examples(np.arange(32))
        first, second, update, state, merged, notes = (folder / f"{name}{number}" for number in range(6))
        jobs.initialise(config, first)
        order = JobSpec(0, 32, config.train, (0, 0), 0)
        kept = [state] * config.algorithm.keeps_state
        measured = client.train(config, order, frames, first, first, None, update, *kept)["result"]
        merge = Merge(config, config.algorithm, inputs.card, 40, frames, 0, 1)
        server_s = []
        for scale in SCALES:
            specs = [JobSpec(number, 32, config.train, (0, 0), 0) for number in range(5 * scale)]
            results = [JobResult(spec, update, first, 0, **measured) for spec in specs]
            server_s.append(seconds(partial(merge, first, None, results, second, notes)))
        again = partial(client.train, config, order, frames, second, second, state if kept else None, merged, *kept)
        show(name, seconds(again, 2), *server_s)


def codecs() -> None:
    """Seconds to encode and decode YOLOv8n's change, and one ten times as long."""
    tensors, rng = inputs_of("urban_rush", {}).card.tensors, np.random.default_rng(0)
    for name, kind in CODECS.items():
        codec, times_s = kind.model_validate({"clients": 8} if name == "secagg" else {}), []
        for scale in SCALES:
            layout = Layout(tuple(tensor for tensor in tensors for _ in range(scale)))
            base, change = rng.standard_normal((2, layout.values), np.float32)
            times_s.append(seconds(partial(codec.transmit, base + 0.01 * change, base, layout, rng, {}), 2))
        show(name, *times_s)


def readers() -> None:
    """Seconds to read 1,000 and 10,000 images' labels: from the command line, then from Python and the cache."""
    for name, write in WRITERS.items():
        folders = [write(fresh(), 1000 * scale) for scale in SCALES]
        time.sleep(2)  # a file younger than that is not trusted to the cache
        cold_s = [seconds(partial(command, "data", folder)) for folder in folders]
        show(name, *cold_s, *(seconds(partial(fedcav_sim.describe_dataset, folder)) for folder in folders))


def reopening() -> None:
    """Seconds to open 10,000 and 100,000 images in YOLO's layout from the cache: from the command line, then Python."""
    folders = [WRITERS["yolo"](fresh(), 10_000 * scale) for scale in SCALES]
    time.sleep(2)  # a file younger than that is not trusted to the cache
    for folder in folders:
        command("data", folder)
    commands_s = [seconds(partial(command, "data", folder), 2) for folder in folders]
    show("yolo", *commands_s, *(seconds(partial(fedcav_sim.describe_dataset, folder), 2) for folder in folders))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, commands, timelines, rules, codecs, readers, reopening)}
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.setdefault("FEDCAV_CACHE", str(Path(scratch, "cache")))
        for chosen in sys.argv[1:] or parts:
            print(f"{chosen}: {parts[chosen].__doc__}")
            parts[chosen]()
