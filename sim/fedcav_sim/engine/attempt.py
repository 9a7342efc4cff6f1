"""One vehicle's try at contributing. A script says what it does; the usual one is download, train, upload."""

from collections.abc import Callable, Generator
from dataclasses import fields
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy

from fedcav.data.frames import Frames
from fedcav.runtime.schedule import ModelRef
from fedcav.seeds import derive, uniform
from fedcav.training.specs import SERVER, JobSpec
from fedcav_sim.engine.clock import TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, AttemptRecord, Outcome
from fedcav_sim.engine.relay import upload_with_help
from fedcav_sim.engine.transfers import Transfer
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.fleet.devices import JobCost
from fedcav_sim.fleet.work import Work

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine

type Script = Callable[[Attempt], Process]
"""It is stopped wherever the attempt is lost. If it runs to its end, the update has arrived."""

_FIELDS = attrgetter(*(field.name for field in fields(AttemptRecord)))
_NOTHING = np.empty(0, np.int64)
_TIME_COLUMNS = {Activity.DOWNLOADING: "download_s", Activity.TRAINING: "train_s", Activity.UPLOADING: "upload_s"}


class _LostError(Exception):
    pass


def usual_script(attempt: Attempt) -> Process:
    yield from attempt.download(attempt.down_bytes)
    yield from attempt.train()
    yield from attempt.upload(attempt.up_bytes)


