"""Workers on GPUs. Each is a thread with its own stream and resident model, so that clients share a card.

Separate processes would not overlap on a GPU, and threads of this process would wait for the timeline at each of
torch's operations. So each GPU has one process, which holds only these threads.
"""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import zip_longest
from multiprocessing.connection import Connection
from queue import SimpleQueue

from fedcav.runtime.devices import find_gpus
from fedcav.runtime.gpu_process import CpuWork, GpuMemoryError, GpuProcess, run_on
from fedcav.runtime.pool import Pool, WorkerCall, default_workers
from fedcav.training.network import ModelCard

_MOST_THREADS_PER_GPU = 6
_MOST_RUNS_PER_GPU = 3
_THREADS_ON_A_SHARED_GPU = 3
_STREAMS_PER_GPU = 32  # torch has no more, and threads that shared one would capture each other's kernels
_USABLE_SHARE = 0.8
_WEIGHT_COPIES = 10  # weights, gradients twice, moments, the optimiser's workspace, and reference models
_ACTIVATION_COPIES = 2.5  # a graph's memory is apart from that of eager steps, and both need workspace
_THREAD_BYTES = 1e9


def plan_threads(free_bytes: dict[str, int], card: ModelCard, batch: int, workers: int | None) -> list[str]:
    """The GPU of each thread: as many as memory allows, dealt in turn, and at least one on each."""
    needed = _THREAD_BYTES + 4 * _WEIGHT_COPIES * card.values + _ACTIVATION_COPIES * card.activation_bytes * batch
    most = min(workers or _MOST_THREADS_PER_GPU, _STREAMS_PER_GPU)
    fitting = [[gpu] * min(most, max(1, int(_USABLE_SHARE * free / needed))) for gpu, free in free_bytes.items()]
    return [gpu for turn in zip_longest(*fitting) for gpu in turn if gpu][:workers]


def deal_gpus(gpus: list[str], most_runs: int) -> list[tuple[str, int | None]]:
    """For each of the runs that are to share these GPUs: its `device`, and its number of threads or None for the usual.

    A small run cannot fill a GPU, which is idle while the run starts, draws frames and writes its report.
    """
    runs = min(most_runs, _MOST_RUNS_PER_GPU * len(gpus))
    if runs <= len(gpus):
        return [(",".join(gpus[run::runs]), None) for run in range(runs)]
    return [(gpus[run % len(gpus)], _THREADS_ON_A_SHARED_GPU) for run in range(runs)]


class GpuThreadPool(Pool):
    """A pool of GPU threads, one for each entry of `gpus`. Work that needs no model goes to worker processes."""

    prepares_apart = True

    def __init__(self, gpus: list[str]) -> None:
        super().__init__(len(gpus))
        self._gpus = gpus
        self._gpu_processes: list[GpuProcess] = []
        self._lock = threading.Lock()

    @classmethod
    def fitting(cls, gpus: list[str], card: ModelCard, batch: int, workers: int | None) -> GpuThreadPool:
        """The pool that these GPUs' free memory allows for this model and batch, with at most `workers` threads."""
        found = find_gpus()
        return cls(plan_threads({gpu: found[gpu].free_bytes for gpu in gpus}, card, batch, workers))

    def start[T](self, job: WorkerCall[T]) -> Future[T]:
        if job.apart:
            return self._apart(job.call)
        if not self._gpu_processes:
            self._start_threads()
        return self._waiters.submit(self._run, job.call)

    def _start_threads(self) -> None:
        self._gpu_processes = [GpuProcess(gpu, threads) for gpu, threads in Counter(self._gpus).items()]
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        for turn in zip_longest(*(process.pipes for process in self._gpu_processes)):
            for pipe in filter(None, turn):
                self._idle.put(pipe)
        self.workers = len(self._gpus)
        self._waiters = ThreadPoolExecutor(2 * self.workers)  # one for each job, and for its CPU work after it

    def _run[T](self, call: Callable[[], T]) -> T:
        result = self._on_a_thread(call)
        return self._apart(result.call).result() if isinstance(result, CpuWork) else result

    def _on_a_thread[T](self, call: Callable[[], T]) -> T | CpuWork:
        """Run the call. A thread that runs out of memory closes, and another takes over. The last one tries twice."""
        is_last_try = False
        while True:
            pipe = self._idle.get()
            was_alone = self.workers == 1
            try:
                return run_on(pipe, call)
            except GpuMemoryError:
                if is_last_try:
                    raise
                is_last_try = was_alone
                self._close_unless_last(pipe)
            finally:
                if not pipe.closed:
                    self._idle.put(pipe)

    def _close_unless_last(self, pipe: Connection) -> None:
        with self._lock:
            if self.workers > 1:
                self.workers -= 1
                self.notes = ["GPU memory ran short, so fewer jobs ran at once than were planned."]
                pipe.close()

    def _apart[T](self, call: Callable[[], T]) -> Future[T]:
        with self._lock:
            return self._in_a_process(call, default_workers(1))

    def _end_processes(self) -> None:
        """Jobs are cut short, not waited for."""
        for process in self._gpu_processes:
            process.kill()
        with self._lock:
            super()._end_processes()
        if self._gpu_processes:
            self._waiters.shutdown()  # each fails at once, now that its process has gone
            self._gpu_processes = []
            super()._end_processes()  # a job's CPU work may have started them again
