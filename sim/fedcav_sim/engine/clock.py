"""Simulated time, in whole microseconds, and the order of events within one tick."""

from collections.abc import Callable, Generator
from enum import IntEnum
from typing import Any

import simpy

TICKS_PER_S = 1_000_000
NEVER = 2**62

type Process = Generator[Any, Any]
"""A SimPy process: a generator that yields each event that it waits for."""


def ticks(seconds: float) -> int:
    """The number of ticks that is nearest to this time."""
    return round(seconds * TICKS_PER_S)


class Turn(IntEnum):
    """The order of events within one tick, after SimPy's own. So an upload that ends on its deadline counts."""

    TRANSFERS = 2
    CUTOFF = 3
    MOVE = 4
    DISPATCH = 5
    RECORD = 6
    PAUSE = 7


class At(simpy.Event):
    """An event that happens in a given turn of a given tick."""

    def __init__(self, env: simpy.Environment, tick: int, turn: Turn) -> None:
        super().__init__(env)
        self._ok = True
        self._value = None
        env.schedule(self, turn, max(0, tick - env.now))  # type: ignore[arg-type]


class Clock(simpy.Environment):
    """A SimPy environment that counts ticks, and that ends a run in good order."""

    now: int

    def __init__(self) -> None:
        super().__init__()
        self.is_over = False
        """Whether the run has been told to stop. Nothing new begins from then on."""
        self.at_cutoff: Callable[[], None] = lambda: None
        """Ends whatever is under way."""
        self.stopped = self.event()

    @property
    def time_s(self) -> float:
        return self.now / TICKS_PER_S

    def after(self, seconds: float, turn: Turn = Turn.DISPATCH) -> At:
        """An event this long from now."""
        return At(self, self.now + ticks(seconds), turn)

    def stop(self, tick: int = 0) -> None:
        """End the run now, or at a later tick. The protocol has the rest of that tick to aggregate what has arrived."""
        if not self.is_over:
            self.is_over = True
            At(self, tick, Turn.CUTOFF).callbacks.append(self._cut_off)

    def _cut_off(self, _: simpy.Event) -> None:
        self.at_cutoff()
        self.after(0, Turn.CUTOFF).callbacks.append(lambda _: self.stopped.succeed())  # type: ignore[arg-type]
