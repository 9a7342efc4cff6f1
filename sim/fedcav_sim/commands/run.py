"""One run, from its scenario to its folder."""

import hashlib
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from fedcav.cache import cache_folder
from fedcav.errors import InputError
from fedcav.installed import require_training_libraries
from fedcav.plugins import refusing_exit
from fedcav.profiling.bench import cpu_name
from fedcav.profiling.monitor import host_log
from fedcav.runtime import jobs
from fedcav.runtime.arithmetic import resolve_arithmetic
from fedcav.runtime.cluster import Cluster
from fedcav.runtime.devices import passed_over, resolve_devices
from fedcav.runtime.gpu_threads import GpuThreadPool
from fedcav.runtime.pool import Pool, default_workers
from fedcav.runtime.real_training import EXPORTED, RealTraining
from fedcav.store import read_weights
from fedcav_sim.commands import history as histories
from fedcav_sim.commands import resume as resuming
from fedcav_sim.commands import trackers
from fedcav_sim.commands.progress import (
    START_UP_S,
    OnProgress,
    Status,
    Workload,
    after_each_score,
    status_of,
    throttled,
)
from fedcav_sim.flower.inputs import AppInputs, inputs_of
from fedcav_sim.flower.simulation import AppSimulation
from fedcav_sim.reporting.run_page import write_report
from fedcav_sim.results import folder as run_folder
from fedcav_sim.results.folder import WEIGHTS, Results
from fedcav_sim.results.phrases import clock
from fedcav_sim.results.record import RunRecord
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource, scenario_yaml
from fedcav_sim.scenario.overrides import Overrides
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.pretraining import pretrained_config
from fedcav_sim.simulation.provenance import UNTRAINED, Origins, origins_of
from fedcav_sim.simulation.rehearsal import planned_images
from fedcav_sim.simulation.simulation import Simulation

_PROGRESS_PERIOD_S = 0.1


