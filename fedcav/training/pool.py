"""Worker processes. They start on first use, and a job whose worker dies is run again."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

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
        self.future: Future[T] = Future()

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
    """Runs calls in the order given. Unlike `multiprocessing`, it never imports the caller's script again."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executor: Any = None
        self._jobs: WeakValueDictionary[int, Job[Any]] = WeakValueDictionary()
        self._submitted = 0

    def submit(self, function: Callable[..., T], *arguments: object) -> Job[T]:
        job = self._jobs[self._submitted] = Job(self, partial(function, *arguments))
        self._submitted += 1
        self._start(job)
        return job

    def restart(self) -> None:
        """Replace the workers after one has died, and submit again every job that this cut short."""
        self.close()
        for job in list(self._jobs.values()):
            if not job.done() or isinstance(job.future.exception(), BrokenProcessPool):
                self._start(job)

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def _start(self, job: Job[Any]) -> None:
        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(
                self.workers, initializer=_enter_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
            )
        try:
            job.future = self._executor.submit(job.call)
        except BrokenProcessPool as error:
            job.future = Future()
            job.future.set_exception(error)


def _enter_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # loky replaces a worker that has grown by 300 MB since its first job, as importing torch does.
    loky.process_executor._USE_PSUTIL = False
