"""The `time` module that an app's own files get, so that the host's speed never enters a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

from fedcav_sim.engine.clock import TICKS_PER_S, ticks


@dataclass
class Caller:
    """The ServerApp, or one call of the ClientApp."""

    slept: int = 0
    """Ticks that a client has slept, and that the timeline has yet to pass."""
    last_read: int = -1


class AppClock:
    """The simulated clock as an app sees it. `module` stands in for Python's `time`.

    Args:
        now: Returns the simulated time in ticks.
        wait: Lets simulated seconds pass, when the ServerApp sleeps.
    """

    def __init__(self, now: Callable[[], int], wait: Callable[[float], None]) -> None:
        self._now = now
        self._wait = wait
        self._server = self._caller = Caller()
        self.module = ModuleType("time")
        vars(self.module).update(vars(time), sleep=self.sleep)
        for name in ("time", "monotonic", "perf_counter"):
            setattr(self.module, name, lambda: self._read() / TICKS_PER_S)
            setattr(self.module, f"{name}_ns", lambda: self._read() * 10**9 // TICKS_PER_S)

    def sleep(self, seconds: float) -> None:
        """Let simulated time pass for the ServerApp, or add it to the present client's work."""
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        if self._caller is self._server:
            self._wait(seconds)
        else:
            self._caller.slept += ticks(seconds)

    @contextmanager
    def on_a_client(self) -> Iterator[Caller]:
        """Within this block, sleeps and readings belong to one call of the ClientApp."""
        self._caller = Caller()
        try:
            yield self._caller
        finally:
            self._caller = self._server

    def _read(self) -> int:
        """Return the time in ticks. No two readings are equal, since apps divide by their difference."""
        caller = self._caller
        caller.last_read = max(self._now() + caller.slept, caller.last_read + 1)
        return caller.last_read
