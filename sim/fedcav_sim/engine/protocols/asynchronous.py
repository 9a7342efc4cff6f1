"""Asynchronous aggregation."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from fedcav_sim.engine.protocols.base import Process, Protocol

if TYPE_CHECKING:
    import simpy

    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class Async(Protocol):
    """Every update makes a new version as it arrives, and its place goes to the next vehicle."""

    timing = "async"
    usual_algorithm = "fedasync"

    def run(self, engine: Engine) -> Process:
        places = _Places(engine)
        while True:
            yield places.fill_soon()
            yield engine.next_step()


class _Places:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.taken = 0
        self._resting: set[int] = set()
        self._filling: simpy.Event | None = None

    def fill_soon(self) -> simpy.Event:
        """Once, at the end of this tick, however many places fall free in it."""
        if self._filling is None:
            self._filling = self._engine.wait(0)
            self._filling.callbacks.append(self._fill)
        return self._filling

    def _fill(self, _: simpy.Event) -> None:
        engine, self._filling = self._engine, None
        most = engine.settings.clients_per_round
        for vehicle in engine.select(None if most is None else most - self.taken, exclude=self._resting):
            self.taken += 1
            attempt = engine.dispatch(vehicle)
            attempt.ended.callbacks.append(partial(self._on_ended, attempt))
        if not self.taken:
            engine.note_idle()

    def _on_ended(self, attempt: Attempt, event: simpy.Event) -> None:
        engine = self._engine
        if attempt.arrived:
            engine.aggregate([attempt])
        if (rest_s := attempt.record.start_s + engine.settings.period_s - engine.time_s) > 0:
            self._resting.add(attempt.vehicle)
            engine.wait(rest_s).callbacks.append(partial(self._free, attempt.vehicle))
        else:
            self._free(attempt.vehicle, event)

    def _free(self, vehicle: int, _: simpy.Event) -> None:
        self._resting.discard(vehicle)
        self.taken -= 1
        self.fill_soon()
