"""Tasks that make files from files, run some way behind whoever asks for them.

Tasks are numbered in the order in which they are added. A caller that adds the same tasks again, after a kill, finds
those in the journal already done. A file is deleted only when nothing refers to it and the journal shows that every
task that read it has finished, so what is left on disk is always just what the unfinished tasks need.
"""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import Any

from fedcav.errors import InputError
from fedcav.runtime.journal import JobResult, Journal
from fedcav.runtime.pool import Pool, WorkerCall

_AHEAD_PER_WORKER = 4
_SPARE_TASKS_WAITING = 3

type Call = tuple[Any, ...]
"""A function, then its arguments."""


@dataclass(eq=False)
class ModelRef:
    """A file that exists, or will."""

    version: int = 0
    """Of the global version that it is, or descends from."""
    path: Path = Path()
    task: Task | None = None


@dataclass(eq=False)
class Task:
    inputs: list[ModelRef]
    call: Callable[[], Call] | None = None
    """What a worker runs. It is asked for once the inputs exist."""
    here: Callable[[], JobResult] | None = None
    """Or, what this process runs. It waits for its inputs itself, so it can read each as it comes."""
    cost: float = 0.0
    """Of tasks that are ready together, the dearest starts first."""
    is_spare: bool = False
    """Nothing waits for it, so it fills the time in which a worker would be idle."""
    is_fleeting: bool = False
    """Its first output is deleted as soon as it is read, so it is recorded only with the task that reads it."""
    prepare: Callable[[], Call | None] | None = None
    """Work that can be done before the inputs exist, if a worker is idle."""
    fleeting_sources: list[Task] = field(default_factory=list)
    on_done: Callable[[JobResult], None] | None = None
    serial: int = field(default=0, init=False)
    outputs: list[ModelRef] = field(default_factory=list, init=False)
    result: JobResult | None = field(default=None, init=False)
    job: WorkerCall[JobResult] | None = field(default=None, init=False)
    prepared: WorkerCall[Any] | None = field(default=None, init=False)

    @property
    def is_ready(self) -> bool:
        return all(slot.task is None or slot.task.result is not None for slot in self.inputs)


