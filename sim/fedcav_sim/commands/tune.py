"""Tuning: trials of a scenario run side by side, each scored on the validation set."""

import gc
import math
import shutil
import time
from collections import deque
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from fedcav.errors import FedcavError, InputError, call_collecting_errors
from fedcav.installed import require_training_libraries
from fedcav.plugins import place_in_a_plugin
from fedcav.runtime.devices import passed_over, resolve_devices
from fedcav.runtime.gpu_threads import deal_gpus
from fedcav.runtime.pool import Inline, Pool, WorkerCall
from fedcav_sim.commands import resume as resuming
from fedcav_sim.commands.progress import OnProgress, Status
from fedcav_sim.commands.run import Options, arithmetic_of, carry_out
from fedcav_sim.commands.search import Search, Trial
from fedcav_sim.commands.study import Study, refuse_if_foreign
from fedcav_sim.results.metrics import task_metrics
from fedcav_sim.scenario.grid import Grid
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource
from fedcav_sim.scenario.overrides import flatten
from fedcav_sim.scenario.space import SearchSpace
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.provenance import Origins, origins_of

_POLL_S = 0.5


def tune(
    scenario: ScenarioSource,
    space: Grid,
    *,
    trials: int = 20,
    out: str | Path | None = None,
    workers: int | None = None,
    device: str = "auto",
    on_progress: OnProgress | None = None,
) -> Study:
    """Search for the values that give the best headline metric on the validation set. Writes best.yaml and trials.csv.

    Args:
        space: The ranges and choices to search, as `{"train.lr0": "0.0001..0.1", "train.optimizer": ["sgd", "adamw"]}`
            or `["train.lr0=0.0001..0.1"]`. A key with one value is simply set. With a list for `seed`, each trial is
            the mean over those seeds.
        trials: How many trials the study should have, counting those that `out` holds already.
        out: A new folder, or that of the same study, which then goes on. Default: `runs/NAME-tune`.
        workers: How many trials run at once. Default: one per core, at most eight.

    The other arguments are those of `run`. A trial that diverges or fails counts as bad, and does not stop the others.

    Raises:
        InputError: For a mistake in a key, a value or an input, or if `out` holds another study; before any trial.
    """
    require_training_libraries("tune")
    if trials < 1:
        raise InputError(f"trials should be 1 or more, not {trials}")
    searched = SearchSpace(scenario, space)
    options = Options(workers=workers, device=device)
    report = on_progress or (lambda _: None)
    task = searched.base.validate().declared_task
    column, metric = next(
        iter(task_metrics({"metrics": task.metrics, "lower_is_better": task.lower_is_better}).items())
    )
    folder = Path(out or Path("runs", f"{searched.base.name}-tune"))
    refuse_if_foreign(folder)
    with closing(options.open_pool(max(raw.validate().train.threads for raw in searched.extremes))) as pool:
        report(Status("checking the inputs"))
        study = Study(folder, searched, column, metric, _made_from(searched, device, pool), notes=passed_over(device))
        with resuming.holding(folder):
            study.load()
            _run_trials(study, trials, options, pool, report)
    if len(study.trials) < trials:
        study.notes.append("No combination is left to try.")
    return study


def _made_from(space: SearchSpace, device: str, pool: Pool) -> list[dict[str, Any]]:
    """Check the inputs at the extremes of the space, and return tables of all that the study's scores depend on."""
    settings = space.base.validate()
    hashes = call_collecting_errors([pool.submit(_input_hashes, raw).result for raw in space.extremes])
    arithmetic = arithmetic_of(resolve_devices(device), settings, pool)
    origins = [origins_of(raw.validate(), own, arithmetic) for raw, own in zip(space.extremes, hashes, strict=True)]
    asked = {f"the search of {key}": str(axis) for key, axis in space.searched.items()} | {"the seeds": space.seeds}
    words = [resuming.in_words(one) for one in sorted(origins, key=repr)]
    return [dict(flatten(settings.model_dump(mode="json"))) | space.fixed | asked, *words]


def _input_hashes(raw: RawScenario) -> dict[str, str]:
    inputs = ScenarioInputs(raw.validate(), Inline())
    inputs.load(raw)
    return inputs.input_hashes


