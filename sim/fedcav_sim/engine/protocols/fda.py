"""Rounds that end when the clients' models have drifted apart: FDA and FDA-Opt (Theologitis et al., 2025)."""

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from fedcav.algorithms import Algorithm
from fedcav.codecs import Fp32
from fedcav.runtime.backend import Job
from fedcav.runtime.variance import REPORT_BYTES, measure_variance
from fedcav.seeds import derive
from fedcav_sim.engine.barrier import Barrier
from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.protocols.rounds import arrivals, begin_round

if TYPE_CHECKING:
    from fedcav.runtime.schedule import ModelRef
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


class Fda(Protocol):
    """Vehicles report their drift after every `train.epochs`, and go on until its variance is too great."""

    is_direct = False

    threshold: float | None = Field(None, ge=0, le=1e15)
    """Θ, which makes it FDA. Default: FDA-Opt, which sets Θ after each round to aim at half of `most_checks`."""
    most_checks: int = Field(10, ge=1, le=10_000)
    """In a round. It also ends when another stretch would pass the deadline."""
    estimator: Literal["sketch", "linear"] = "sketch"
    """A report is a 6 kB sketch, or two numbers that never underestimate."""
    patience: float = Field(0.25, ge=0, le=1)
    """Once half have reported, the rest have this share of the deadline. With no deadline, all are waited for."""

    def objection(self, federation: FederationSettings) -> str | None:
        if type(federation.algorithm).train is not Algorithm.train:
            return "a client rule would start again at every check. Use a rule of the server alone, such as fedadam"
        return None

    def next_threshold(self, variance: float, checks: int) -> float:
        return self.most_checks / 2 / checks * variance if self.threshold is None else self.threshold

    def run(self, engine: Engine) -> Process:
        threshold, before, downloaded = self.threshold, engine.backend.latest, dict[int, int]()
        while True:
            latest = engine.backend.latest
            threshold = yield from self._round(engine, threshold, before, downloaded)
            before = latest if engine.backend.latest is not latest else before

    def _round(
        self, engine: Engine, threshold: float | None, before: ModelRef, downloaded: dict[int, int]
    ) -> Generator[Any, Any, float | None]:
        """`downloaded` has the version that each vehicle last got. The linear estimator needs `before` as well."""
        barrier, backend, goes_on = Barrier(engine, self.patience), engine.backend, True
        base, held = backend.latest, dict[int, Any]()

        def script(attempt: Attempt) -> Process:
            lacks_direction = (
                self.estimator == "linear" and before is not base and downloaded.get(attempt.vehicle) != before.number
            )
            yield from attempt.download(attempt.down_bytes + lacks_direction * 4 * engine.card.parameters)
            downloaded[attempt.vehicle] = base.number
            while goes_on:
                yield from attempt.train()
                yield from barrier.report(attempt, REPORT_BYTES[self.estimator])
            yield from attempt.upload(attempt.up_bytes)

        def invite() -> list[Attempt]:
            return [
                engine.dispatch(*pair, script=script)
                for pair in engine.select(engine.settings.clients_per_round).items()
            ]

        attempts = yield from begin_round(engine, invite)
        checks, last_s = 0, engine.time_s
        ends_s = last_s + (engine.settings.deadline_s or math.inf)
        while goes_on and (reported := (yield from barrier.gather(attempts))):
            checks += 1
            for attempt in reported:
                order = attempt.order
                faults = order.faults if order.faults and order.faults.kind == "labels" else None
                order = replace(order, seed=derive(order.seed, checks), codec=Fp32(), faults=faults)
                held[attempt.vehicle] = backend.train(Job(order, base, attempt.frames, held.get(attempt.vehicle)))
            how = self.estimator, derive(engine.seed, "sketch", base.number, checks)
            found = backend.ask(
                measure_variance, partial(tuple, how), base, before, *(held[one.vehicle] for one in reported)
            )()
            spare_s = (
                ends_s - engine.time_s - (engine.time_s - last_s) - 2 * max(one.record.download_s for one in reported)
            )
            goes_on = (
                threshold is not None and found["estimate"] <= threshold and checks < self.most_checks and spare_s > 0
            )
            if not goes_on:
                threshold = self.next_threshold(found["variance"], checks)
            last_s = engine.time_s
            barrier.lift()
        if jobs := engine.accept((yield from arrivals(engine, attempts))):
            engine.merge([replace(job, frames=None, start=held[one.vehicle]) for one, job in jobs.items()])
        return threshold
