"""Asynchronous aggregation."""

from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field

from fedcav_sim.engine.protocols.base import Process, Protocol

if TYPE_CHECKING:
    import simpy

    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class Async(Protocol):
    """Every update makes a new version as it arrives, and its place goes to the next vehicle."""

    timing = "async"
    usual_algorithm = "fedasync"

    @property
    def updates_per_version(self) -> int:
        return 1

    def run(self, engine: Engine) -> Process:
        places = _Places(engine, self.updates_per_version)
        engine.at_the_end.append(places.flush)
        while True:
            yield places.fill_soon()
            yield engine.next_step()


class Buffered(Async):
    """As async, but updates wait in a buffer, and a full one makes a version."""

    timing = "buffered"
    usual_algorithm = "fedbuff"

    size: int = Field(10, ge=1, le=100_000)
    """Updates that fill the buffer."""

    @property
    def updates_per_version(self) -> int:
        return self.size


class _Places:
    def __init__(self, engine: Engine, buffer_size: int) -> None:
        self._engine, self._buffer_size = engine, buffer_size
        self._buffer: list[Attempt] = []
        self.taken = 0
        self._resting: set[int] = set()
        self._filling: simpy.Event | None = None

    def fill_soon(self) -> simpy.Event:
        """Once, at the end of this tick, however many places fall free in it."""
        if self._filling is None:
            self._filling = self._engine.when_ready()
            self._filling.callbacks.append(self._fill)
        return self._filling

    def flush(self) -> None:
        """Make a version of the updates in the buffer, if there are any."""
        self._engine.aggregate(self._buffer)
        self._buffer = []

    def _fill(self, _: simpy.Event) -> None:
        engine, self._filling = self._engine, None
        most = engine.settings.clients_per_round
        for vehicle, work in engine.select(None if most is None else most - self.taken, self._resting).items():
            self.taken += 1
            attempt = engine.dispatch(vehicle, work)
            attempt.ended.callbacks.append(partial(self._on_ended, attempt))
        if not self.taken:
            engine.note_idle()

    def _on_ended(self, attempt: Attempt, event: simpy.Event) -> None:
        engine = self._engine
        if attempt.arrived and engine.is_too_stale(attempt):
            engine.accept([attempt])  # which records it as lost
        elif attempt.arrived:
            self._buffer.append(attempt)
        if len(self._buffer) == self._buffer_size:
            self.flush()
        if (rest_s := attempt.record.start_s + engine.settings.period_s - engine.time_s) > 0:
            self._resting.add(attempt.vehicle)
            engine.wait(rest_s).callbacks.append(partial(self._free, attempt.vehicle))
        else:
            self._free(attempt.vehicle, event)

    def _free(self, vehicle: int, _: simpy.Event) -> None:
        self._resting.discard(vehicle)
        self.taken -= 1
        self.fill_soon()
