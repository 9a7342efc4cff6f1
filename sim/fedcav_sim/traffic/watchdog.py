"""Processes and temporary folders that end with this process, even when it is killed outright.

A killed process cannot clean up, so a second one stands by. It runs this file, with the standard library alone, and
reads a pipe from the first. The system closes that pipe however the first one ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_REMOVAL_TRIES = 50
_REMOVAL_PAUSE_S = 0.1


@contextmanager
def watchdog() -> Iterator[Callable[[int | str], None]]:
    """Yield a function that takes a process's id or a folder's path, to end or remove if we die within the block."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # a signal to our whole process group must spare it
    ) as process:

        def watch(target: int | str | None) -> None:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(f"{json.dumps(target)}\n".encode())

        if hasattr(os, "fork"):
            process.wait()  # until it has forked, and is no longer our child
        try:
            yield watch
        finally:
            watch(None)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that does not outlast this process."""
    with watchdog() as watch, TemporaryDirectory(prefix="fedcav-") as folder:
        watch(folder)
        yield Path(folder)


def _clean_up(target: int | str) -> None:
    if isinstance(target, int):
        os.kill(target, getattr(signal, "SIGKILL", signal.SIGTERM))
        return
    for _ in range(_REMOVAL_TRIES):  # a program that is being ended may still hold a file, or add one
        shutil.rmtree(target, ignore_errors=True)
        if not Path(target).exists():
            return
        time.sleep(_REMOVAL_PAUSE_S)


def _stand_by() -> None:
    """Wait for the pipe to close, then clean up what was named last."""
    if hasattr(os, "fork") and os.fork():  # detach: a pool kills a worker with all of its descendants
        return
    named = [json.loads(line) for line in sys.stdin]
    if named and named[-1] is not None:
        _clean_up(named[-1])


if __name__ == "__main__":
    _stand_by()
