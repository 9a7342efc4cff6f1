"""Simulated time, in whole microseconds, and the order of events within one tick."""

from enum import IntEnum

import simpy

TICKS_PER_S = 1_000_000
NEVER = 2**62


def ticks(seconds: float) -> int:
    return round(seconds * TICKS_PER_S)


class Turn(IntEnum):
    """SimPy's ordinary events come first in a tick, then these. So an upload that ends on its deadline counts."""

    TRANSFERS = 2
    CUTOFF = 3
    MOVE = 4
    DISPATCH = 5
    RECORD = 6


class At(simpy.Event):
    """Happens at a given turn of a given tick."""

    def __init__(self, env: simpy.Environment, tick: int, turn: Turn) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        env.schedule(self, turn, max(0, tick - env.now))  # type: ignore[arg-type]
