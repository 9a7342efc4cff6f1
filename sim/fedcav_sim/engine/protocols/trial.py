"""The trial with which a round begins under power of choice."""

from functools import partial

import numpy as np

from fedcav.runtime.backend import Job
from fedcav.runtime.client import measure_loss
from fedcav.runtime.specs import JobSpec
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.barrier import Barrier
from fedcav_sim.engine.records import Outcome

_REPORT_BYTES = 4


class Trial:
    """One round's trial: each vehicle reports the model's loss on its data, and only those with the highest train."""

    def __init__(self, engine: Engine, places: int, patience: float) -> None:
        self._backend = engine.backend
        self._places = places
        self._barrier = Barrier(engine, patience)
        self._is_needed = False

    def script(self, attempt: Attempt) -> Process:
        """The vehicle's part."""
        yield from attempt.download(attempt.down_bytes)
        if self._is_needed:
            yield from attempt.measure_loss()
            yield from self._barrier.report(attempt, _REPORT_BYTES)
        yield from attempt.train()
        yield from attempt.upload(attempt.up_bytes)

    def judge(self, attempts: list[Attempt]) -> Process:
        """The server's part. There is no trial when there is a place for everyone."""
        self._is_needed = len(attempts) > self._places
        if self._is_needed:
            reported = yield from self._barrier.gather(attempts)
            jobs = [attempt.job() for attempt in reported]
            answers = [self._backend.ask(measure_loss, partial(_spec_and_examples, job), job.base) for job in jobs]
            for index in np.argsort([-answer()["loss"] for answer in answers], kind="stable")[self._places :]:
                reported[index].abort(Outcome.NOT_CHOSEN)
            self._barrier.lift()


def _spec_and_examples(job: Job) -> tuple[JobSpec, object]:
    return job.spec, job.examples and job.examples()
