"""A sweep: its cells are checked, those that are missing are run, and all are compared."""

import gc
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import Timeout
from markupsafe import Markup

from fedcav.cache import fingerprint
from fedcav.errors import FedcavError, InputError, call_collecting_errors
from fedcav.installed import can_train
from fedcav.plugins import place_in_a_plugin
from fedcav.runtime.cluster import Cluster
from fedcav.runtime.devices import passed_over, resolve_devices
from fedcav.runtime.gpu_threads import deal_gpus
from fedcav.runtime.pool import Inline, Pool, WorkerCall
from fedcav_sim.commands import resume as resuming
from fedcav_sim.commands.claims import Claims, joining, refuse_if_foreign
from fedcav_sim.commands.progress import OnProgress, Status, throttled
from fedcav_sim.commands.published import write_published
from fedcav_sim.commands.run import Options, arithmetic_of, carry_out, devices_of
from fedcav_sim.flower.inputs import inputs_of
from fedcav_sim.reporting.sweep_page import write_sweep_report
from fedcav_sim.results.comparison import Cell, Comparison, compare, keep_earlier_tables
from fedcav_sim.results.labels import label
from fedcav_sim.results.metrics import check_metrics, task_metrics
from fedcav_sim.results.phrases import counted
from fedcav_sim.results.targets import asked_target
from fedcav_sim.results.typeset import for_notebook
from fedcav_sim.scenario.grid import CellSettings, Grid, plan_sweep
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource, scenario_yaml
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.provenance import UNTRAINED, Origins, origins_of

_POLL_S = 0.5
_MOST_CHANGES_SHOWN = 4


@dataclass(frozen=True, repr=False)
class Sweep:
    """What `sweep` did. Printing it gives what the command prints, and a notebook shows its main table."""

    folder: Path
    """The sweep's folder."""
    cells: list[Cell]
    """One run for each combination of settings and seed."""
    ran: int
    """How many cells were run now. The others were in the folder already."""
    comparison: Comparison | None
    """The statistics of all cells. It is None if only one shard of several was run."""
    published: str = ""
    notes: list[str] = field(default_factory=list)
    """Why stored cells were not reused, where their tables are kept, and which GPUs were passed over."""

    @property
    def failed(self) -> list[Cell]:
        """The cells that have no results, each with its `error`."""
        return [cell for cell in self.cells if cell.error is not None]

    def __str__(self) -> str:
        if self.comparison is None:
            return f"{self!r}\nWhen every shard has ended, run the command without --shard."
        tables = [str(self.comparison), "", *([self.published, ""] if self.published else [])]
        return "\n".join([*tables, repr(self), f"Report: {self.folder / 'report.html'}"])

    def __repr__(self) -> str:
        failed = len(self.failed)
        counts = f"{max(0, self.ran - failed)} run, {len(self.cells) - max(self.ran, failed)} reused, {failed} failed."
        failures = [f"  {_label(cell.keys)}: {cell.error}" for cell in self.failed]
        return "\n".join([f"{counted(len(self.cells), 'cell')}: {counts}", *failures, *self.notes])

    def _repr_html_(self) -> str:
        table = self.comparison._repr_html_() if self.comparison else ""
        return for_notebook(Markup(table), Markup("<pre>{}\n{}</pre>").format(self.published, repr(self)))


