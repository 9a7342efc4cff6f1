"""Decisions a second in the Gymnasium environment: python tools/benchmark_environment.py

There are 40 vehicles, no training, the default features and random actions. Resets are included, but not the first
episode, which has SUMO make the traffic. Each step of the traffic costs time too, so the rate falls as decisions
grow further apart in simulated time; the table gives that gap.
"""

import time
from typing import Any

import gymnasium

SECONDS_PER_CASE = 4
AT_ONCE = {"federation.period_s": 0}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "urban_rush": ("urban_rush", {}),
    "urban_rush, rounds back to back": ("urban_rush", AT_ONCE),
    "urban_rush_async, no rest, 4 at work": ("urban_rush_async", AT_ONCE),
    "urban_rush_async, no rest, 20 at work": ("urban_rush_async", AT_ONCE | {"federation.clients_per_round": 20}),
}


def play(env: gymnasium.Env) -> tuple[int, float]:
    """An episode's decisions, and the simulated time from the first of them to its end."""
    _, first = env.reset()
    decisions = 0
    is_over = False
    while not is_over:
        *_, is_over, _, last = env.step(env.action_space.sample())
        decisions += 1
    return decisions, last["time_s"] - first["time_s"]


def measure(scenario: str, overrides: dict[str, Any]) -> tuple[float, float]:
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
    for name, case in CASES.items():
        rate, gap_s = measure(*case)
        print(f"{name:<48}{rate:6.0f} decisions a second, {gap_s:5.1f} simulated seconds apart", flush=True)
