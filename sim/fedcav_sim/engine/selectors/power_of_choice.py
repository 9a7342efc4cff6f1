"""Power of choice (Cho, Wang and Joshi, 2022)."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fedcav_sim.engine.barrier import Barrier
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Outcome
from fedcav_sim.engine.selectors.base import Candidates, Selector
lazy from fedcav.runtime.jobs import measure_loss

if TYPE_CHECKING:
    from fedcav.data.frames import Frames
    from fedcav.training.specs import JobSpec
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class PowerOfChoice(Selector):
    """Tries out more vehicles than it needs, and keeps those on which the model does worst.

    Each that is tried pays for a download, a forward pass over its job's images and a report.
    """

    factor: float = Field(2, ge=1, le=1000)
    """It tries this many for each place, drawn in proportion to their images."""
    patience: float = Field(0.25, ge=0, le=1)
    """Once half have reported, the rest have this share of the deadline. With no deadline, all are waited for."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(np.log(candidates.luck) / candidates.images, count)

    def invite(self, engine: Engine, count: int | None) -> list[Attempt]:
        tried = engine.select(count and round(self.factor * count))
        if count is None or len(tried) <= count:
            return [engine.dispatch(vehicle) for vehicle in tried]
        barrier = Barrier(engine, self.patience)

        def script(attempt: Attempt) -> Process:
            yield from attempt.download(attempt.down_bytes)
            yield from attempt.compute(engine.computers.forward_cost(attempt.vehicle, attempt.plan(), engine.time_s))
            yield from barrier.report(attempt, 4)
            yield from attempt.train()
            yield from attempt.upload(attempt.up_bytes)

        def judge() -> Process:
            reported = yield from barrier.gather(attempts)
            answers = [engine.backend.ask(measure_loss, partial(_job, one.order, one.frames), base) for one in reported]
            for index in np.argsort([-answer()["loss"] for answer in answers], kind="stable")[count:].tolist():
                reported[index].abort(Outcome.NOT_CHOSEN)
            barrier.lift()

        base, attempts = engine.backend.latest, [engine.dispatch(vehicle, script=script) for vehicle in tried]
        engine.env.process(judge())
        return attempts


def _job(order: JobSpec, frames: Callable[[], Frames]) -> tuple[JobSpec, Frames]:
    return order, frames()