@dataclass(frozen=True)
class Options:
    """How a run is carried out, as against what it simulates."""

    train: bool = True
    workers: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    track: Sequence[str] = ()
    gui: bool = False
    shares_scripts: bool = False
    """Whether the run's page shares its scripts with those of the folders beside it."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers should be 1 or more, not {self.workers}")
        trackers.require(self.track)

    def refuse_if_unable(self, *scenarios: Scenario) -> None:
        """Refuse to train in an install that cannot. A Flower app brings its own libraries."""
        if self.train and not all(scenario.runs_app for scenario in scenarios):
            require_training_libraries("training", "Add --no-train")

    def open_pool(self, threads_per_job: int) -> Pool:
        return Cluster(self.scheduler) if self.scheduler else Pool(self.workers or default_workers(threads_per_job))


def run(
    scenario: ScenarioSource,
    overrides: Overrides | None = None,
    *,
    out: str | Path | None = None,
    train: bool = True,
    resume: bool = False,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    track: Sequence[str] = (),
    gui: bool = False,
    on_progress: OnProgress | None = None,
) -> Results:
    """Run a scenario, write its folder, and return its tables.

    Args:
        scenario: A file, the name of a shipped scenario, a run's folder, or a scenario as a dictionary.
        overrides: Changes to its keys, as `{"fleet.size": 100}` or `["fleet.size=100"]`.
        out: A folder that is new or empty. Default: a fresh one under `runs/`.
        train: False simulates the same timeline and trains nothing.
        resume: Go on with the run in `out`, or in the folder given as `scenario`, or else with this scenario's latest
            unfinished one under `runs/`. A new `out` is started, and a finished one is only read.
        workers: How many jobs train at once. Results on the CPU do not depend on it. Default: one per core, at most
            eight; on GPUs, as many as memory allows.
        device: `cpu`, `cuda` (every GPU), a list such as `0,2`, or another torch device. Default: any GPUs.
        scheduler: The address of a Dask scheduler, whose workers then train.
        track: The trackers that also get the metrics: `tensorboard`, `mlflow` or both.
        gui: Show the run in SUMO's window.
        on_progress: Called with a `Status`, at most ten times a second.

    Raises:
        InputError: For a mistake in the scenario or in a file that it names.
    """
    if resume and out is None and isinstance(scenario, str | Path) and resuming.holds_a_run(Path(scenario)):
        out = scenario
    raw = RawScenario(scenario, overrides)
    options = Options(train, workers, device, scheduler, track, gui)
    settings = raw.validate()
    options.refuse_if_unable(settings)
    if resume and settings.runs_app:
        raise InputError("--resume: a Flower app keeps its state in its own variables, so it cannot be taken up again")
    folder = Path(out) if out is not None else resuming.latest_unfinished(raw.name) if resume else None
    if folder and resume and resuming.holds_a_run(folder):
        resuming.refuse_if_changed(folder, scenario_yaml(settings))
    elif folder and resuming.is_unfinished(folder):
        raise InputError(f"{folder}: holds an unfinished run. Add --resume to go on with it, or name a new folder.")
    else:
        run_folder.refuse_if_taken(folder)
    with closing(options.open_pool(settings.train.threads)) as pool:
        return carry_out(raw, folder, options, pool, on_progress or (lambda _: None))


@refusing_exit()
def carry_out(
    raw: RawScenario,
    folder: Path | None,
    options: Options,
    pool: Pool,
    report: OnProgress,
    vet: Callable[[Origins], None] = lambda _: None,
    judge: Callable[[list[float]], None] | None = None,
    history: histories.History | None = None,
) -> Results:
    """Start the run, or go on with it, or read it. With no folder, it gets a fresh one. `vet` may refuse it.

    After each evaluation on the way, `judge` is given the headline scores so far, and may end the run by raising.
    `history` is the run that this one forgets vehicles from, if that has been made already.
    """
    started_s = time.monotonic()
    settings = raw.validate()
    train = options.train
    if settings.runs_app:
        if not train:
            raise InputError("--no-train: only running a Flower app tells which messages it sends, and their sizes")
        train = False  # the app does that itself, as the timeline runs
    devices = devices_of(options.device, pool) if train else ["cpu"]
    on_own_gpus = devices[0].startswith("cuda") and not isinstance(pool, Cluster)
    device_notes = passed_over(options.device) if train and not isinstance(pool, Cluster) else []
    inputs = inputs_of(settings, pool, devices[0], options.gui)
    report(Status("preparing traffic, data and radio"))
    is_finished = folder is not None and resuming.is_finished(folder)
    for _ in range(pool.workers * (train and not on_own_gpus and not is_finished)):
        pool.submit(jobs.import_libraries, settings.declared_task)  # while SUMO runs and the images are read
    inputs.load(raw, examples=train and not is_finished)
    arithmetic = arithmetic_of(devices, settings, pool) if train else UNTRAINED
    origins = origins_of(settings, inputs.input_hashes, arithmetic)
    vet(origins)
    settings_yaml = scenario_yaml(settings)
    if folder and (stored := _reused(folder, settings_yaml, origins)):
        return stored
    workload = _workload(inputs, devices, pool, report) if train else None
    show = throttled(lambda testbed: report(status_of(testbed, workload)), _PROGRESS_PERIOD_S)
    if not train:
        simulation = AppSimulation(inputs) if isinstance(inputs, AppInputs) else Simulation(inputs)
        simulation.watchers.append(show)
        record = simulation.run()  # before the folder is made, since it may refuse
    folder = folder or run_folder.create(None, raw.name)
    with ExitStack() as stack:
        stack.enter_context(resuming.holding(folder))
        if stored := _reused(folder, settings_yaml, origins):  # another process may have finished it meanwhile
            return stored
        earlier_s = stack.enter_context(resuming.working_in(folder, settings_yaml, origins))
        mirror = stack.enter_context(trackers.mirrors(options.track, folder, settings.model_dump(mode="json")))
        if workload:
            history = history or _earlier_run(inputs, folder, options, pool, report)
            if settings.model.pretrain:
                report(Status("pretraining, unless the cache has the model"))
                inputs.config = pretrained_config(inputs, pool, arithmetic)
            stack.enter_context(host_log(folder, on_own_gpus, started_s - earlier_s))
            if on_own_gpus:
                pool = gpu_threads(inputs, pool, devices, options.workers)
                stack.callback(pool.close)
            working = folder.absolute() / resuming.WORKING
            if history:
                history.restore(working)
            backend = real_training(inputs, pool, working)
            histories.set_up(backend, settings, history)
            simulation = Simulation(inputs, backend)
            simulation.watchers += [show, after_each_score(judge)] if judge else [show]

            def follow_training() -> None:
                workload.start(backend.images_trained)
                show(simulation.testbed)
                mirror(trackers.rows_so_far(simulation.testbed.log.evaluations))

            backend.watch(throttled(follow_training, _PROGRESS_PERIOD_S))
            record = simulation.run()
            _export(inputs, backend, pool, record, folder.absolute())
            histories.save(backend, inputs, history, record, working)
            record.summary["notes"] += [*device_notes, *backend.notes]
        mirror(record.tables["results"].to_dict("records"))
        report(Status("writing the report"))
        wall_time_s = round(earlier_s + time.monotonic() - started_s, 2)
        record.summary = {"name": raw.name} | origins | record.summary | {"wall_time_s": wall_time_s}
        results = run_folder.save(folder, record)
        write_report(results, options.shares_scripts)
    return results


def _earlier_run(
    inputs: ScenarioInputs, folder: Path, options: Options, pool: Pool, report: OnProgress
) -> histories.History | None:
    """Make the run that this one forgets from, among its working files, if it needs one."""
    if not (overrides := histories.overrides_of_the_earlier_run(inputs)):
        return None
    report(Status("first, the run that this one forgets from"))
    earlier = folder / resuming.WORKING / "earlier"
    carry_out(RawScenario(folder, overrides), earlier, replace(options, track=(), gui=False), pool, report)
    return histories.History.of(earlier, inputs.scenario)


def _reused(folder: Path, settings_yaml: str, origins: Origins) -> Results | None:
    """The folder's results if its run has finished. A folder that anything else made is refused."""
    resuming.refuse_if_changed(folder, settings_yaml, origins)
    if not resuming.is_finished(folder):
        return None
    resuming.discard_working_files(folder)
    return run_folder.load_results(folder)


