"""Rounds that end when the clients' models have drifted apart: FDA and FDA-Opt (Theologitis et al., 2025)."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field

from fedcav.algorithms import Algorithm
from fedcav.attacks.not_finite import NotFinite
from fedcav.codecs import Fp32
from fedcav.runtime.backend import Job, ModelRef
from fedcav.runtime.variance import REPORT_BYTES, measure_variance
from fedcav.seeds import derive
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.barrier import Barrier
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.protocols.rounds import Rounds
from fedcav_sim.engine.round_settings import RoundSettings


class Fda(Protocol):
    """Vehicles report their drift after every `train.epochs`, and go on until its variance is too great."""

    is_direct = False

    threshold: float | None = Field(None, ge=0, le=1e15)
    """A round ends once the variance of the drifts passes this number, Θ. By default the mode is FDA-Opt, which sets Θ
    after each round to aim at half of `most_checks`."""
    most_checks: int = Field(3, ge=1, le=10_000)
    """A round has at most this many checks of the variance. It also ends when another stretch of training would pass
    the deadline."""
    estimator: Literal["sketch", "linear"] = "sketch"
    """This chooses what a vehicle reports at a check. `sketch` sends 6 kB, and `linear` sends two numbers that never
    underestimate the variance."""
    patience: float = Field(0.25, ge=0, le=1)
    """Once half of the vehicles have reported, the rest have this share of the deadline to do so. With no deadline, all
    are waited for."""

    def objection(self, federation: RoundSettings) -> str | None:
        if type(federation.algorithm).train is not Algorithm.train:
            return "a client rule would start again at every check. Use a rule of the server alone, such as fedadam"
        return None

    def next_threshold(self, variance: float, checks: int) -> float:
        return self.most_checks / 2 / checks * variance if self.threshold is None else self.threshold

    def run(self, engine: Engine) -> Process:
        rounds = Rounds(engine)
        checks = _Checks(self, engine)
        while True:
            count = engine.settings.clients_per_round
            arrived = yield from rounds.run(count, script=checks.script, supervise=checks.supervise)
            if jobs := engine.accept(arrived):
                checks.previous = engine.backend.latest
                engine.aggregate([checks.upload(one, job) for one, job in jobs.items()])


class _Checks:
    """The checks of drift within each round, and what they keep from one round to the next."""

    def __init__(self, protocol: Fda, engine: Engine) -> None:
        self._protocol = protocol
        self._engine = engine
        self._threshold = protocol.threshold
        self._downloaded: dict[int, int] = {}  # the version that each vehicle last got
        self.previous = engine.backend.latest
        """The version before the latest. The step between the two is the linear estimator's direction."""

    def script(self, attempt: Attempt) -> Process:
        """The vehicle's part."""
        backend = self._engine.backend
        needs_direction = self._protocol.estimator == "linear" and self.previous is not backend.latest
        lacks_direction = needs_direction and self._downloaded.get(attempt.vehicle) != self.previous.version
        yield from attempt.download(attempt.down_bytes + lacks_direction * 4 * backend.card.parameters)
        self._downloaded[attempt.vehicle] = backend.latest.version
        while self._goes_on:
            yield from attempt.train()
            yield from self._barrier.report(attempt, REPORT_BYTES[self._protocol.estimator])
        yield from attempt.upload(attempt.up_bytes)

    def supervise(self, attempts: list[Attempt]) -> Process:
        """The server's part."""
        engine = self._engine
        self._barrier = Barrier(engine, self._protocol.patience)
        self._goes_on = True
        self.models: dict[Attempt, ModelRef] = {}
        self._diverged: set[Attempt] = set()
        checks = 0
        last_s = engine.time_s
        ends_s = last_s + (engine.settings.deadline_s or math.inf)
        while self._goes_on and (reported := (yield from self._barrier.gather(attempts))):
            checks += 1
            drift = self._measure(reported, checks)
            stretch_s = engine.time_s - last_s
            spare_s = ends_s - engine.time_s - stretch_s - 2 * max(one.record.download_s for one in reported)
            is_close = self._threshold is not None and drift["estimate"] <= self._threshold
            self._goes_on = is_close and checks < self._protocol.most_checks and spare_s > 0
            if not self._goes_on:
                self._threshold = self._protocol.next_threshold(drift["variance"], checks)
            last_s = engine.time_s
            self._barrier.lift()

    def upload(self, attempt: Attempt, job: Job) -> Job:
        """The job that sends the vehicle's model. If any stretch of its training was not finite, nor is that."""
        spec = replace(job.spec, attack=NotFinite()) if attempt in self._diverged else job.spec
        return replace(job, spec=spec, examples=None, start=self.models[attempt])

    def _measure(self, reported: list[Attempt], check: int) -> dict[str, float]:
        """Train each vehicle's model one stretch further, and give the variance of their drift."""
        backend = self._engine.backend
        for attempt in reported:
            job = attempt.job()
            spec = replace(job.spec, seed=derive(job.spec.seed, check), codec=Fp32(), is_uploaded=False)
            stretch = Job(spec, job.base, job.examples, self.models.get(attempt), partial(self._diverged.add, attempt))
            stretch.has_weight = job.has_weight
            self.models[attempt] = backend.train(stretch)
        how = self._protocol.estimator, derive(self._engine.seed, "sketch", backend.latest.version, check)
        models = [self.models[attempt] for attempt in reported]
        return backend.ask(measure_variance, lambda: how, backend.latest, self.previous, *models)()
