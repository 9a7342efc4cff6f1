"""One run, from its scenario to its folder."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from fedcav.cache import file_sha256
from fedcav.errors import InputError
from fedcav.training import jobs
from fedcav.training.learner import Learner
from fedcav.training.pool import Pool, default_workers
from fedcav_sim.engine.engine import Engine
from fedcav_sim.progress import OnProgress, Status, status_of
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.folder import Results
from fedcav_sim.results.pictures import telling_frames
from fedcav_sim.results.recording import Recording
from fedcav_sim.results.report import write_report
from fedcav_sim.results.tables import summarise, tabulate
from fedcav_sim.scenario.loader import ScenarioSource, Typed, scenario_yaml
from fedcav_sim.scenario.overrides import Overrides
from fedcav_sim.study import Study

_FRAMES_SHOWN = 6
_PROGRESS_PERIOD_S = 0.1


def run(
    scenario: ScenarioSource,
    overrides: Overrides | None = None,
    *,
    out: str | Path | None = None,
    train: bool = True,
    workers: int | None = None,
    device: str = "cpu",
    gui: bool = False,
    on_progress: OnProgress | None = None,
) -> Results:
    """Run a scenario, write its folder, and return its tables.

    Args:
        scenario: A file, the name of a shipped scenario, or a scenario as a dictionary.
        overrides: `{"fleet.size": 100}` or `["fleet.size=100"]`.
        out: A folder that is new or empty. Default: a fresh one under `runs/`.
        train: False simulates the same timeline and trains nothing.
        workers: Processes that train. Results do not depend on their number. Default: one per core, at most eight.
        device: `cpu`, or a torch device such as `cuda`.
        gui: Show the run in SUMO's window.
        on_progress: Called with a `Status`, at most ten times a second.

    Raises:
        InputError: For a mistake in the scenario or in a file that it names.
    """
    started_s = time.monotonic()
    report = on_progress or (lambda _: None)
    typed = Typed(scenario, overrides)
    settings = typed.validate()
    if workers is not None and workers < 1:
        raise InputError(f"workers should be 1 or more, not {workers}")
    run_folder.refuse_if_taken(out)
    with closing(Pool(workers or default_workers(settings.train.threads))) as pool:
        study = Study(settings, pool, device, gui)
        report(Status("preparing traffic, data and radio"))
        for _ in range(pool.workers * train):
            pool.submit(jobs.warm_up, study.recipe)  # torch loads while SUMO runs
        study.load(typed, frames=train)
        engine = study.engine()
        folder = run_folder.create(out, typed.name)
        run_folder.write_text(folder / "scenario.yaml", scenario_yaml(settings))
        engine.watchers.append(_throttled(report))
        weights_sha256, recording = None, Recording(study, engine)
        if train:
            weights_sha256 = _train(study, engine, folder, recording)
        else:
            engine.run()
            recording.save(folder)
    report(Status("writing the report"))
    tables = tabulate(study, engine)
    summary = summarise(typed.name, study, engine, weights_sha256) | {
        "wall_time_s": round(time.monotonic() - started_s, 2)
    }
    results = run_folder.save(folder, summary, tables)
    write_report(results)
    return results


def _train(study: Study, engine: Engine, folder: Path, recording: Recording) -> str:
    """Run the timeline with training and export the final model. Returns its hash."""
    scratch, federation = folder.absolute() / ".scratch", study.scenario.federation
    scratch.mkdir()
    try:
        parts = (study.card, study.vehicles, study.test_frames, study.pool, scratch)
        engine.lineage = Learner(study.recipe, *parts)
        engine.run()
        final = engine.lineage.latest.path
        study.pool.submit(jobs.export, study.recipe, final, scratch / "last.pt").result()
        (folder / "weights").mkdir()
        (scratch / "last.pt").rename(folder / "weights" / "last.pt")
        shown = telling_frames(study.test_frames, _FRAMES_SHOWN)
        found = study.pool.submit(jobs.detect, study.recipe, final, shown).result()
        recording.save(folder, shown, found)
        return file_sha256(final)
    finally:
        study.pool.close()
        shutil.rmtree(scratch, ignore_errors=True)


def _throttled(report: OnProgress) -> Callable[[Engine], None]:
    next_s = 0.0

    def watch(engine: Engine) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            report(status_of(engine))
            next_s = time.monotonic() + _PROGRESS_PERIOD_S

    return watch
