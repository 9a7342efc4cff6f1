"""A sweep: its cells are checked, those that are missing are run, and all are compared."""

import gc
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from markupsafe import Markup

from fedcav.cache import fingerprint
from fedcav.errors import FedcavError, InputError, each_or_refuse, reading
from fedcav.plugins import place_in_a_plugin
from fedcav.training.cluster import Cluster
from fedcav.training.lanes import resolve_devices
from fedcav.training.pool import Inline, Job, Pool
from fedcav_sim.flower.study import study_of
from fedcav_sim.progress import OnProgress, Status
from fedcav_sim.provenance import libraries
from fedcav_sim.results.comparison import Cell, Comparison, check_target, compare
from fedcav_sim.results.digest import label
from fedcav_sim.results.folder import refuse_if_taken, write_text
from fedcav_sim.results.published import beside_published
from fedcav_sim.results.typeset import for_notebook
from fedcav_sim.results.words import counted
from fedcav_sim.resume import is_finished
from fedcav_sim.runner import Options, carry_out
from fedcav_sim.scenario.grid import Grid, plan_sweep
from fedcav_sim.scenario.loader import ScenarioSource, Typed
from fedcav_sim.study import Study

_MARK = ".sweep"
_POLL_S = 0.5


@dataclass(frozen=True, repr=False)
class Sweep:
    """Printing it gives what the command prints. A notebook shows its main table."""

    folder: Path
    cells: list[Cell]
    ran: int
    """How many of the cells were not there already."""
    comparison: Comparison | None
    """The tables. None for one shard of several."""
    published: str = ""

    @property
    def failed(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.error]

    def __str__(self) -> str:
        if self.comparison is None:
            return f"{self!r}\nWhen every shard has ended, run the command without --shard."
        tables = [str(self.comparison), "", *([self.published, ""] if self.published else [])]
        return "\n".join([*tables, repr(self), f"Report: {self.folder / 'report.html'}"])

    def __repr__(self) -> str:
        failed, reused = len(self.failed), len(self.cells) - max(self.ran, len(self.failed))
        counts = f"{max(0, self.ran - failed)} run, {reused} reused, {failed} failed."
        failures = [f"  {_label(cell.keys)}: {cell.error}" for cell in self.failed]
        return "\n".join([f"{counted(len(self.cells), 'cell')}: {counts}", *failures])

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
        grid: `{"fleet.size": [25, 100], "seed": range(3)}` or `["fleet.size=25,100"]`, laid over the file's own.
        variants: Named sets of keys that change together, as one more axis.
        forms: Names from the file's `sweep.forms`.
        out: A new folder, or that of an earlier sweep. Default: `runs/NAME-sweep`.
        target_map50: For the time, bytes and energy to reach it.
        shard: `(i, n)` runs only every nth cell from the ith, counted from 0.

    The other arguments are those of `run`. A cell that fails is listed in the result, and does not stop the others.

    Raises:
        InputError: For a mistake in any cell's settings or inputs, before any has started.
    """
    plan, report = plan_sweep(scenario, grid, variants, forms), on_progress or (lambda _: None)
    options, (index, shards) = Options(train, workers, device, scheduler, track), shard or (0, 1)
    check_target(target_map50)
    if not 0 <= index < shards:
        raise InputError(f"--shard {index}/{shards}: should be I/N, with I from 0 to N - 1")
    folder = Path(out or Path("runs", "-".join([plan.name, *forms, "sweep", *["no-train"] * (not train)])))
    if not (folder / _MARK).exists():
        refuse_if_taken(folder)
    mine = plan.cells[index::shards]
    with closing(options.open_pool(max(typed.validate().train.threads for _, typed in plan.cells))) as pool:
        report(Status("checking every cell's inputs"))
        names = each_or_refuse([pool.submit(_name_cell, keys, typed, train).result for keys, typed in mine])
        known = {path.name.rpartition("-")[2]: path.name for path in folder.glob("*-*") if path.is_dir()}
        names = [known.setdefault(name.rpartition("-")[2], name) for name in names]  # the hash alone identifies it
        with reading(folder):
            (folder / _MARK).mkdir(parents=True, exist_ok=True)
        if isinstance(pool, Cluster):
            pool.require_shared(folder)
        missing = {
            folder / name: typed for name, (_, typed) in zip(names, mine, strict=True) if not is_finished(folder / name)
        }
        with closing(_Progress(folder, len(mine), len(mine) - len(missing), report)) as progress:
            errors = dict(_run_cells(missing, options, pool, progress))
    cells = [Cell(keys, folder / name, errors.get(folder / name)) for name, (keys, _) in zip(names, mine, strict=True)]
    if shards > 1:
        return Sweep(folder, cells, len(missing), None)
    report(Status("writing the tables and the report"))
    comparison, settings = compare(folder, cells, target_map50 or plan.settings.target_map50), plan.settings
    published = "" if forms or not train else beside_published(folder, cells, settings.published, settings.source)
    return Sweep(folder, cells, len(missing), comparison, published)


def _label(keys: dict[str, Any]) -> str:
    return ",".join(f"{key.rpartition('.')[2]}={label(value)}" for key, value in keys.items()) or "run"


def _name_cell(keys: dict[str, Any], typed: Typed, train: bool) -> str:
    """Its keys, then a hash of all that its result depends on."""
    study = study_of(typed.validate(), Inline())
    study.load(typed, model=False)
    return f"{re.sub(r'[^A-Za-z0-9_.,=+-]+', '_', _label(keys))[:100]}-{_hash_of(study, train)}"


def _hash_of(study: Study, train: bool) -> str:
    versions = libraries(*study.scenario.model.libraries)
    return fingerprint([study.scenario.model_dump(mode="json"), study.input_hashes, versions, train])[:10]


class _Progress:
    """Cells run in other processes, perhaps on other machines, so each says how far it is in a file."""

    def __init__(self, folder: Path, cells: int, reused: int, report: OnProgress) -> None:
        self.folder, self._cells, self._report = Path(mkdtemp(dir=folder / _MARK)).absolute(), cells, report
        self.ended = self._reused = reused

    def show(self, under_way: float) -> None:
        done = (self.ended - self._reused + under_way) / (self._cells - self._reused)
        self._report(Status(f"{self.ended} of {self._cells} cells", done))

    def read(self, cell: Path) -> float:
        with suppress(OSError, ValueError):
            return float(json.loads((self.folder / cell.name).read_text()))
        return 0.0

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _run_cells(
    cells: dict[Path, Typed], options: Options, pool: Pool, progress: _Progress
) -> Iterator[tuple[Path, str | None]]:
    """Each worker runs whole cells. Those left over, or whose worker died, then take turns with all the workers."""
    waiting, alone = list(cells), []
    if options.train and not isinstance(pool, Cluster):
        on_gpu = resolve_devices(options.device)[0].startswith("cuda")
        together = 0 if on_gpu else len(waiting) - len(waiting) % pool.workers
        waiting, alone = waiting[:together], waiting[together:]
    running: dict[Path, Job[str | None]] = {}
    while waiting or running:
        while waiting and (len(running) < pool.workers or isinstance(pool, Cluster)):
            cell = waiting.pop(0)
            running[cell] = pool.submit(
                _in_a_worker, cells[cell], cell.absolute(), options, progress.folder / cell.name
            )
        wait([job.future for job in running.values()], _POLL_S, "FIRST_COMPLETED")
        if any(job.done() and isinstance(job.future.exception(), BrokenProcessPool) for job in running.values()):
            alone += running
            running = {}
            pool.close()
        for cell in [cell for cell, job in running.items() if job.done()]:
            progress.ended += 1
            failure = running[cell].future.exception()
            yield cell, _cause(failure) if failure else running[cell].result()
            del running[cell]
        progress.show(sum(map(progress.read, running)))
    for cell in alone:
        yield cell, _attempt(cells[cell], cell, options, pool, progress.show)
        progress.ended += 1


def _in_a_worker(typed: Typed, folder: Path, options: Options, status_file: Path) -> str | None:
    next_s = 0.0

    def note(done: float) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            if not status_file.parent.exists():
                raise FedcavError("the sweep was stopped")  # Dask cannot stop a task that has begun
            with suppress(OSError):
                write_text(status_file, json.dumps(done))
            next_s = time.monotonic() + 2 * _POLL_S

    gc.collect()  # the last cell's timeline
    with closing(Inline()) as pool:
        return _attempt(typed, folder, replace(options, workers=None), pool, note)


def _attempt(typed: Typed, folder: Path, options: Options, pool: Pool, note: Callable[[float], None]) -> str | None:
    """Returns why it failed, if it did."""

    def vet(study: Study) -> None:
        if _hash_of(study, options.train) != folder.name.rpartition("-")[2]:
            raise InputError("one of its input files has changed since the sweep began. Run the command again.")

    try:
        carry_out(typed, folder, options, pool, lambda status: None if status.done is None else note(status.done), vet)
    except Exception as error:  # a user's plug-in may raise anything
        return _cause(error)
    return None


def _cause(error: BaseException) -> str:
    if isinstance(error, FedcavError | OSError):
        return str(error)
    return f"{place_in_a_plugin(error)}{type(error).__name__}: {error}"
