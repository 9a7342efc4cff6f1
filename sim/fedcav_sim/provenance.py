"""What a result was made from, besides its settings."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from fedcav import __version__
from fedcav.cache import file_sha256
from fedcav.data.dataset import Dataset
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.source import Traffic

_LIBRARIES = ("eclipse-sumo", "simpy", "numpy", "torch", "ultralytics", "faster-coco-eval")


@cache
def libraries(*more: str) -> dict[str, str]:
    return {"fedcav-sim": __version__, "python": platform.python_version()} | {
        name: version(name) for name in (*_LIBRARIES, *more)
    }


def input_hashes(scenario: Scenario, traffic: Traffic | None, dataset: Dataset | None) -> dict[str, str]:
    hashes = {file.name: digest for file, digest in traffic.input_hashes.items()} if traffic else {}
    federation = scenario.federation
    parts = (scenario.model, scenario.data.partition, scenario.traffic.hook, federation.mode, federation.algorithm)
    parts += (federation.selection, federation.codec, *(work.codec for work in scenario.fleet.work.values()))  # type: ignore[assignment]
    network = scenario.network
    given: list[object] = [network.cell.sites.file, network.rsu.sites.file, *scenario.model.input_files]
    given += [network.measured.up, network.measured.down] if network.measured else []
    files = [*(file for part in parts if part for file in part.source_files), *given]
    for file in dict.fromkeys(file for file in files if isinstance(file, Path)):
        hashes[f"{file.parent.name}/{file.name}" if file.name in hashes else file.name] = file_sha256(file)
    return hashes | ({"dataset": dataset.sha256} if dataset else {})
