"""Decisions a second in the Gymnasium environment: python tools/benchmark_environment.py

There are 40 vehicles, no training, the default features and random actions. Resets are included, but not the first,
which has SUMO make the traffic. Each step of the traffic costs time too, so the rate falls as decisions
grow further apart in simulated time; the table gives that gap.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

SECONDS_PER_CASE = 3
AT_ONCE = {"federation.period_s": 0}


def cases(images: Path) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each case's scenario and overrides. `images` holds class folders."""
    ring = {
        "duration_s": 300,
        "traffic": {"source": "ring", "speed_mps": 15, "horizon_s": 0},
        "network": {"link": "shannon", "fading": "rayleigh"},
        "data": {"source": str(images)},
        "federation": {"clients_per_round": 5},
    }
    return {
        "sync, a small CNN on a ring": (ring, {}),
        "async, a small CNN on a ring": (ring, {"federation.mode": "async", "duration_s": 60}),
        "sync, urban_rush": ("urban_rush", {}),
        "async, urban_rush_async": ("urban_rush_async", {}),
        "async, the same with 20 at work and no rest": (
            "urban_rush_async",
            AT_ONCE | {"federation.clients_per_round": 20},
        ),
    }


def write_images(folder: Path) -> None:
    """Class folders of noise, with 32 training images for each vehicle. No timeline reads their pixels."""
    rng = np.random.default_rng(0)
    for split, images in (("train", 128), ("test", 2)):
        for label in range(10):
            (own := folder / split / str(label)).mkdir(parents=True)
            for number in range(images):
                Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(own / f"{number}.png")


def play(env: gymnasium.Env) -> tuple[int, float]:
    """An episode's decisions, and the simulated time from the first of them to its end."""
    _, first = env.reset()
    decisions = 0
    is_over = False
    while not is_over:
        *_, is_over, _, last = env.step(env.action_space.sample())
        decisions += 1
    return decisions, last["time_s"] - first["time_s"]


def measure(scenario: Any, overrides: dict[str, Any]) -> tuple[float, float]:
    """Decisions in a second of the host's, and the simulated seconds between two."""
    with gymnasium.make("fedcav_sim:FedCav-v0", scenario=scenario, overrides=overrides | {"fleet.size": 40}) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        episodes = []
        started_s = time.perf_counter()
        while (taken_s := time.perf_counter() - started_s) < SECONDS_PER_CASE:
            episodes.append(play(env))
    decisions, simulated_s = map(sum, zip(*episodes, strict=True))
    return decisions / taken_s, simulated_s / decisions


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_images(Path(scratch))
        for name, case in cases(Path(scratch)).items():
            rate, gap_s = measure(*case)
            print(f"{name:<46}{rate:6.0f} decisions a second, {gap_s:5.1f} simulated seconds apart", flush=True)
