"""The timeline. A protocol drives it with `select`, `dispatch`, `aggregate` and `wait`."""

from collections.abc import Callable, Collection, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import simpy

from fedcav.algorithms import Algorithm
from fedcav.codecs import Fp32
from fedcav.data.frames import StoredFrames
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError
from fedcav.faults import Faults
from fedcav.runtime.backend import Job, NoTraining
from fedcav.runtime.schedule import ModelRef
from fedcav.seeds import stream
from fedcav.semi.settings import SemiSettings
from fedcav.settings import TrainSettings
from fedcav_sim.engine.attempt import Attempt, Script, usual_script
from fedcav_sim.engine.clock import TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.forecast import Forecaster
from fedcav_sim.engine.payload import Payload
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, Outcome
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.selectors.base import Candidates
from fedcav_sim.engine.server import ServerTraining
from fedcav_sim.engine.settings import EvaluationSettings, FederationSettings, FleetSettings
from fedcav_sim.engine.transport import Transport
from fedcav_sim.fleet.client_data import ClientData
from fedcav_sim.fleet.compute import ComputeModel
from fedcav_sim.fleet.work import Work
from fedcav_sim.fleet.world import World
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.radio.network import Network

_EVALUATIONS = 10
_ENDLESS = 10_000, "federation.rounds will never be reached"
_HOPELESS = 200_000, "federation.deadline_s may be too short"
"""Attempts in a row with no version that end a run, and what it then says: without a duration, and with one."""


