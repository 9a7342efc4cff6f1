"""A protocol: at fixed times, aggregate whatever has arrived, and keep every place filled."""

from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Process, Protocol


class Periodic(Protocol):
    timing = "buffered"
    usual_algorithm = "fedbuff"

    every_s: float = 15

    def run(self, engine: Engine) -> Process:
        attempts = []
        while True:
            yield engine.wait(0)
            chosen = engine.select((engine.settings.clients_per_round or 4) - len(attempts))
            attempts += [engine.dispatch(vehicle, work) for vehicle, work in chosen.items()]
            yield engine.wait(self.every_s)
            engine.aggregate([attempt for attempt in attempts if attempt.arrived])
            attempts = [attempt for attempt in attempts if not attempt.ended.triggered]
