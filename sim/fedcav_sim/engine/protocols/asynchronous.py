"""Asynchronous aggregation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedcav_sim.engine.protocols.base import Process, Protocol

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine


class Async(Protocol):
    """Every update makes a new version as it arrives, and its place goes to the next vehicle."""

    timing = "async"
    usual_algorithm = "fedasync"

    def run(self, engine: Engine) -> Process:
        places = engine.settings.clients_per_round
        resting: set[int] = set()
        taken = 0
        freed = engine.env.event()

        def serve(vehicle: int) -> Process:
            nonlocal taken
            period_ends_s = engine.time_s + engine.settings.period_s
            attempt = engine.dispatch(vehicle)
            yield attempt.ended
            if attempt.arrived:
                engine.aggregate([attempt])
            if period_ends_s > engine.time_s:
                resting.add(vehicle)
                yield engine.wait(period_ends_s - engine.time_s)
                resting.remove(vehicle)
            taken -= 1
            if not freed.triggered:
                freed.succeed()

        while True:
            yield engine.wait(0)
            for vehicle in engine.select(None if places is None else places - taken, exclude=resting):
                taken += 1
                engine.env.process(serve(vehicle))
            freed = engine.env.event()
            yield freed | engine.next_step(expecting=taken > 0)
