"""Synchronous rounds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedcav_sim.engine.protocols.base import Process, Protocol

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class Sync(Protocol):
    """A round ends when each of its attempts has arrived or been lost, and what arrived makes the next version."""

    def run(self, engine: Engine) -> Process:
        while True:
            yield engine.wait(0)
            if not (vehicles := engine.select(engine.settings.clients_per_round)):
                engine.note_idle()
                yield engine.next_step()
                continue
            period = engine.wait(engine.settings.period_s)
            attempts = [engine.dispatch(vehicle) for vehicle in vehicles]
            yield engine.env.all_of([attempt.ended for attempt in attempts])
            self.close(engine, [attempt for attempt in attempts if attempt.arrived])
            yield period

    def close(self, engine: Engine, arrived: list[Attempt]) -> None:
        engine.aggregate(arrived)
