"""Memory with 800 clients that all take part, and over 200 versions: python tools/benchmark_memory.py DATASET

Memory is that of this process and two workers, with each shared page counted once. The dataset needs 800 images.
"""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmark_training import memory_samples_gb

import fedcav_sim
from fedcav_sim.commands.progress import Status

CASES: dict[str, dict[str, Any]] = {
    "sync, all 800 in one round": {"rounds": 1},
    "sync, 200 rounds of 2": {"rounds": 200, "clients_per_round": 2},
    "async, 800 at work": {"mode": "async", "rounds": 800},
}


def measure(name: str, federation: dict[str, Any], folder: Path) -> None:
    scenario = {
        "data": {"source": sys.argv[1], "test": {"max_images": 16}},
        "network": "ideal",
        "federation": federation,
    }
    scenario |= {"fleet": {"size": 800, "devices": "orin_nx"}, "train": {"max_images": 1}}
    at_version_gb: dict[int, float] = {}
    disk_gb = [0.0]

    def note(status: Status) -> None:
        for version in (10, 200):
            if memory_gb and (status.done or 0) * federation["rounds"] >= version:
                at_version_gb.setdefault(version, round(memory_gb[-1], 2))
        with suppress(FileNotFoundError):
            disk_gb.append(sum(path.stat().st_size for path in folder.glob(".resume/*")) / 1e9)

    with memory_samples_gb() as memory_gb:
        attempts = fedcav_sim.run(scenario, out=folder, workers=2, device="cpu", on_progress=note).attempts
    heard = attempts["vehicle"][attempts["outcome"] == "aggregated"].nunique()
    print(
        f"{name}: {heard} heard; peak {max(memory_gb):.2f} GB; by version {at_version_gb}; disk {max(disk_gb):.1f} GB",
        flush=True,
    )


if __name__ == "__main__":
    for case, settings in CASES.items():
        with TemporaryDirectory(dir=".") as scratch:
            measure(case, settings, Path(scratch))