class Attempt:
    def __init__(
        self, engine: Engine, vehicle: int, number: int, base: ModelRef, work: Work | None, script: Script
    ) -> None:
        """`number` counts this vehicle's attempts, and with the vehicle names the job's random stream."""
        self.engine, self.vehicle, self._number, self._work = engine, vehicle, number, work
        self.base: ModelRef | None = base
        self._progress = engine.progress
        self._payload = engine.payload(work)
        self.down_bytes, self.up_bytes = self._payload.down_bytes, self._payload.up_bytes
        self.job: JobPlan | None = None
        self._held, self._district = _NOTHING, 0
        self.record = AttemptRecord(vehicle, engine.time_s, base_version=engine.backend.latest.number)
        self.ended = engine.env.event()
        self.arrived = False
        self.phase = engine.activity[vehicle] = Activity.DOWNLOADING
        self._phase_start = engine.now
        self._transfer: Transfer | None = None
        self._power_w = 0.0
        self._is_waiting = False
        engine.env.process(self._run(script))
        if engine.settings.deadline_s is not None:
            At(engine.env, engine.now + ticks(engine.settings.deadline_s), Turn.CUTOFF).callbacks.append(self.time_out)

    @cached_property
    def seed(self) -> int:
        return derive(self.engine.seed, "job", self.vehicle, self._number)

    @property
    def images(self) -> np.ndarray:
        """Those that its job reads, out of what the vehicle held when it began."""
        assert self.job is not None
        if self.job.looked_at == len(self._held):
            return self._held
        if self.job.train.pick == "newest":
            return self._held[-self.job.looked_at :]
        return np.random.default_rng(self.seed).choice(self._held, self.job.looked_at, replace=False)

    @property
    def order(self) -> JobSpec:
        assert self.job is not None
        engine, (train, images, *_) = self.engine, self.job
        penalty, faults = engine.server.orthogonality(self._progress[0]), engine.faults_of(self.vehicle)
        how = self._payload.codec, self._payload.parts, self._payload.is_half, penalty, faults, self._district
        return JobSpec(self.vehicle, images, train, self._progress, self.seed, *how)

    @property
    def frames(self) -> Callable[[], Frames]:
        assert self.job is not None
        return partial(self.engine.client_data.frames, self.images, self.job.train.imgsz)

    # The steps of a script.

    def download(self, size_bytes: int, source: int = SERVER) -> Process:
        self.enter(Activity.DOWNLOADING)
        if (wait := self.engine.server.ready_at - self.engine.now) > 0:
            yield from self.wait(self.engine.env.timeout(wait))
        yield from self._send(source, self.vehicle, size_bytes)

    def upload(self, size_bytes: int, target: int = SERVER) -> Process:
        self.enter(Activity.UPLOADING)
        if target == SERVER and self.engine.settings.relay and self.engine.network:
            yield from upload_with_help(self, size_bytes)
        else:
            yield from self._send(self.vehicle, target, size_bytes)

    def plan(self) -> JobPlan:
        """Fix the job and its images, if that has not been done."""
        if self.job is None:
            self._held, self._district = (
                self.engine.client_data.images(self.vehicle),
                self.engine.world.district(self.vehicle),
            )
            self.job = self._job_now(len(self._held))
            record, train = self.record, self.job.train
            record.images, record.batch, record.imgsz = self.job.images, train.batch, train.imgsz
        return self.job

    def train(self) -> Process:
        engine, is_first = self.engine, self.job is None
        job = self.plan()
        self.record.epochs += job.train.epochs
        yield from self.compute((job if is_first else self._job_now(len(self._held))).cost)  # it may have warmed up
        if engine.settings.dropout and uniform(self.seed, "dropout") < engine.settings.dropout:
            self.lose(Outcome.ABSENT)

    def compute(self, cost: JobCost) -> Process:
        self.enter(Activity.TRAINING)
        self._power_w, record = cost.power_w, self.record
        left_j = self.engine.computers.energy_left_j[self.vehicle] - record.radio_j - record.compute_j
        lasts_s = left_j / cost.power_w if cost.power_w else np.inf
        yield from self.suspend(self.engine.env.timeout(max(1, ticks(max(0.0, min(cost.duration_s, lasts_s))))))
        if not cost.fits or lasts_s < cost.duration_s:
            self.lose(Outcome.BATTERY if cost.fits else Outcome.OUT_OF_MEMORY)

    def wait(self, event: simpy.Event) -> Generator[Any, Any, Any]:
        """Stand idle. That costs no energy, and after training it counts as part of the upload."""
        self.enter(Activity.UPLOADING if self.phase == Activity.TRAINING else self.phase)
        self._is_waiting = True
        value = yield from self.suspend(event)
        self.enter(self.phase)
        return value

    def suspend(self, event: simpy.Event) -> Generator[Any, Any, Any]:
        value = yield event
        if self.ended.triggered:
            raise _LostError
        return value

    def lose(self, cause: Outcome) -> None:
        self.abort(cause)
        raise _LostError

    def enter(self, phase: Activity) -> None:
        self._close_phase()
        self.phase, self._phase_start, self._transfer, self._power_w = phase, self.engine.now, None, 0.0
        self.engine.activity[self.vehicle] = phase
        self._is_waiting = False

    def start_transfer(self, source: int, target: int, size_bytes: int) -> Transfer:
        """In place of any that is under way."""
        if self._transfer:
            self.enter(self.phase)
        self._transfer = self.engine.air.send(source, target, size_bytes)
        return self._transfer

    # What the engine and the protocols do with it.

    def abort(self, cause: Outcome) -> None:
        """End the attempt now, if it has not ended."""
        if not self.ended.triggered:
            self.record.outcome = cause
            self._end()
            self.release()

    def time_out(self, _: object = None) -> None:
        if not self.ended.triggered:
            self.abort(self.record.outcome if self.record.outcome != Outcome.RUN_ENDED else self._why_late())

    def release(self) -> None:
        """Let go of the model version and the images, so that neither outlives its use."""
        self.base, self._held = None, _NOTHING
        self.engine.undecided.discard(self)

    def so_far(self) -> AttemptRecord:
        """The record, as it would be if the attempt ended now."""
        record = AttemptRecord(*_FIELDS(self.record))  # several times faster than a copy
        self._book_phase(record)
        return record

    def check_battery(self) -> None:
        record = self.so_far()
        if record.radio_j + record.compute_j > self.engine.computers.energy_left_j[self.vehicle] + 1e-9:
            self.abort(Outcome.BATTERY)

    def why_stalled(self, parked: bool) -> Outcome:
        if parked:
            return Outcome.TRIP_ENDED
        record = self.so_far()
        had_link = (
            record.down_bytes or record.up_bytes or record.parked_s + record.uncovered_s < record.download_s - 1e-9
        )
        return Outcome.LEFT_COVERAGE if had_link or record.peer is not None else Outcome.NEVER_IN_RANGE

    def _run(self, script: Script) -> Process:
        if self.ended.triggered:
            return
        try:
            yield from script(self)
        except _LostError:
            return
        if self.engine.computers.has_budgets:
            self.check_battery()
        if not self.ended.triggered:
            self.arrived = True
            self._end()

    def _job_now(self, held: int) -> JobPlan:
        return self.engine.computers.plan(self.vehicle, held, self._work, self.engine.time_s)

    def _send(self, source: int, target: int, size_bytes: int) -> Process:
        transfer = self.start_transfer(source, target, size_bytes)
        if not (yield from self.suspend(transfer.done)):
            self.lose(self.why_stalled(transfer.parked))

    def _why_late(self) -> Outcome:
        """The lack of a link is to blame if the time that it cost would have been enough to finish."""
        record = self.so_far()
        waited_s = record.parked_s + record.uncovered_s
        if waited_s and waited_s >= self._still_needs_s(record, waited_s):
            return self.why_stalled(record.parked_s > record.uncovered_s)
        return Outcome.DEADLINE

    def _still_needs_s(self, record: AttemptRecord, waited_s: float) -> float:
        """At the rate achieved so far. With nothing moved there is no rate, and the wait takes the blame."""
        if not (moved_bytes := record.down_bytes + record.up_bytes):
            return 0
        left_bytes = round(self._transfer.left_bits / 8) if self._transfer else 0
        train_s = 0.0
        if self.phase != Activity.UPLOADING:
            job = self.job or self._job_now(int(self.engine.client_data.counts[self.vehicle]))
            train_s = max(0, job.cost.duration_s - record.train_s)
            left_bytes += self.up_bytes
        return train_s + left_bytes * (record.download_s + record.upload_s - waited_s) / moved_bytes

    def _book_phase(self, record: AttemptRecord) -> None:
        lasted_s, column = (self.engine.now - self._phase_start) / TICKS_PER_S, _TIME_COLUMNS[self.phase]
        setattr(record, column, getattr(record, column) + lasted_s)
        record.compute_j += self._power_w * lasted_s
        record.waiting_s += self._is_waiting * lasted_s
        if self._transfer:
            usage = self.engine.air.usage(self._transfer)
            if self.phase == Activity.DOWNLOADING:
                record.down_bytes += usage.moved_bytes
            else:
                record.up_bytes += usage.moved_bytes
            record.metered_bytes += usage.metered_bytes
            record.radio_j += usage.energy_j
            record.parked_s += usage.parked_s
            record.uncovered_s += usage.uncovered_s

    def _close_phase(self) -> None:
        if self._transfer:
            self.engine.air.cancel(self._transfer)
        if self._power_w:
            self.engine.computers.note_trained(self.vehicle, self._phase_start / TICKS_PER_S, self.engine.time_s)
        self._book_phase(self.record)

    def _end(self) -> None:
        self._close_phase()
        self.record.end_s = self.engine.time_s
        self.engine.note_ended(self)
        self.ended.succeed()
