"""Worker processes. They start on first use, and a job whose worker dies is run again."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import loky
from loky.process_executor import ShutdownExecutorError

from fedcav.errors import FedcavError

_TRIES = 3
WORKER_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # a user's own module in the working folder must not shadow a library
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Have glibc keep freed tensors, rather than map and clear the same pages again on every step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}


def default_workers(threads_per_job: int) -> int:
    """One per core, but at most eight: each holds its own torch, about 1 GB."""
    return min(8, max(1, loky.cpu_count() // threads_per_job))


class WorkerCall[T]:
    """A call that was handed to a pool. Waiting for its result runs it again if its worker dies."""

    def __init__(self, pool: Pool, call: Callable[[], T], apart: bool) -> None:
        self._pool = pool
        self.call = call
        self.apart = apart
        self.future = pool.start(self)

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> T:
        for _ in range(_TRIES):
            try:
                return self.future.result()
            except BrokenProcessPool as error:
                cause = error
                self._pool.restart()
        raise FedcavError(
            f"a worker process died {_TRIES} times. If memory ran out, lower --workers, train.batch or train.imgsz. "
            f"{cause}"
        )


class Pool:
    """Workers that run calls in order. Unlike `multiprocessing`, they never import the caller's script again."""

    prepares_apart = False
    """Whether work that needs no model has workers of its own."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.notes: list[str] = []
        """What the user should know of how jobs were run."""
        self._processes: Any = None
        self._jobs: WeakKeyDictionary[WorkerCall[Any], None] = WeakKeyDictionary()  # an ordered weak set

    def submit[T](self, function: Callable[..., T], *arguments: object, apart: bool = False) -> WorkerCall[T]:
        """`apart` marks work that needs no model."""
        job = WorkerCall(self, partial(function, *arguments), apart)
        self._jobs[job] = None
        return job

    def wait_for_any(self, jobs: Iterable[WorkerCall[Any]]) -> None:
        wait({job.future for job in jobs}, return_when=FIRST_COMPLETED)

    def start[T](self, job: WorkerCall[T]) -> Future[T]:
        return self._in_a_process(job.call, self.workers)

    def restart(self) -> None:
        """Replace the workers after one has died, and submit again every job that this cut short."""
        self._end_processes()
        for job in list(self._jobs):
            if job.done() and isinstance(job.future.exception(), BrokenProcessPool | ShutdownExecutorError):
                job.future = self.start(job)

    def close(self) -> None:
        """End the workers at once."""
        self._end_processes()

    def _end_processes(self) -> None:
        if self._processes is not None:
            self._processes.shutdown(kill_workers=True)
            self._processes = None

    def _in_a_process[T](self, call: Callable[[], T], processes: int) -> Future[T]:
        if self._processes is None:
            self._processes = loky.ProcessPoolExecutor(
                processes, initializer=enter_worker, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
            )
        try:
            return self._processes.submit(call)
        except BrokenProcessPool as error:
            broken: Future[T] = Future()
            broken.set_exception(error)
            return broken


class Inline(Pool):
    """One worker, which is a thread of this process: for a caller that is itself a worker."""

    def __init__(self) -> None:
        super().__init__(1)
        self._futures: WeakSet[Future[Any]] = WeakSet()

    def start[T](self, job: WorkerCall[T]) -> Future[T]:
        self._futures.add(future := _own_thread(threading.get_ident()).submit(job.call))
        return future

    def close(self) -> None:
        wait([future for future in list(self._futures) if not future.cancel()])


@cache
def _own_thread(_caller: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


def enter_worker(parent: int) -> None:
    """The first thing that a worker process does."""

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # After a job loky would replace a worker that has grown, as importing torch does, or else collect garbage.
    loky.process_executor._USE_PSUTIL = False
    loky.process_executor._MEMORY_LEAK_CHECK_DELAY = float("inf")
    gc.set_threshold(50_000)  # each full collection walks all of torch
