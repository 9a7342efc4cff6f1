"""What the simulated network costs: against SUMO, as the fleet grows, under each link policy, and in a sweep.

    python tools/benchmark_network.py [bologna] [async] [measured] [gossip] [policy] [sweep]
                                      [--sumocfg FILE] [--against DIR]

Each figure is the CPU seconds of a whole command, report included, with the traffic cached: the least of the repeats.
`bologna` needs --sumocfg, the run.sumocfg of `bologna/acosta` in DLR-TS/sumo-scenarios. With --against, another
checkout's code takes turns with this one's, and the two must write the same tables.
"""

import filecmp
import os
import resource
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
TABLES = ("attempts.csv", "results.csv", "vehicles.csv", "sites.csv")
CROWDED_METRO = [
    *("metro", "duration_s=300", "traffic.horizon_s=300", "traffic.demand.vehicles_per_hour=200000"),
    *("traffic.demand.pedestrians_per_hour=0", "federation.period_s=0"),
]


def cpu_s(command: Sequence[object], **options: object) -> float:
    """The CPU time of a command and of all that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*map(str, command)], capture_output=True, **options)  # type: ignore[call-overload]
    assert done.returncode == 0, done.stderr.decode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def untrained_cpu_s(checkout: Path, out: Path, *arguments: str) -> float:
    """The CPU time of one of this checkout's commands, with no training."""
    paths = [checkout, checkout / "sim", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once
    command = [sys.executable, "-m", "fedcav_sim", *arguments, "--no-train", "--out", out]
    return cpu_s(command, cwd=out.parent, env=environment)


@dataclass
class Bench:
    """Times runs with no training, by the code of each checkout in turn."""

    checkouts: list[Path]
    repeats: int

    def show(self, name: str, *arguments: str) -> None:
        """Print the time that each checkout takes for this run."""
        with TemporaryDirectory() as scratch:
            times_s: dict[Path, list[float]] = {checkout: [] for checkout in self.checkouts}
            folders: list[Path] = []
            for _ in range(self.repeats):
                for checkout in self.checkouts:
                    folders.append(Path(scratch, str(len(folders))))
                    times_s[checkout].append(untrained_cpu_s(checkout, folders[-1], "run", *arguments))
            unlike = {file for other in folders for file in filecmp.cmpfiles(folders[0], other, TABLES, False)[1]}
            attempts = (folders[0] / "attempts.csv").read_text().count("\n") - 1
        figures = "".join(f"{min(own_s):8.1f}" for own_s in times_s.values())
        print(f"{name:<24}{figures}{attempts:10,} attempts", *(f"{file} differs" for file in unlike), flush=True)


def bologna(bench: Bench, sumocfg: Path) -> None:
    """An hour of SUMO alone, and of the same traffic with connected vehicles."""
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(sumocfg.parent, Path(scratch, "city"))  # the config names outputs of its own
        command = [Path(sys.executable).with_name("sumo"), "-c", copy / sumocfg.name, "--end", "3600"]
        print(f"{'SUMO alone':<24}{min(cpu_s(command) for _ in range(bench.repeats)):8.1f}", flush=True)
    for size in (50, 500):
        bench.show(f"Bologna, {size}", str(sumocfg), "duration_s=3600", f"fleet.size={size}", "federation.mode=async")


def sweep(bench: Bench) -> None:
    """200 small cells, once for each checkout, after a sweep that puts their seeds' traffic in the cache."""
    seeds = ["sweep", "highway", "duration_s=120", "seed=0,1,2,3"]
    grid = ["fleet.size=4,6,8,10,12", "federation.mode=sync,async", "federation.clients_per_round=2,3,4,5,6"]
    for checkout in bench.checkouts:
        with TemporaryDirectory() as scratch:
            untrained_cpu_s(checkout, Path(scratch, "first"), *seeds, "fleet.size=4")
            started_s = time.perf_counter()
            used_s = untrained_cpu_s(checkout, out := Path(scratch, "sweep"), *seeds, *grid)
            wall_s = time.perf_counter() - started_s
            size_mb = sum(file.stat().st_size for file in out.rglob("*")) / 1e6
        print(f"{'sweep, 200 cells':<24}{used_s:8.1f}, {wall_s:.0f} s on the clock, {size_mb:.0f} MB: {checkout.name}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="Default: all.")
    parser.add_argument("--sumocfg", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="The first may have to fill the cache.")
    given = parser.parse_args()
    bench = Bench([ROOT, *([given.against.resolve()] if given.against else [])], given.repeats)
    parts = given.parts or [*["bologna"] * bool(given.sumocfg), "async", "measured", "gossip", "policy", "sweep"]
    if "bologna" in parts:
        bologna(bench, given.sumocfg.resolve() if given.sumocfg else parser.error("bologna needs --sumocfg"))
    for mode, sizes in {"async": (625, 2500, 10_000), "gossip": (250, 1000, 4000)}.items():
        for size in sizes if mode in parts else ():
            everyone = [f"federation.mode={mode}", "federation.clients_per_round=null"]
            bench.show(f"{mode}, {size:,}", *CROWDED_METRO, *everyone, f"fleet.size={size}")
    for size in (2500, 10_000) if "measured" in parts else ():
        fifth = ["federation.mode=async", "network.measured.up=50", f"federation.clients_per_round={size // 5}"]
        bench.show(f"measured, {size:,}", *CROWDED_METRO, *fifth, f"fleet.size={size}")
    for policy in ("fastest", "rsu_first") if "policy" in parts else ():
        bench.show(f"metro, {policy}", "metro", f"network.policy={policy}")
    if "sweep" in parts:
        sweep(bench)


if __name__ == "__main__":
    main()