class Schedule:
    def __init__(self, pool: Pool, folder: Path) -> None:
        self._pool, self.folder, self._journal = pool, folder, Journal(folder)
        self._serials = count()
        # Unfinished tasks, in order.
        self._for_workers: dict[Task, None] = {}
        self._spare: dict[Task, None] = {}
        self._for_here: dict[Task, None] = {}
        self._unwanted: list[Path] = []
        self.on_recorded: Callable[[], None] = lambda: None

    @property
    def _ahead(self) -> int:
        return _AHEAD_PER_WORKER * self._pool.workers

    def add(self, task: Task, outputs: int = 0, version: int = 0) -> list[ModelRef]:
        """Returns the task's outputs. It is not started yet, so its call may refer to them."""
        task.serial = next(self._serials)
        task.outputs = slots = [
            ModelRef(version, self.folder / f"{task.serial}-{n}.safetensors", task) for n in range(outputs)
        ]
        for slot in slots:
            weakref.finalize(slot, self._unwanted.append, slot.path).atexit = False
        if (result := self._journal.earlier.pop(task.serial, None)) is not None:
            self._note_done(task, result)
            self._let_go(task)
        else:
            (self._for_here if task.here else self._spare if task.is_spare else self._for_workers)[task] = None
        return slots

    def keep_up(self) -> None:
        """Start what can start, and wait until the caller is only a bounded way ahead."""
        self._pump()
        for task in [task for task in self._for_here if task.fleeting_sources]:  # or they would pile up unread
            self.complete(task)
        for tasks in (self._for_here, self._for_workers):
            while tasks and self._lead_over(oldest := next(iter(tasks))) >= (1 if oldest.here else 64) * self._ahead:
                self.complete(oldest)

    def complete(self, task: Task) -> JobResult:
        """Wait for this task, and for nothing that it does not need."""
        needed, stack = set(), [task]
        while stack:
            if (one := stack.pop()).result is None and one not in needed:
                needed.add(one)
                stack += [slot.task for slot in one.inputs if slot.task]
        read_as_they_come = {slot.task for one in needed if one.here for slot in one.inputs}
        for one in sorted(needed, key=lambda one: one.serial):
            if one.here and one.result is None:
                self._record(one, one.here())
                self._pump()
            elif one not in read_as_they_come:
                self._wait_for(one)
        assert task.result is not None
        return task.result

    def finish(self) -> None:
        for tasks in (self._for_here, self._for_workers, self._spare):
            while tasks:
                self.complete(next(iter(tasks)))

    def _lead_over(self, task: Task) -> int:
        later = islice(reversed(self._for_workers), 64 * self._ahead)
        lead = next((index for index, other in enumerate(later) if other.serial < task.serial), len(self._for_workers))
        return max(lead, len(self._for_here) // 2 - 1)

    def _wait_for(self, task: Task) -> None:
        for slot in task.inputs:
            if slot.task and slot.task.result is None:
                self.complete(slot.task)
        while True:
            busy = self._pump(task)
            if task.result is not None:
                return
            self._pool.wait_for_any(busy)

    def _pump(self, wanted: Task | None = None) -> list[WorkerCall[Any]]:
        """Record what has finished, start what is ready, and return the jobs under way."""

        def window() -> list[Task]:
            tasks = [*islice(self._for_workers, self._ahead), *self._spare, *[wanted] * bool(wanted)]
            return [task for task in dict.fromkeys(tasks) if task and task.result is None]

        for task in window():
            if task.job and task.job.done():
                self._record(task, task.job.result())
        tasks, overdue = window(), list(self._spare)[:-_SPARE_TASKS_WAITING]
        for task in sorted(tasks, key=lambda task: -task.cost):
            if self._pool.prepares_apart and self._prepare(task):
                continue
            if not task.is_spare or task in overdue or task is wanted:
                self._start(task)
        for task in sorted(tasks, key=lambda task: not task.is_spare):
            if len(_under_way(tasks)) >= self._pool.workers:
                break
            if task.is_spare:
                self._start(task)
            else:
                self._prepare(task)
        awaited = [task.job or (task.prepared if task.is_ready else None) for task in tasks]
        return [*filter(None, awaited), *_under_way(tasks)]

    def _prepare(self, task: Task) -> bool:
        """Returns whether that is under way."""
        if task.prepare and not task.job:
            call, task.prepare = task.prepare(), None
            task.prepared = self._pool.submit(*call, apart=True) if call else None
        return task.prepared is not None and not task.prepared.done()

    def _start(self, task: Task) -> None:
        if task.job is None and task.is_ready:
            assert task.call is not None
            if missing := next((slot.path for slot in task.inputs if not slot.path.exists()), None):
                raise InputError(f"{missing}: is missing. Start the run afresh.")
            task.job = self._pool.submit(*task.call())
            task.prepared = None

    def _record(self, task: Task, result: JobResult) -> None:
        self._note_done(task, result)
        if task.is_fleeting:
            return
        finished = [*task.fleeting_sources, task]
        self._journal.write([(one.serial, one.result or {}, [slot.path for slot in one.outputs]) for one in finished])
        for one in finished:
            self._let_go(one)
        while self._unwanted:
            self._unwanted.pop().unlink(missing_ok=True)
        self.on_recorded()

    def _note_done(self, task: Task, result: JobResult) -> None:
        task.result = result
        for tasks in (self._for_here, self._for_workers, self._spare):
            tasks.pop(task, None)
        if task.on_done:
            task.on_done(result)
        task.job = task.prepared = None

    def _let_go(self, task: Task) -> None:
        task.inputs, task.outputs, task.fleeting_sources = [], [], []
        task.call = task.here = task.prepare = task.on_done = None


def _under_way(tasks: Iterable[Task]) -> list[WorkerCall[Any]]:
    return [job for task in tasks for job in (task.job, task.prepared) if job and not job.done()]
