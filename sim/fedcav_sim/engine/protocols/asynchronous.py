"""Asynchronous aggregation."""

from functools import partial

import numpy as np
import simpy
from pydantic import Field

from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.round_settings import RoundSettings


class Async(Protocol):
    """Every update makes a new version as it arrives, and its place goes to the next vehicle."""

    timing = "async"
    usual_algorithm = "fedasync"

    @property
    def updates_per_version(self) -> int:
        return 1

    def run(self, engine: Engine) -> Process:
        places = _Places(engine, self.updates_per_version)
        if not engine.settings.algorithm.needs_full_buffer:
            engine.on_end(places.flush)
        while True:
            yield places.fill_soon()
            yield engine.air.next_step()


class Buffered(Async):
    """As async, but updates wait in a buffer, and a full one makes a version."""

    timing = "buffered"
    usual_algorithm = "fedbuff"

    size: int = Field(10, ge=1, le=100_000)
    """The server makes a version once this many updates are in the buffer."""

    @property
    def updates_per_version(self) -> int:
        return self.size

    def objection(self, federation: RoundSettings) -> str | None:
        least = federation.algorithm.least_updates
        return f"a version needs {least} updates, but size is {self.size}" if least > self.size else None


class _Places:
    """The `clients_per_round` places for attempts, each filled again as it falls free, and the updates' buffer."""

    def __init__(self, engine: Engine, buffer_size: int) -> None:
        self._engine = engine
        self._buffer_size = buffer_size
        self._buffer: list[Attempt] = []
        self._holds = np.zeros(engine.backend.clients, bool)  # whether each is at work, or resting out its period
        self._holders = 0
        self._filling: simpy.Event | None = None

    def fill_soon(self) -> simpy.Event:
        """Fill the free places once, at the end of this tick, however many fall free in it."""
        if self._filling is None:
            self._filling = self._engine.ready()
            self._filling.callbacks.append(self._fill)
        return self._filling

    def flush(self) -> None:
        """Make a version of the updates in the buffer, if there are any."""
        self._engine.aggregate(self._buffer)
        self._buffer = []

    def _fill(self, _: simpy.Event) -> None:
        self._filling = None
        places = self._engine.settings.clients_per_round
        resting = self._holds.nonzero()[0] if self._engine.settings.period_s else ()
        for attempt in self._engine.invite(places and places - self._holders, resting):
            self._holds[attempt.vehicle] = True
            self._holders += 1
            attempt.ended.callbacks.append(partial(self._on_ended, attempt))

    def _on_ended(self, attempt: Attempt, event: simpy.Event) -> None:
        engine = self._engine
        if attempt.arrived and engine.settings.is_too_stale(
            engine.backend.latest.version - attempt.record.base_version
        ):
            engine.accept([attempt])  # which records it as lost
        elif attempt.arrived:
            self._buffer.append(attempt)
        if len(self._buffer) == self._buffer_size:
            self.flush()
        if (rest_s := attempt.record.start_s + engine.settings.period_s - engine.time_s) > 0:
            engine.wait(rest_s).callbacks.append(partial(self._free, attempt.vehicle))
        else:
            self._free(attempt.vehicle, event)

    def _free(self, vehicle: int, _: simpy.Event) -> None:
        self._holds[vehicle] = False
        self._holders -= 1
        self.fill_soon()
