"""Worker processes. They start on first use, and a job whose worker dies is run again."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import loky

from fedcav.errors import FedcavError

T = TypeVar("T")

_TRIES = 3
_WORKER_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # a user's own module in the working folder must not shadow a library
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Have glibc keep freed tensors, rather than map and clear the same pages again on every step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}


def default_workers(threads_per_job: int) -> int:
    """One per core, but at most eight: each holds its own torch, about 1 GB."""
    return min(8, max(1, loky.cpu_count() // threads_per_job))


class Job(Generic[T]):
    def __init__(self, pool: "Pool", call: Callable[[], T]) -> None:
        self._pool, self.call = pool, call
        self.future: Future[T] | None = None

    def done(self) -> bool:
        return self.future is not None and self.future.done()

    def result(self) -> T:
        for _ in range(_TRIES):
            try:
                return self._pool.wait_for(self).result()
            except BrokenProcessPool as error:
                cause = error
                self._pool.restart()
        raise FedcavError(
            f"a worker process died {_TRIES} times. If memory ran out, lower --workers, train.batch or train.imgsz. "
            f"{cause}"
        )


class Pool:
    """Runs calls in the order given. Unlike `multiprocessing`, it never imports the caller's script again."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executor: Any = None
        self._running: set[Future[Any]] = set()
        self._jobs: WeakKeyDictionary[Job[Any], None] = WeakKeyDictionary()  # in order, and only while someone cares

    def submit(self, function: Callable[..., T], *arguments: object) -> Job[T]:
        job = self.submit_when_idle(function, *arguments)
        self._start(job)
        return job

    def submit_when_idle(self, function: Callable[..., T], *arguments: object) -> Job[T]:
        """The job starts when a worker is idle, or when its result is asked for. Dropped, it never starts."""
        job = Job(self, partial(function, *arguments))
        self._jobs[job] = None
        return job

    def wait_for(self, job: Job[T]) -> Future[T]:
        future = job.future or self._start(job)
        while not future.done():
            self._running = {running for running in self._running if not running.done()}
            for spare in [other for other in self._jobs if other.future is None]:
                if len(self._running) < self.workers:
                    self._start(spare)
            wait({future, *self._running}, return_when=FIRST_COMPLETED)
        return future

    def restart(self) -> None:
        """Replace the workers after one has died, and submit again every job that this cut short."""
        self.close()
        for job in list(self._jobs):
            if job.future and (not job.future.done() or isinstance(job.future.exception(), BrokenProcessPool)):
                self._start(job)

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor, self._running = None, set()

    def _start(self, job: Job[T]) -> Future[T]:
        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(
                self.workers, initializer=_enter_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
            )
        try:
            job.future = future = self._executor.submit(job.call)
        except BrokenProcessPool as error:
            job.future = future = Future()
            future.set_exception(error)
        self._running.add(future)
        return future


def _enter_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # loky replaces a worker that has grown by 300 MB since its first job, as importing torch does.
    loky.process_executor._USE_PSUTIL = False
