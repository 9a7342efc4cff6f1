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
        taken: set[int] = set()
        freed = engine.env.event()

        def serve(vehicle: int) -> Process:
            period = engine.wait(engine.settings.period_s)
            attempt = engine.dispatch(vehicle)
            yield attempt.ended
            if attempt.arrived:
                engine.aggregate([attempt])
            yield period
            taken.remove(vehicle)
            if not freed.triggered:
                freed.succeed()

        while True:
            yield engine.wait(0)
            for vehicle in engine.select(None if places is None else places - len(taken), exclude=taken):
                taken.add(vehicle)
                engine.env.process(serve(vehicle))
            freed = engine.env.event()
            yield freed | engine.next_step(expecting=bool(taken))
