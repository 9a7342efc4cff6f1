"""Mirrors of results.csv in TensorBoard and MLflow. The step is the row's number; `sim_time_s` is logged beside it."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from importlib.util import find_spec
from math import isnan
from pathlib import Path
from typing import Any

lazy from filelock import FileLock
lazy from mlflow import MlflowClient
lazy from mlflow.entities import Metric, Param
lazy from tensorboard.summary import Writer

from fedcav.errors import InputError, suggest
from fedcav_sim.engine.records import EvaluationRecord
from fedcav_sim.scenario.overrides import flatten

type Log = Callable[[int, dict[str, float]], None]
type Mirror = Callable[[list[dict[str, float]]], None]

_UNFIT = re.compile(r"[^\w.\- ]")  # an app may name a metric in a way that MLflow refuses
_TOTALS = [field.name for field in fields(EvaluationRecord) if field.name not in ("score", "accepted")]


@contextmanager
def _tensorboard(folder: Path, _: dict[str, Any]) -> Iterator[Log]:
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)  # a resumed run logs every row again
    writer = Writer(str(folder / "tensorboard"))

    def log(step: int, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            writer.add_scalar(name, value, step)
        writer.flush()

    with closing(writer):
        yield log


@contextmanager
def _mlflow(folder: Path, settings: dict[str, Any]) -> Iterator[Log]:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    home = folder.absolute().parent
    with FileLock(home / ".mlflow.lock"):  # a sweep's cells would all create the database at once
        client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home / 'mlflow.db'}")
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "fedcav-sim")
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        run = client.create_run(experiment, run_name=folder.name).info.run_id
    client.log_batch(run, params=[Param(key, str(value)[:500]) for key, value in flatten(settings)])

    def log(step: int, metrics: dict[str, float]) -> None:
        now_ms = round(time.time() * 1000)
        client.log_batch(run, [Metric(_UNFIT.sub("_", name), value, now_ms, step) for name, value in metrics.items()])

    status = "KILLED"
    try:
        yield log
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)


_TRACKERS = {"tensorboard": _tensorboard, "mlflow": _mlflow}


def require(names: Iterable[str]) -> None:
    """Refuse a tracker that is unknown, or whose library is not installed."""
    for name in names:
        if name not in _TRACKERS:
            raise InputError(f"--track: '{name}' is unknown. {suggest(name, _TRACKERS)}")
        if find_spec(name) is None:
            raise InputError(f"--track {name} needs its library: pip install 'fedcav-sim[{name}]'")


def rows_so_far(evaluations: list[EvaluationRecord]) -> list[dict[str, float]]:
    """Return the totals and scores of the evaluations that have been scored."""
    return [{name: getattr(row, name) for name in _TOTALS} | row.score.metrics for row in evaluations if row.score]


@contextmanager
def mirrors(names: Iterable[str], folder: Path, settings: dict[str, Any]) -> Iterator[Mirror]:
    """Open the trackers, and yield a function to call with what is known of the rows so far. It logs what is new."""
    with ExitStack() as stack:
        logs = [stack.enter_context(_TRACKERS[name](folder, settings)) for name in dict.fromkeys(names)]
        logged: dict[int, set[str]] = {}

        def catch_up(rows: list[dict[str, float]]) -> None:
            for step, row in enumerate(rows if logs else ()):
                known = logged.setdefault(step, set())
                new = {name: float(value) for name, value in row.items() if name not in known and not isnan(value)}
                known.update(new)
                for log in logs if new else ():
                    log(step, new)

        yield catch_up