def _run_trials(study: Study, wanted: int, options: Options, pool: Pool, report: OnProgress) -> None:
    """Run trials until the study has as many as are wanted. Each worker runs whole ones.

    A trial whose worker died, or that failed on a share of the GPUs, is run once more with no other beside it.
    """
    search = Search(study.space, study.metric.lower_is_better)
    devices = resolve_devices(options.device)
    on_gpus = devices[0].startswith("cuda")
    dealt = deal_gpus(devices, pool.workers) if on_gpus else [(options.device, None)] * pool.workers
    free_shares = [Options(device=device, workers=threads) for device, threads in dealt]
    interrupted = deque(trial for trial in study.trials if trial.status == "running")
    alone: list[Trial] = []
    running: dict[WorkerCall[Trial], tuple[Trial, Options]] = {}
    ended_before = len(study.trials) - len(interrupted)

    def next_trial() -> Trial | None:
        if interrupted:
            return interrupted.popleft()
        if len(study.trials) >= wanted or (values := search.next_values(study.trials)) is None:
            return None
        study.trials.append(Trial(len(study.trials), values))
        study.save()
        return study.trials[-1]

    def start(trial: Trial, share: Options) -> None:
        place = study.folder.absolute() / "trials" / str(trial.number)
        job = pool.submit(_in_a_worker, trial, search, list(study.trials), place, share, study.made_from[1:])
        running[job] = trial, share

    while True:
        if alone and not running:
            start(alone[0], options)
        while not alone and free_shares and (trial := next_trial()):
            start(trial, free_shares.pop())
        if not running:
            return study.save()
        while not wait([job.future for job in running], _POLL_S, "FIRST_COMPLETED").done:
            report(_status(study, ended_before, wanted))
        is_broken = any(job.done() and isinstance(job.future.exception(), BrokenProcessPool) for job in running)
        if is_broken:
            pool.close()
        for job in [job for job in running if is_broken or job.done()]:
            trial, share = running.pop(job)
            ended = replace(trial, status="failed", error="its worker process died") if is_broken else job.result()
            if share is options:
                alone.remove(trial)
            else:
                free_shares.append(share)
                if is_broken or (on_gpus and ended.status == "failed"):
                    alone.append(trial)
                    continue
            study.trials[trial.number] = ended
            study.save()
            if ended.status != "complete":
                shutil.rmtree(study.folder / "trials" / str(trial.number), ignore_errors=True)
        report(_status(study, ended_before, wanted))


def _status(study: Study, ended_before: int, wanted: int) -> Status:
    ended = sum(trial.status != "running" for trial in study.trials)
    total = max(wanted, len(study.trials))
    scores = {study.column: best.score} if (best := study.best) and best.score is not None else {}
    return Status(f"{ended} of {total} trials", (ended - ended_before) / (total - ended_before), scores=scores)


class _GivenUp(Exception):
    """Ends a trial's run early. Its argument is the trial's status."""


class _Changed(InputError):
    """Ends the whole study: later trials would not be comparable with earlier ones."""


def _in_a_worker(
    trial: Trial, search: Search, earlier: list[Trial], folder: Path, options: Options, known: list[dict[str, Any]]
) -> Trial:
    """Run the trial on each seed, or go on with it, and return it as it ended. `known` are the study's origins."""
    started_s = time.monotonic()
    curves: list[list[float]] = []

    def refuse_if_changed(origins: Origins) -> None:
        now = resuming.in_words(origins)
        for name in now.keys() - {"the hash of dataset", "the precision"}:  # these may follow a searched key
            if (seen := [table[name] for table in known if name in table]) and now[name] not in seen:
                raise _Changed(f"this has changed since the study began: {name}. Change it back, or start afresh.")

    def judge(scores: list[float]) -> None:
        curves[-1] = scores
        if not all(map(math.isfinite, scores)):
            raise _GivenUp("diverged")
        if search.should_prune(earlier, curves):
            raise _GivenUp("pruned")

    try:
        for seed in search.space.seeds:
            gc.collect()  # the last run's timeline
            curves.append([])
            raw = search.space.scenario_with(trial.values | {"seed": seed})
            with closing(Inline()) as pool:
                done = carry_out(raw, folder / f"seed={seed}", options, pool, lambda _: None, refuse_if_changed, judge)
            curves[-1] = done.results[next(iter(done.summary["metrics"]))].astype(float).tolist()
            if not all(map(math.isfinite, curves[-1])):
                raise _GivenUp("diverged")
        ended = replace(trial, status="complete", score=fmean(curve[-1] for curve in curves))
    except _GivenUp as given_up:
        ended = replace(trial, status=given_up.args[0])
    except _Changed:
        raise
    except Exception as error:  # a user's plug-in may raise anything
        is_plain = isinstance(error, FedcavError | OSError)
        kind = "" if is_plain else f"{place_in_a_plugin(error)}{type(error).__name__}: "
        ended = replace(trial, status="failed", error=f"{kind}{error}")
    return replace(ended, curves=curves, wall_time_s=round(time.monotonic() - started_s, 2))
