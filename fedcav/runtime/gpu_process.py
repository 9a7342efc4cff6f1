"""The process that drives one GPU. Each of its threads runs the calls that come down its own pipe."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing import current_process
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

import cloudpickle
from loky.backend import get_context

from fedcav.errors import FedcavError
from fedcav.runtime.pool import WORKER_ENVIRONMENT, enter_worker
lazy from fedcav.training.torch_lock import is_out_of_memory, release_memory

_SWITCH_INTERVAL_S = 0.0005  # each of torch's operations releases the GIL, and may wait this long for it

thread_state = threading.local()
"""What a thread keeps between jobs. A GPU thread's `device` names its GPU; the rest is dropped if memory runs out."""


class GpuMemoryError(FedcavError):
    """A job ran out of GPU memory. Its thread has freed all that it held."""


class CpuWork(NamedTuple):
    """The last part of a job, which needs no GPU."""

    call: Callable[[], Any]


class _Failure(NamedTuple):
    error: Exception
    trace: str = ""


def finish_apart[T](call: Callable[[], T]) -> T:
    """End a job with `return finish_apart(call)`. On a GPU the call goes to a worker process, and delays no thread."""
    return cast("T", CpuWork(call)) if hasattr(thread_state, "device") else call()


class GpuProcess:
    """A child process with this many threads on one GPU."""

    def __init__(self, device: str, threads: int) -> None:
        current_process().daemon = False  # a Dask worker is one, and may have no child; ours leave with their parent
        context = get_context("loky")
        ours, theirs = zip(*(context.Pipe() for _ in range(threads)), strict=True)
        self.pipes: tuple[Connection, ...] = ours
        """One to each thread, for `run_on`."""
        arguments = (device, theirs, os.getpid())
        self._process = context.Process(target=_serve, args=arguments, env=WORKER_ENVIRONMENT, daemon=True)
        self._process.start()
        for pipe in theirs:
            pipe.close()

    def kill(self) -> None:
        self._process.terminate()
        self._process.join()


def run_on[T](pipe: Connection, call: Callable[[], T]) -> T | CpuWork:
    """Run the call on the thread at the other end, and wait for it."""
    message = cloudpickle.dumps(call)
    try:
        pipe.send_bytes(message)
        reply = pipe.recv_bytes()
    except EOFError, OSError:
        raise BrokenProcessPool("It was the one that drives a GPU.") from None
    result: T | CpuWork | _Failure = cloudpickle.loads(reply)
    if isinstance(result, _Failure):
        raise result.error from RuntimeError(f"on a GPU thread:\n{result.trace}")
    return result


def _serve(device: str, pipes: tuple[Connection, ...], parent: int) -> None:
    enter_worker(parent)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    threads = [threading.Thread(target=_answer_calls, args=(device, pipe)) for pipe in pipes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _answer_calls(device: str, pipe: Connection) -> None:
    thread_state.device = device
    with pipe, suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(_reply_to(pipe.recv_bytes()))


def _reply_to(message: bytes) -> bytes:
    try:
        return cloudpickle.dumps(cloudpickle.loads(message)())
    except Exception as error:
        if not is_out_of_memory(error):
            return cloudpickle.dumps(_Failure(error, traceback.format_exc()))
    for name in vars(thread_state).keys() - {"device"}:
        delattr(thread_state, name)
    release_memory()  # only now, since the error held the job's tensors
    advice = "Lower train.batch or train.imgsz, or use --device cpu."
    refusal = GpuMemoryError(f"{thread_state.device} has too little memory for one job. {advice}")
    return cloudpickle.dumps(_Failure(refusal))
