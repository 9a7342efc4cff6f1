"""How far a run has come, for whoever wants to show it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import IO

import numpy as np

from fedcav_sim.engine.records import Activity
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.results.metrics import named_metric
from fedcav_sim.results.phrases import clock

_LOG_PERIOD_S = 15.0
_USUAL_THREAD_FLOPS = 30e9
_USUAL_GPU_FLOPS = 5e12
_LEAST_IMAGE_S = 5e-4
START_UP_S = 10
"""About what the workers take to import torch, and the report to write."""
_USUAL_PACE_IMAGES = 200
"""The usual pace counts for as much as this many images at the measured one."""


@dataclass(frozen=True)
class Status:
    """How far a command has come. It is what `on_progress` is called with."""

    stage: str
    """What the command is doing now, in words."""
    done: float | None = None
    """The share of the run that is done, from 0 to 1. It is None until the timeline runs."""
    sim_time_s: float = 0.0
    """The simulated time that has been reached."""
    version: int = 0
    """The number of the latest global model."""
    vehicles: dict[str, int] = field(default_factory=dict)
    """How many vehicles are in each state."""
    scores: dict[str, float] = field(default_factory=dict)
    """The latest evaluation's metrics, the headline one first."""
    left_s: float | None = None
    """The time that the host should still need, if the run trains."""


type OnProgress = Callable[[Status], None]


def throttled(action: Callable[..., None], period_s: float) -> Callable[..., None]:
    """Return a function that does the action, unless it did so less than this long ago."""
    next_s = 0.0

    def act(*arguments: object) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            action(*arguments)
            next_s = time.monotonic() + period_s

    return act


class Workload:
    """The images that a run will train on, and the host's pace: at first a usual one, and then its own."""

    def __init__(self, images: int, flops_per_image: float, threads: int, gpus: int) -> None:
        self.images = images
        self.is_guess = False
        """Whether `images` was counted on a stand-in for the run's own timeline."""
        self.usual_s = _LEAST_IMAGE_S + flops_per_image / (gpus * _USUAL_GPU_FLOPS or threads * _USUAL_THREAD_FLOPS)
        """For one image."""
        self._first: tuple[float, int] | None = None

    def start(self, trained: int) -> None:
        """Time the pace from the first call, so that it leaves out start-up and the images of a resumed run."""
        self._first = self._first or (time.monotonic(), trained)

    def left_s(self, trained: int) -> float:
        """Return the host's time for the images beyond those `trained`."""
        started_s, before = self._first or (time.monotonic(), trained)
        spent_s = time.monotonic() - started_s + _USUAL_PACE_IMAGES * self.usual_s
        return max(0, self.images - trained) * spent_s / (trained - before + _USUAL_PACE_IMAGES)


def status_of(testbed: Testbed, workload: Workload | None = None) -> Status:
    """Return the status of a run. With a `workload` it follows the training, which lags the timeline."""
    server = testbed.server
    time_s = testbed.env.time_s
    done = max(server.version / (testbed.settings.rounds or inf), time_s / (server.duration_s or inf))
    left_s = None
    if workload:
        submitted = server.backend.images_submitted
        is_extrapolated = workload.is_guess and done > 0.1
        workload.images = round(submitted / done) if is_extrapolated else max(workload.images, submitted)
        done = server.backend.images_trained / max(1, workload.images)
        left_s = workload.left_s(server.backend.images_trained)
    counts = np.bincount(testbed.states, minlength=len(Activity))
    vehicles = {activity.name.lower().replace("_", " "): int(counts[activity]) for activity in Activity}
    scores = next((one.score.metrics for one in reversed(testbed.log.evaluations) if one.score), {})
    return Status("running", done, time_s, server.version, vehicles, scores, left_s)


def after_each_score(action: Callable[[list[float]], None]) -> Callable[[Testbed], None]:
    """Return a watcher that waits for each evaluation's score, and calls the action with the headline scores so far."""
    scores: list[float] = []

    def watch(testbed: Testbed) -> None:
        for evaluation in testbed.log.evaluations[len(scores) :]:
            testbed.server.backend.wait_for_scores()
            assert evaluation.score is not None
            scores.append(evaluation.score.headline)
            action(scores.copy())

    return watch


class StatusText:
    """Turns a status into lines of text. With no `left_s`, the time left is extrapolated from the pace so far."""

    def __init__(self) -> None:
        self._started_s: float | None = None

    def __call__(self, status: Status) -> list[str]:
        if status.done is None:
            return [f"{status.stage.capitalize()} ..."]
        self._started_s = self._started_s or time.monotonic()
        stage = f"simulated {clock(status.sim_time_s)}  version {status.version}" if status.vehicles else status.stage
        parts = [f"{status.done:4.0%}", stage]
        for name, value in list(status.scores.items())[:1]:
            metric = named_metric(name)
            parts.append(f"{metric.title} {metric.format(value)}")
        elapsed_s = time.monotonic() - self._started_s
        if status.left_s is not None:
            parts.append(f"about {clock(status.left_s)} left")
        elif status.done and elapsed_s > (2 if status.done > 0.05 else 30):  # a run of days should say so early
            parts.append(f"about {clock(elapsed_s * (1 - status.done) / status.done)} left")
        states = ", ".join(f"{count} {state}" for state, count in status.vehicles.items() if count)
        return ["  ".join(parts), *([f"vehicles: {states}"] if states else [])]


class ProgressLog:
    """For `on_progress`: prints each stage, and then a line every 15 s."""

    def __init__(self, file: IO[str] | None = None) -> None:
        self._file = file
        self._lines = StatusText()
        self._next_s = 0.0

    def __call__(self, status: Status) -> None:
        words = self._lines(status)
        if status.done is None or time.monotonic() >= self._next_s:
            print("  ".join(words), file=self._file, flush=True)
            self._next_s = time.monotonic() + _LOG_PERIOD_S
