"""The process that drives one GPU. Each of its threads is a lane, which runs the calls that come down its own pipe."""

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
lazy from fedcav.training.turns import is_out_of_memory, release_memory

_SWITCH_INTERVAL_S = 0.0005  # each of torch's operations lets go of the interpreter, and may wait this long for it

lane = threading.local()
"""A thread's own state. On a lane, `lane.device` is its GPU, and the rest is dropped when memory runs out."""


class GpuMemoryError(FedcavError):
    """A job ran out of GPU memory. Its lane has let go of all that it held."""


class Remainder(NamedTuple):
    """The end of a job, which needs no GPU."""

    call: Callable[[], Any]


class _Failure(NamedTuple):
    error: Exception
    trace: str


def finish_apart[T](call: Callable[[], T]) -> T:
    """For a job's `return`. A lane hands the call to a worker process, where it holds up no other lane."""
    return cast("T", Remainder(call)) if hasattr(lane, "device") else call()


class GpuProcess:
    def __init__(self, device: str, lanes: int) -> None:
        current_process().daemon = False  # a Dask worker is one, and may have no child; ours leave with their parent
        context = get_context("loky")
        ours, theirs = zip(*(context.Pipe() for _ in range(lanes)), strict=True)
        self.pipes: tuple[Connection, ...] = ours
        """One to each lane, for `run_on`."""
        arguments = (device, theirs, os.getpid())
        self._process = context.Process(target=_serve, args=arguments, env=WORKER_ENVIRONMENT, daemon=True)
        self._process.start()
        for pipe in theirs:
            pipe.close()

    def kill(self) -> None:
        self._process.terminate()
        self._process.join()


def run_on[T](pipe: Connection, call: Callable[[], T]) -> T | Remainder:
    """Run the call on the lane at the other end, and wait for it."""
    message = cloudpickle.dumps(call)
    try:
        pipe.send_bytes(message)
        reply = pipe.recv_bytes()
    except EOFError, OSError:
        raise BrokenProcessPool("It was the one that drives a GPU.") from None
    result: T | Remainder | _Failure = cloudpickle.loads(reply)
    if isinstance(result, _Failure):
        raise result.error from RuntimeError(f"on a lane:\n{result.trace}")
    return result


def _serve(device: str, pipes: tuple[Connection, ...], parent: int) -> None:
    enter_worker(parent)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    threads = [threading.Thread(target=_be_a_lane, args=(device, pipe)) for pipe in pipes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _be_a_lane(device: str, pipe: Connection) -> None:
    lane.device = device
    with pipe, suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(_reply_to(pipe.recv_bytes()))


def _reply_to(message: bytes) -> bytes:
    try:
        return cloudpickle.dumps(cloudpickle.loads(message)())
    except Exception as error:
        if not is_out_of_memory(error):
            return cloudpickle.dumps(_Failure(error, traceback.format_exc()))
    for name in vars(lane).keys() - {"device"}:
        delattr(lane, name)
    release_memory()  # only now, since the error held the job's tensors
    advice = "Lower train.batch or train.imgsz, or use --device cpu."
    return cloudpickle.dumps(_Failure(GpuMemoryError(f"{lane.device} has too little memory for one job. {advice}"), ""))