def arithmetic_of(devices: list[str], settings: Scenario, pool: Pool) -> Mapping[str, str | None]:
    """The kind of device and the precision that the pool's jobs will use. Only a worker imports torch for it."""
    if devices[0].startswith("cuda") and not isinstance(pool, Cluster):
        return _arithmetic_on_gpus(tuple(devices), settings.train.precision)
    return pool.submit(resolve_arithmetic, devices, settings.train.precision).result()


@cache
def _arithmetic_on_gpus(gpus: tuple[str, ...], precision: str) -> dict[str, str]:
    """Asked of a worker that then ends, so that it holds none of a GPU's memory."""
    with closing(Pool(1)) as pool:
        return pool.submit(resolve_arithmetic, gpus, precision).result()


def devices_of(device: str, pool: Pool) -> list[str]:
    """The devices that `device` names where the pool's jobs run."""
    return pool.submit(resolve_devices, device).result() if isinstance(pool, Cluster) else resolve_devices(device)


def _workload(inputs: ScenarioInputs, devices: list[str], pool: Pool, report: OnProgress) -> Workload:
    train = inputs.scenario.train
    flops = inputs.trained_card.training_flops * prod(inputs.data.input_shape(train.imgsz)) / prod(inputs.charged_shape)
    gpus = sum(device.startswith("cuda") for device in devices)
    images, is_guess = planned_images(inputs)
    workload = Workload(images, flops, pool.workers * train.threads, gpus)
    workload.is_guess = is_guess
    expected = f"training on {images:,} images, for roughly {clock(START_UP_S + workload.left_s(0))}"
    if images:
        report(Status(expected + ", if it goes as with random selection and plain rounds" * is_guess))
    return workload


def gpu_threads(inputs: ScenarioInputs, pool: Pool, gpus: list[str], workers: int | None) -> GpuThreadPool:
    """A pool that runs as many of these inputs' jobs at once as fit on the GPUs. `pool` measures the model."""
    train = inputs.scenario.train
    card = jobs.model_card(inputs.config, inputs.data.input_shape(train.imgsz), pool)
    return GpuThreadPool.fitting(gpus, card, train.batch, workers)


def real_training(inputs: ScenarioInputs, pool: Pool, working: Path) -> RealTraining:
    """The backend that trains on these inputs, with its files in the folder `working`."""
    data = inputs.data
    if isinstance(pool, Cluster):
        pool.require_shared(working)
        pool.require_shared(cache_folder())
    held = data.server_examples(np.arange(data.server_images)) if data.server_images else None
    optional = held, inputs.trained_card, working.parent / WEIGHTS
    return RealTraining(inputs.config, inputs.card, inputs.vehicles, data.test_examples, pool, working, *optional)


def _export(inputs: ScenarioInputs, backend: RealTraining, pool: Pool, record: RunRecord, folder: Path) -> None:
    """Write the final model into the folder, and add to the record what only a trained run has."""
    final = backend.final()
    drafts = folder / resuming.WORKING / WEIGHTS
    for path in (drafts, folder / WEIGHTS):
        path.mkdir(exist_ok=True)
    exported = pool.submit(jobs.export, inputs.config, final, drafts / EXPORTED)
    record.files |= pool.submit(jobs.illustrate, inputs.config, final, inputs.data.test_examples).result()
    exported.result()
    for file in drafts.iterdir():
        shutil.rmtree(folder / WEIGHTS / file.name, ignore_errors=True)  # a folder that a killed run had put there
        file.replace(folder / WEIGHTS / file.name)
    record.summary["weights_sha256"] = hashlib.sha256(read_weights(final).data).hexdigest()
    record.summary["processor"] = None if isinstance(pool, Cluster) else cpu_name()
    for key, values in zip(("device", "precision"), zip(*backend.ran_on, strict=True), strict=False):
        record.summary[key] = ",".join(sorted(set(values)))
