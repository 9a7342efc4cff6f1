"""The timeline. A protocol drives it with `select`, `dispatch`, `aggregate`, `wait` and `air.send`."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import simpy

from fedcav.codecs import Fp32
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError
from fedcav.seeds import uniform
from fedcav.settings import TrainSettings
from fedcav.training.learner import Contribution, Lineage
from fedcav_sim.engine.air import Air
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.devices import JobCost, job_cost
from fedcav_sim.engine.holdings import Holdings
from fedcav_sim.engine.ledger import Ledger
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, Outcome
from fedcav_sim.engine.selection import Candidates
from fedcav_sim.engine.settings import FederationSettings, FleetSettings
from fedcav_sim.engine.world import World
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.radio.network import Network

_EVALUATIONS = 10
_HOPELESS_AFTER_LOSSES = 10_000


@dataclass(eq=False)
class Engine:
    seed: int
    settings: FederationSettings
    fleet: FleetSettings
    train: TrainSettings
    card: ModelCard
    world: World
    holdings: Holdings
    network: Network | None
    """None is the ideal network."""
    lineage: Lineage
    duration_s: float | None
    """None only when `settings.rounds` ends the run."""
    evaluate_every_s: float | None = None
    watchers: list[Callable[["Engine"], None]] = field(default_factory=list)
    """Called after each step of the traffic, or with no traffic after each version. Only a live run's may steer it."""

    def __post_init__(self) -> None:
        self.env = simpy.Environment()
        self.ledger = Ledger()
        self.air = Air(self.env, self.world, self.network)
        self.at_work: dict[int, Attempt] = {}
        vehicles, sends = self.world.vehicles, self.settings.mode.uses_radio
        self.down_bytes, self.up_bytes = (
            sends * codec.size_bytes(self.card) for codec in (Fp32(), self.settings.codec)
        )
        names = sorted(self.fleet.devices)
        bounds = np.cumsum([self.fleet.devices[name] for name in names])
        draws = [uniform(self.seed, "device", vehicle) * bounds[-1] for vehicle in range(vehicles)]
        self.device_names = [names[index] for index in bounds.searchsorted(draws, "right")]
        self._devices = {name: self.fleet.device(name) for name in names}
        self.energy_left_j = np.full(vehicles, self.fleet.energy_budget_j or np.inf)
        self.last_heard_s = np.full(vehicles, -np.inf)
        self.activity = np.full(vehicles, Activity.WAITING, np.uint8)
        """What each vehicle is doing, or would be if it had a link."""
        self._free = np.ones(vehicles, bool)
        self._callable = self._who_can_be_called()
        self._attempts_made = [0] * vehicles
        self._losses_in_a_row = 0
        self._stepped, self._stopped = self.env.event(), self.env.event()
        self._is_over = False

    @property
    def now(self) -> int:
        return int(self.env.now)

    @property
    def time_s(self) -> float:
        return self.env.now / TICKS_PER_S

    @property
    def progress(self) -> tuple[float, float]:
        """The stretch of the run, from 0 to 1, that a job dispatched now stands for."""
        if rounds := self.settings.rounds:
            return self.lineage.latest.number / rounds, (self.lineage.latest.number + 1) / rounds
        assert self.duration_s is not None
        return (self.time_s / self.duration_s,) * 2

    @property
    def states(self) -> np.ndarray:
        """Each vehicle's `Activity`, with a missing link shown instead of whatever needs one."""
        linked = self.network.site != NO_SITE if self.network else self.activity != Activity.WAITING
        idle = np.where(
            self.world.driving, Activity.OUT_OF_COVERAGE if self.network else Activity.WAITING, Activity.PARKED
        )
        return np.where(linked | (self.activity == Activity.TRAINING), self.activity, idle)

    def run(self) -> Ledger:
        self.env.process(self.air.drive(self._after_step))
        self.env.process(self.settings.mode.run(self))
        self.env.process(self._evaluate_on_the_grid())
        if self.duration_s is not None:
            At(self.env, ticks(self.duration_s), Turn.CUTOFF).callbacks.append(lambda _: self._stop())
        with closing(self.world):
            self.env.run(self._stopped)
        self.ledger.checkpoints = [one for one in self.ledger.checkpoints if one.sim_time_s < self.time_s]
        self._evaluate()
        self.lineage.finish()
        return self.ledger

    def wait(self, seconds: float) -> simpy.Event:
        """It ends after all else in that tick has arrived, timed out or moved, so `wait(0)` lets the dust settle."""
        return At(self.env, self.now + ticks(seconds), Turn.DISPATCH)

    def next_step(self) -> simpy.Event:
        """The traffic's next step."""
        return self._stepped

    def note_idle(self) -> None:
        """Nobody is at work and nobody can be asked. With no traffic that can never change, so the run ends."""
        if self.world.trace is None:
            self._stop()

    def job_cost(self, vehicle: int, images: int) -> JobCost:
        device = self._devices[self.device_names[vehicle]]
        return job_cost(device, self.fleet.compute_share, self.card, self.train, images)

    def select(self, count: int | None, exclude: Collection[int] = ()) -> list[int]:
        """Up to `count` vehicles, by the scenario's selector, that are free, have images and can be called."""
        if self._is_over or count == 0:
            return []
        able = (self._free & self._callable).nonzero()[0].tolist()
        if not (vehicles := [vehicle for vehicle in able if vehicle not in exclude] if exclude else able):
            return []
        count = min(count or len(vehicles), len(vehicles))
        chosen = [
            int(vehicle) for vehicle in self.settings.selection.select(Candidates(np.array(vehicles), self), count)
        ]
        if len(chosen) > count or len(set(chosen) & set(vehicles)) < len(chosen):
            raise InputError(
                f"federation.selection: '{self.settings.selection.name}' should return at most {count} different "
                f"vehicles out of candidates.vehicles, but returned {chosen[:20]}"
            )
        return sorted(chosen)

    def dispatch(self, vehicle: int) -> Attempt:
        """Have a free vehicle download the latest version, train it and upload it, before the deadline."""
        attempt = self.at_work[vehicle] = Attempt(self, vehicle, self._attempts_made[vehicle])
        self._attempts_made[vehicle] += 1
        self._free[vehicle] = False
        self.ledger.attempts.append(attempt.record)
        return attempt

    def note_ended(self, attempt: Attempt) -> None:
        vehicle, record = attempt.vehicle, attempt.record
        del self.at_work[vehicle]
        self.activity[vehicle] = Activity.WAITING
        self.ledger.book(record)
        self.energy_left_j[vehicle] -= record.radio_j + record.compute_j
        self._free[vehicle] = self.energy_left_j[vehicle] > 0 and record.outcome != Outcome.BATTERY
        self._losses_in_a_row = 0 if attempt.arrived else self._losses_in_a_row + 1
        if self.duration_s is None and self._losses_in_a_row > _HOPELESS_AFTER_LOSSES:
            raise InputError(
                f"federation.rounds will never be reached: {_HOPELESS_AFTER_LOSSES:,} attempts in a row were lost, "
                f"the last to '{record.outcome}'"
            )

    def aggregate(self, arrived: list[Attempt], pooled: bool = False) -> None:
        """Make the next version from attempts that arrived. `pooled` trains one model on all their images."""
        latest, fresh = self.lineage.latest.number, []
        if latest != self.settings.rounds:
            for attempt in sorted(arrived, key=lambda attempt: (attempt.record.end_s, attempt.vehicle)):
                record = attempt.record
                record.staleness = latest - record.base_version
                if self.settings.max_staleness is not None and record.staleness > self.settings.max_staleness:
                    record.outcome = Outcome.TOO_STALE
                else:
                    record.outcome, self.last_heard_s[attempt.vehicle] = Outcome.AGGREGATED, self.time_s
                    fresh.append(attempt)
        if fresh:
            groups = [sorted(fresh, key=lambda attempt: attempt.vehicle)] if pooled else [[one] for one in fresh]
            self.lineage.aggregate([self._contribution(group) for group in groups])
            self.ledger.updates += len(fresh)
            self._after_new_version()
        for attempt in arrived:
            attempt.release()

    def _contribution(self, attempts: list[Attempt]) -> Contribution:
        first, images = attempts[0], np.concatenate([attempt.images for attempt in attempts])
        records = [attempt.record for attempt in attempts]

        def on_rejected() -> None:
            for record in records:
                record.outcome = Outcome.REJECTED

        assert first.base is not None
        frames = partial(self.holdings.frames, images, self.train.imgsz)
        return Contribution(first.vehicle, first.base, frames, len(images), first.progress, first.seed, on_rejected)

    def _after_new_version(self) -> None:
        number, rounds = self.lineage.latest.number, self.settings.rounds
        if number == rounds:
            self._stop()
        elif rounds and self.evaluate_every_s is None and number * _EVALUATIONS % rounds < _EVALUATIONS:
            self._evaluate()
        if self.world.trace is None:
            self._tell_watchers()

    def _after_step(self) -> None:
        self.holdings.collect(self.world)
        self._callable = self._who_can_be_called()
        for attempt in list(self.at_work.values()) if self.fleet.energy_budget_j else ():
            attempt.check_battery()
        stepped, self._stepped = self._stepped, self.env.event()
        stepped.succeed()
        At(self.env, self.now, Turn.RECORD).callbacks.append(lambda _: self._tell_watchers())

    def _who_can_be_called(self) -> np.ndarray:
        has_images = self.holdings.counts >= (self.train.min_images or 1)
        if self.settings.candidates == "driving":
            return has_images & self.world.driving
        return has_images & (self.network.site != NO_SITE) if self.network else has_images

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    def _evaluate_on_the_grid(self) -> Process:
        period_s = self.evaluate_every_s
        if period_s is None and self.duration_s is not None and not self.settings.rounds:
            period_s = self.duration_s / _EVALUATIONS
        while period_s:
            tick = ticks((len(self.ledger.checkpoints) + 1) * period_s)
            yield At(self.env, tick, Turn.RECORD)
            self._evaluate()

    def _evaluate(self) -> None:
        under_way = [attempt.so_far() for attempt in self.at_work.values()]
        checkpoint = self.ledger.checkpoint(self.lineage.latest.number, self.time_s, under_way)
        self.lineage.evaluate(partial(setattr, checkpoint, "score"))

    def _stop(self) -> None:
        """What is under way is lost. The protocol has the rest of this tick to aggregate what has arrived."""
        if not self._is_over:
            self._is_over = True
            At(self.env, self.now, Turn.CUTOFF).callbacks.append(self._cut_off)

    def _cut_off(self, _: simpy.Event) -> None:
        for attempt in list(self.at_work.values()):
            attempt.abort(Outcome.RUN_ENDED)
        At(self.env, self.now, Turn.CUTOFF).callbacks.append(lambda _: self._stopped.succeed())  # type: ignore[arg-type]