def sweep(
    scenario: ScenarioSource,
    grid: Grid | None = None,
    *,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    forms: Sequence[str] = (),
    out: str | Path | None = None,
    train: bool = True,
    target: float | None = None,
    target_map50: float | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    shard: tuple[int, int] | None = None,
    track: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> Sweep:
    """Run every combination of the grid's values that `out` does not hold yet, and compare them all.

    Args:
        grid: The values to try, as `{"fleet.size": [25, 100], "seed": range(3)}` or `["fleet.size=25,100"]`. They are
            laid over the file's own grid.
        variants: Named sets of keys that change together, as one more axis.
        forms: Names from the file's `sweep.forms`.
        out: A new folder, or that of an earlier sweep. Default: `runs/NAME-sweep`.
        target: A value of the task's headline metric, for the time, bytes and energy to reach it.
        target_map50: The same as `target`, for detection only.
        shard: `(i, n)` runs only every nth cell from the ith, counted from 0.

    The other arguments are those of `run`. A cell that fails is listed in the result, and does not stop the others.

    Raises:
        InputError: For a mistake in any cell's settings or inputs, before any has started.
    """
    plan = plan_sweep(scenario, grid, variants, forms)
    scenarios = [raw.validate() for _, raw in plan.cells]
    scores = task_metrics(*(one.declared_metrics for one in scenarios))
    check_metrics(() if any(one.runs_app for one in scenarios) else plan.settings.metrics, scores)
    asked = asked_target(target, target_map50) or asked_target(plan.settings.target, plan.settings.target_map50)
    asked = asked and asked.checked(scores)
    report = on_progress or (lambda _: None)
    options = Options(train, workers, device, scheduler, track, shares_scripts=True)
    options.refuse_if_unable(*scenarios)
    index, shards = shard or (0, 1)
    if not 0 <= index < shards:
        raise InputError(f"--shard {index}/{shards}: should be I/N, with I from 0 to N - 1")
    folder = Path(out or Path("runs", "-".join([plan.name, *forms, "sweep" if train else "sweep-no-train"])))
    refuse_if_foreign(folder)
    with closing(options.open_pool(max(one.train.threads for one in scenarios))) as pool:
        report(Status("checking every cell's inputs"))
        planned = _plan_cells(folder, plan.cells[index::shards], scenarios[index::shards], options, pool)
        distinct = {cell.folder: cell for cell in planned}
        missing = [cell for cell in distinct.values() if not resuming.is_finished(cell.folder)]
        missing.sort(key=lambda cell: cell.seed)
        notes = _why_not_reused(folder, missing, set(distinct))
        notes += passed_over(device) if train and missing and not scheduler else []
        for note in notes:
            report(Status(note.removesuffix(".")))
        with joining(folder) as claims:
            if isinstance(pool, Cluster):
                pool.require_shared(folder)
            for place in distinct:
                resuming.discard_working_files(place)
            progress = _Progress(len(planned), len(planned) - len(missing), report)
            outcomes = dict(_run_cells(missing, options, pool, claims, progress))
    ran = sum(outcome.is_ours for outcome in outcomes.values())
    cells = [Cell(cell.keys, cell.folder, outcomes.get(cell.folder, _Outcome()).error) for cell in planned]
    if shards > 1:
        return Sweep(folder, cells, ran, None, notes=notes)
    report(Status("writing the tables and the report"))
    with joining(folder) as claims, claims.claim("tables", timeout_s=-1):
        if kept := keep_earlier_tables(folder, cells):
            notes.append(f"The earlier tables are kept in {kept}.")
        comparison = write_sweep_report(compare(folder, cells, asked, plan.settings.metrics or None))
        published = "" if forms or not train else write_published(folder, cells, plan.settings)
    return Sweep(folder, cells, ran, comparison, published, notes)


@dataclass(frozen=True)
class _PlannedCell:
    """A cell before it runs."""

    keys: dict[str, Any]
    raw: RawScenario
    seed: int
    """Cells of one seed are taken in a row, since a worker remembers its last fleets and fields."""
    origins: Origins
    folder: Path
    """Its name is the keys, then a hash of the settings and the origins."""


@dataclass(frozen=True)
class _Outcome:
    """How a cell ended."""

    error: str | None = None
    is_ours: bool = True
    """False if another sweep ran it."""


def _label(keys: dict[str, Any]) -> str:
    return ",".join(f"{key.rpartition('.')[2]}={label(value)}" for key, value in keys.items()) or "run"


def _stem(keys: dict[str, Any]) -> str:
    """Return the name of a cell's folder, up to its hash."""
    return re.sub(r"[^A-Za-z0-9_.,=+-]+", "_", _label(keys))[:100]


def _stored_cells(folder: Path) -> list[tuple[str, str, Path]]:
    """Return the stem, the hash and the path of each cell in the folder, the newest last."""
    paths = sorted((path for path in folder.glob("*-*") if path.is_dir()), key=lambda path: path.stat().st_mtime)
    return [(path.name.rpartition("-")[0], path.name.rpartition("-")[2], path) for path in paths]


def _plan_cells(
    folder: Path, cells: Sequence[CellSettings], scenarios: Sequence[Scenario], options: Options, pool: Pool
) -> list[_PlannedCell]:
    """Check every cell's inputs, and give it its folder. The hash alone identifies a cell, whatever its keys."""
    by_seed = sorted(range(len(cells)), key=lambda number: scenarios[number].seed)
    jobs = {number: pool.submit(_input_hashes, cells[number][1]) for number in by_seed}
    inputs = call_collecting_errors(jobs[number].result for number in range(len(cells)))
    by_hash = {digest: path for _, digest, path in _stored_cells(folder)}
    by_precision: dict[str, Mapping[str, str | None]] = {}
    planned = []
    for (keys, raw), settings, hashes in zip(cells, scenarios, inputs, strict=True):
        trains = options.train and not settings.runs_app
        if trains and settings.train.precision not in by_precision:
            by_precision[settings.train.precision] = arithmetic_of(devices_of(options.device, pool), settings, pool)
        origins = origins_of(settings, hashes, by_precision[settings.train.precision] if trains else UNTRAINED)
        digest = fingerprint([settings.model_dump(mode="json"), origins, options.train])[:10]
        place = by_hash.setdefault(digest, folder / f"{_stem(keys)}-{digest}")
        planned.append(_PlannedCell(keys, raw, settings.seed, origins, place))
    return planned


def _input_hashes(raw: RawScenario) -> dict[str, str]:
    inputs = inputs_of(raw.validate(), Inline())
    inputs.load(raw, model=not can_train())  # without torch that takes no time, and may be refused
    return inputs.input_hashes


def _why_not_reused(folder: Path, missing: list[_PlannedCell], current: set[Path]) -> list[str]:
    """Return a sentence for each set of changes since the folder's cells of the same keys were made."""
    newest = {stem: path for stem, _, path in _stored_cells(folder) if path not in current}
    causes = Counter[str]()
    for cell in missing:
        if earlier := newest.get(_stem(cell.keys)):
            try:
                changes = resuming.changes_since(earlier, scenario_yaml(cell.raw.validate()), cell.origins)
            except InputError as error:  # a damaged folder that is not needed stops nothing
                changes = [str(error)]
            causes["; ".join(changes[:_MOST_CHANGES_SHOWN])] += 1
    del causes[""]
    return [f"Kept but not reused, {counted(count, 'earlier cell')}: {cause}." for cause, count in causes.items()]


class _Progress:
    """How far the sweep is, for its `on_progress`."""

    def __init__(self, cells: int, reused: int, report: OnProgress) -> None:
        self._cells = cells
        self._report = report
        self.ended = self._reused = reused

    def show(self, under_way: float) -> None:
        done = (self.ended - self._reused + under_way) / (self._cells - self._reused)
        self._report(Status(f"{self.ended} of {self._cells} cells", done))


def _run_cells(
    cells: list[_PlannedCell], options: Options, pool: Pool, claims: Claims, progress: _Progress
) -> Iterator[tuple[Path, _Outcome]]:
    """Run the cells, and yield each one's folder and outcome as it ends.

    First each worker runs whole cells. Then the rest take turns with all the workers: the cells left over, those whose
    worker died, those that failed on a share of the GPUs, and those that another sweep holds, which are waited for.
    """
    together = len(cells)
    on_gpus = False
    free_shares = [replace(options, workers=None)] * (len(cells) if isinstance(pool, Cluster) else pool.workers)
    if cells and options.train and not isinstance(pool, Cluster):
        devices = resolve_devices(options.device)
        if on_gpus := devices[0].startswith("cuda"):
            shares = deal_gpus(devices, min(len(cells), pool.workers))
            free_shares = [replace(options, device=device, workers=threads) for device, threads in shares]
            together = len(cells) if len(shares) > 1 else 0
        else:
            together -= len(cells) % pool.workers
    waiting = deque(cells[:together])
    alone = deque(cells[together:])
    running: dict[WorkerCall[_Outcome | None], tuple[_PlannedCell, Options]] = {}
    while waiting or running:
        while waiting and free_shares:
            cell = waiting.popleft()
            share = free_shares.pop()
            job = pool.submit(_in_a_worker, replace(cell, folder=cell.folder.absolute()), share, claims)
            running[job] = cell, share
        wait([job.future for job in running], _POLL_S, "FIRST_COMPLETED")
        is_broken = any(job.done() and isinstance(job.future.exception(), BrokenProcessPool) for job in running)
        if is_broken:
            pool.close()
        for job in [job for job in running if is_broken or job.done()]:
            cell, share = running.pop(job)
            free_shares.append(share)
            outcome = None if is_broken else _outcome_of(job)
            if outcome and not (on_gpus and outcome.error):
                progress.ended += 1
                yield cell.folder, outcome
            else:
                alone.append(cell)
        progress.show(sum(claims.read_progress(cell.folder.name) for cell, _ in running.values()))
    while alone:
        cell = alone.popleft()
        if outcome := _attempt(cell, options, pool, claims, progress.show):
            progress.ended += 1
            yield cell.folder, outcome
        else:
            alone.append(cell)
            progress.show(claims.read_progress(cell.folder.name))
            time.sleep(_POLL_S)


def _outcome_of(job: WorkerCall[_Outcome | None]) -> _Outcome | None:
    return _Outcome(_cause(failure)) if (failure := job.future.exception()) else job.result()


def _in_a_worker(cell: _PlannedCell, options: Options, claims: Claims) -> _Outcome | None:
    def note(done: float) -> None:
        if claims.is_stopped:
            raise FedcavError("the sweep was stopped")  # Dask cannot stop a task that has begun
        claims.write_progress(cell.folder.name, done)

    _freeze_libraries()
    gc.collect()  # the last cell's timeline
    with closing(Inline()) as pool:
        return _attempt(cell, options, pool, claims, throttled(note, 2 * _POLL_S))


@cache
def _freeze_libraries() -> None:
    """Spare every later collection in this worker a walk through what it has imported."""
    gc.collect()
    gc.freeze()


def _attempt(
    cell: _PlannedCell, options: Options, pool: Pool, claims: Claims, note: Callable[[float], None]
) -> _Outcome | None:
    """Run the cell, unless another sweep has done so. Returns None while another sweep holds it."""

    def refuse_if_changed(origins: Origins) -> None:
        if changes := resuming.differences(resuming.in_words(cell.origins), resuming.in_words(origins)):
            raise InputError(f"this has changed since the sweep began: {'; '.join(changes)}. Start it again.")

    def report(status: Status) -> None:
        if status.done is not None:
            note(status.done)

    with ExitStack() as stack:
        try:
            stack.enter_context(claims.claim(cell.folder.name, timeout_s=0))
        except Timeout:
            return None
        if resuming.is_finished(cell.folder):
            return _Outcome(is_ours=False)
        try:
            carry_out(cell.raw, cell.folder, options, pool, report, refuse_if_changed)
        except Exception as error:  # a user's plug-in may raise anything
            return _Outcome(_cause(error))
    return _Outcome()


def _cause(error: BaseException) -> str:
    if isinstance(error, FedcavError | OSError):
        return str(error)
    return f"{place_in_a_plugin(error)}{type(error).__name__}: {error}"