@dataclass(eq=False)
class Engine:
    seed: int
    settings: FederationSettings
    fleet: FleetSettings
    train: TrainSettings
    card: ModelCard
    world: World
    client_data: ClientData
    network: Network | None
    """None is the ideal network."""
    backend: NoTraining
    duration_s: float | None
    """None only when `settings.rounds` ends the run."""
    evaluation: EvaluationSettings
    computers: ComputeModel
    semi: SemiSettings | None = None
    server_images: int = 0
    server_frames: Callable[[], StoredFrames | None] = lambda: None
    script: Script = usual_script
    is_pooled: bool = False
    """One model trains on the images of all the updates that would have made a version."""
    mobile: RunLog | None = None
    """Of the run that this one is a control of."""
    pace: Callable[[Engine, int | None], int | None] | None = None
    """Lowers the number of vehicles that a control asks."""
    most_updates: int | None = None
    """The run ends when this many have been aggregated."""
    watchers: list[Callable[[Engine], None]] = field(default_factory=list)
    """Called after each step of the traffic, or with no traffic after each version. Only a live run's may steer it."""

    def __post_init__(self) -> None:
        self.env = simpy.Environment()
        self.log = RunLog()
        self.air = Transport(self.env, self.world, self.network)
        self.server = ServerTraining(self)
        self.selector = self.settings.selection.model_copy(deep=True)  # it may keep notes
        self.at_work: dict[int, Attempt] = {}
        self._payloads: dict[object, Payload] = {}
        usual, vehicles = self.payload(progress=1), self.world.vehicles  # past any backbone phase
        self.down_bytes, self.up_bytes = usual.down_bytes, usual.up_bytes
        self.device_names = self.computers.names
        self.last_heard_s, self.last_asked_s = np.full((2, vehicles), -np.inf)
        self.last_heard_version = np.zeros(vehicles, int)
        self.last_duration_s = np.full(vehicles, np.nan)
        self.activity = np.full(vehicles, Activity.WAITING, np.uint8)
        """What each vehicle is doing, or would be if it had a link."""
        self.is_free = np.ones(vehicles, bool)
        self.can_be_called = self._who_can_be_called()
        self._attempts_made = [0] * vehicles
        self._losses_in_a_row = 0
        self.undecided: set[Attempt] = set()
        """Those that have arrived, and are neither aggregated nor lost yet."""
        self._stepped, self.stopped = self.env.event(), self.env.event()
        self.is_over = self.reached_target = False
        self.round_due_at = 0
        self.at_the_end: list[Callable[[], None]] = []
        """A protocol's last chance to make a version of the updates that it has accepted."""

    @cached_property
    def forecaster(self) -> Forecaster:
        return Forecaster(self.world, self.network, self.settings.deadline_s)

    @cached_property
    def faulty(self) -> set[int]:
        vehicles = stream(self.seed, "faults").permutation(self.world.vehicles)
        return set(vehicles[: round(self.fleet.faults.share * len(vehicles))].tolist())

    @property
    def algorithm(self) -> Algorithm:
        return self.settings.algorithm

    @property
    def now(self) -> int:
        return int(self.env.now)

    @property
    def time_s(self) -> float:
        return self.env.now / TICKS_PER_S

    @property
    def progress(self) -> tuple[float, float]:
        """The stretch of the run, from 0 to 1, that a job dispatched now stands for."""
        if self.most_updates:
            return (self.log.updates / self.most_updates,) * 2
        if rounds := self.settings.rounds:
            return self.backend.latest.number / rounds, (self.backend.latest.number + 1) / rounds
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

    def run(self) -> RunLog:
        self.server.warm_up()
        self.start()
        self.env.process(self._run_protocol())
        self.env.process(self._evaluate_on_the_grid())
        with closing(self.world):
            self.env.run(self.stopped)
        for wind_up in () if self.reached_target else self.at_the_end:
            wind_up()
        self.log.checkpoints = [one for one in self.log.checkpoints if one.sim_time_s < self.time_s]
        self.evaluate()
        self.backend.finish()
        return self.log

    def _run_protocol(self) -> Process:
        if not isinstance(process := self.settings.mode.run(self), Generator):
            raise self._misuse("run() should yield the events that it waits for")
        value = None
        with suppress(StopIteration):
            while isinstance(event := process.send(value), simpy.Event):
                value = yield event
            raise self._misuse(f"run() should yield only events, such as engine.wait(seconds), not {event!r}")
        if self.duration_s is None:
            self.stop()

    def _misuse(self, rule: str) -> InputError:
        return InputError(f"federation.mode: '{self.settings.mode.name}' at {self.time_s:g} s: {rule}")

    def start(self) -> None:
        """Set the traffic going, and the clock that ends the run."""
        self.env.process(self.air.drive(self._after_step))
        if self.duration_s is not None:
            At(self.env, ticks(self.duration_s), Turn.CUTOFF).callbacks.append(lambda _: self.stop())

    def wait(self, seconds: float) -> simpy.Event:
        """It ends after all else in that tick has arrived, timed out or moved, so `wait(0)` lets the dust settle."""
        if not 0 <= seconds < np.inf:
            raise self._misuse(f"wait() takes a time of 0 s or more, not {seconds}")
        return At(self.env, self.now + ticks(seconds), Turn.DISPATCH)

    def when_ready(self) -> simpy.Event:
        """As `wait(0)`, but not before the next round is due and the server has finished the latest version."""
        return At(self.env, max(self.now, self.server.ready_at, self.round_due_at), Turn.DISPATCH)

    def next_step(self) -> simpy.Event:
        """The traffic's next step."""
        return self._stepped

    def note_idle(self) -> None:
        """Nobody is at work and nobody can be asked. With no traffic that can never change, so the run ends."""
        if self.world.trace is None:
            self.stop()

    def faults_of(self, vehicle: int) -> Faults | None:
        return self.fleet.faults if vehicle in self.faulty else None

    def payload(self, work: Work | None = None, progress: float | None = None) -> Payload:
        """Of an attempt that is given this work, by default now."""
        codec = (work and work.codec) or self.settings.codec
        is_half = ((work and work.download) or self.settings.download) == "fp16"
        parts = self.server.parts(self.progress[0] if progress is None else progress, codec)
        if (key := (is_half, type(codec), repr(codec.__dict__), parts)) not in self._payloads:
            plain = Payload(codec, parts, is_half)
            self._payloads[key] = plain.sized(self.card, self.algorithm) if self.settings.mode.uses_radio else plain
        return self._payloads[key]

    def neighbours(self, vehicle: int) -> list[int]:
        """The vehicles that it has a direct link with now, nearest first. On an ideal network, all of them."""
        others = np.flatnonzero(np.arange(self.world.vehicles) != vehicle)
        if self.network is None:
            return stream(self.seed, "neighbours", vehicle, self.now).permutation(others).tolist()
        distance_m = np.linalg.norm(self.world.position_m[others] - self.world.position_m[vehicle], axis=1)
        near = others[np.argsort(distance_m, kind="stable")[: (distance_m <= self.network.settings.v2v.range_m).sum()]]
        return near[self.network.v2v.rate_steps(self.network.scene, np.full(len(near), vehicle), near) >= 0].tolist()

    def select(self, count: int | None, exclude: Collection[int] = ()) -> dict[int, Work | None]:
        """Up to `count` vehicles that are free, have images and can be called, each with any work set for it."""
        count = self.pace(self, count) if self.pace else count
        if self.is_over or (count is not None and count <= 0):
            return {}
        able, round_ = (self.is_free & self.can_be_called).nonzero()[0].tolist(), self.backend.latest.number + 1
        if absent := {
            one for absence in self.settings.absences if absence.holds_in(round_) for one in absence.vehicles
        }:
            exclude = absent.union(exclude)
        if not (vehicles := [vehicle for vehicle in able if vehicle not in exclude] if exclude else able):
            return {}
        count = min(count or len(vehicles), len(vehicles))
        return self.selector.choose(Candidates(np.array(vehicles), self), count)

    def dispatch(
        self, vehicle: int, work: Work | None = None, base: ModelRef | None = None, script: Script | None = None
    ) -> Attempt:
        """Start a free vehicle on `base`, by default the latest version. The deadline runs from now."""
        if not (isinstance(vehicle, int | np.integer) and 0 <= vehicle < self.world.vehicles and self.is_free[vehicle]):
            raise self._misuse(f"dispatch() takes a vehicle that is free, as select() gives them, not {vehicle!r}")
        arguments = base or self.backend.latest, self.computers.work_of(vehicle, work), script or self.script
        attempt = self.at_work[vehicle] = Attempt(self, vehicle, self._attempts_made[vehicle], *arguments)
        self._attempts_made[vehicle] += 1
        self.is_free[vehicle], self.last_asked_s[vehicle] = False, self.time_s
        self.log.attempts.append(attempt.record)
        return attempt

    def note_ended(self, attempt: Attempt) -> None:
        vehicle, record, energy_left_j = attempt.vehicle, attempt.record, self.computers.energy_left_j
        del self.at_work[vehicle]
        self.activity[vehicle], lasted_s = Activity.WAITING, record.end_s - record.start_s
        if attempt.arrived or not lasted_s < self.last_duration_s[vehicle]:
            self.last_duration_s[vehicle] = lasted_s
        self.log.book(record)
        energy_left_j[vehicle] -= record.radio_j + record.compute_j
        self.is_free[vehicle] = not self.computers.has_budgets or (
            energy_left_j[vehicle] > 0 and record.outcome != Outcome.BATTERY
        )
        self._losses_in_a_row += 1
        most, verdict = _ENDLESS if self.duration_s is None else _HOPELESS
        may_yet_count = 0 < len(self.undecided) <= _HOPELESS[0]
        if attempt.arrived:
            self.undecided.add(attempt)
        if self._losses_in_a_row > most + self.world.vehicles and not may_yet_count:
            raise InputError(
                f"{verdict}: {self._losses_in_a_row:,} attempts in a row made no "
                f"version, the last ending in '{record.outcome if not attempt.arrived else Outcome.NO_QUORUM}'"
            )

    def aggregate(self, arrived: list[Attempt]) -> None:
        """Make the next version from attempts that arrived."""
        if contributions := list(self.accept(arrived).values()):
            self.merge(contributions)

    def accept(self, arrived: list[Attempt]) -> dict[Attempt, Job]:
        """Count these attempts as aggregated, but for the stale ones, and give their jobs in order of arrival."""
        latest, fresh = self.backend.latest.number, []
        if not isinstance(arrived, list | tuple) or len(self.undecided.intersection(arrived)) < len(arrived):
            raise self._misuse("aggregate() takes a list of attempts that have arrived, each only once")
        for attempt in sorted(arrived, key=lambda attempt: (attempt.record.end_s, attempt.vehicle)):
            if self.reached_target or latest == self.settings.rounds or self.log.updates == self.most_updates:
                break
            record = attempt.record
            record.staleness = latest - record.base_version
            if self.is_too_stale(attempt):
                record.outcome = Outcome.TOO_STALE
            else:
                record.outcome, record.aggregated_s = Outcome.AGGREGATED, self.time_s
                self.last_heard_s[attempt.vehicle], self.last_heard_version[attempt.vehicle] = self.time_s, latest + 1
                self.log.accept(record)
                self._losses_in_a_row = 0
                fresh.append(attempt)
        jobs = self._pooled(fresh) if self.is_pooled and fresh else {one: self._contribution(one) for one in fresh}
        for attempt in arrived:
            attempt.release()
        return jobs

    def is_too_stale(self, attempt: Attempt) -> bool:
        most = self.settings.max_staleness
        return most is not None and self.backend.latest.number - attempt.record.base_version > most

    def merge(self, contributions: list[Job]) -> None:
        """Make the next version by the scenario's algorithm."""
        backend = self.backend
        if not self.server.uses_updates:
            self.publish([(backend.latest, 1)])
            return
        backend.aggregate(contributions)
        self.server.charge_rule(len(contributions))
        self._after_new_version()

    def publish(self, shares: list[tuple[ModelRef, float]]) -> None:
        """Make the weighted mean of these models the next version."""
        self.backend.latest = self.backend.mix(shares, self.backend.latest.number + 1)
        self._after_new_version()

    def _contribution(self, attempt: Attempt) -> Job:
        assert attempt.base is not None
        on_rejected = partial(self.log.reject, attempt.record)
        return Job(attempt.order, attempt.base, attempt.frames, on_rejected=on_rejected)

    def _pooled(self, attempts: list[Attempt]) -> dict[Attempt, Job]:
        attempts = sorted(attempts, key=lambda attempt: attempt.vehicle)
        first, records = attempts[0], [attempt.record for attempt in attempts]
        frames = partial(self.client_data.frames, np.concatenate([one.images for one in attempts]), self.train.imgsz)

        def on_rejected() -> None:
            for record in records:
                self.log.reject(record)

        plain = {"train": self.train, "codec": Fp32(), "half_download": False, "faults": None}
        order = replace(first.order, images=sum(record.images for record in records), **plain)  # type: ignore[arg-type]
        return {first: Job(order, self.backend.latest, frames, on_rejected=on_rejected)}

    def _after_new_version(self) -> None:
        number, rounds, self._losses_in_a_row = self.backend.latest.number, self.settings.rounds, 0
        self.server.refine(min(1.0, self.progress[0]))
        if number == rounds or self.log.updates == self.most_updates:
            self.stop(self.server.ready_at)
        elif rounds and self.evaluation.every_s is None and number * _EVALUATIONS % rounds < _EVALUATIONS:
            if self.server.ready_at > self.now:
                At(self.env, self.server.ready_at, Turn.CUTOFF).callbacks.append(self._evaluate_and_stop_at_the_target)
            else:
                self._evaluate_and_stop_at_the_target()
        if self.world.trace is None:
            self.tell_watchers()

    def _after_step(self) -> None:
        self.client_data.collect(self.world)
        self.can_be_called = self._who_can_be_called()
        for attempt in list(self.at_work.values()) if self.computers.has_budgets else ():
            attempt.check_battery()
        stepped, self._stepped = self._stepped, self.env.event()
        stepped.succeed()
        At(self.env, self.now, Turn.RECORD).callbacks.append(lambda _: self.tell_watchers())

    def _who_can_be_called(self) -> np.ndarray:
        has_images = self.client_data.counts >= (self.train.min_images or 1)
        if self.settings.candidates == "driving" or (self.network and not self.settings.mode.has_server):
            return has_images & self.world.driving
        return has_images & (self.network.site != NO_SITE) if self.network else has_images

    def tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    def _evaluate_on_the_grid(self) -> Process:
        period_s = self.evaluation.every_s
        if period_s is None and self.duration_s is not None and not self.settings.rounds:
            period_s = self.duration_s / _EVALUATIONS
        while period_s:
            tick = ticks((len(self.log.checkpoints) + 1) * period_s)
            yield At(self.env, tick, Turn.RECORD)
            self._evaluate_and_stop_at_the_target()

    def _evaluate_and_stop_at_the_target(self, _: object = None) -> None:
        self.evaluate()
        if self.evaluation.stop_map50 is not None:
            self.backend.wait_for_scores()
            if (score := self.log.checkpoints[-1].score) and score.map50 >= self.evaluation.stop_map50:
                self.reached_target = True
                self.stop()

    def evaluate(self) -> None:
        under_way = [attempt.so_far() for attempt in self.at_work.values()]
        checkpoint = self.log.checkpoint(self.backend.latest.number, self.time_s, under_way)
        self.backend.evaluate(partial(setattr, checkpoint, "score"))

    def stop(self, tick: int = 0) -> None:
        """What is under way is lost. The protocol has the rest of this tick to aggregate what has arrived."""
        if not self.is_over:
            self.is_over = True
            At(self.env, max(tick, self.now), Turn.CUTOFF).callbacks.append(self._cut_off)

    def _cut_off(self, _: simpy.Event) -> None:
        for attempt in list(self.at_work.values()):
            attempt.abort(Outcome.RUN_ENDED)
        At(self.env, self.now, Turn.CUTOFF).callbacks.append(lambda _: self.stopped.succeed())  # type: ignore[arg-type]
