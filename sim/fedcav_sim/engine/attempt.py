"""One vehicle's try at contributing: download, train, upload."""

from __future__ import annotations

from dataclasses import fields
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from fedcav.seeds import derive
from fedcav.training.learner import Version
from fedcav_sim.engine.clock import TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.records import Activity, AttemptRecord, Outcome
from fedcav_sim.engine.transfers import SERVER, Transfer, Usage

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine

_FIELDS = attrgetter(*(field.name for field in fields(AttemptRecord)))
_NOTHING = np.empty(0, np.int64)
_TIME_COLUMNS = {Activity.DOWNLOADING: "download_s", Activity.TRAINING: "train_s", Activity.UPLOADING: "upload_s"}


class Attempt:
    def __init__(self, engine: Engine, vehicle: int, number: int) -> None:
        """`number` counts this vehicle's attempts, and with the vehicle names the job's random stream."""
        self._engine, self.vehicle = engine, vehicle
        self._number = number
        self.base: Version | None = engine.lineage.latest
        self.progress = engine.progress
        self._held = _NOTHING
        self.record = AttemptRecord(vehicle, engine.time_s, base_version=engine.lineage.latest.number)
        self.ended = engine.env.event()
        self.arrived = False
        self.phase = engine.activity[vehicle] = Activity.DOWNLOADING
        self._phase_start = engine.now
        self._transfer: Transfer | None = None
        self._power_w = 0.0
        engine.env.process(self._run())
        if engine.settings.deadline_s is not None:
            At(engine.env, engine.now + ticks(engine.settings.deadline_s), Turn.CUTOFF).callbacks.append(
                lambda _: self.ended.triggered or self.abort(self._why_late())  # type: ignore[arg-type, func-returns-value]
            )

    @property
    def seed(self) -> int:
        return derive(self._engine.seed, "job", self.vehicle, self._number)

    @property
    def images(self) -> np.ndarray:
        """Those of its job, out of what the vehicle held when it began to train."""
        if self.record.images == len(self._held):
            return self._held
        return np.random.default_rng(self.seed).choice(self._held, self.record.images, replace=False)

    def abort(self, cause: Outcome) -> None:
        """End the attempt now, if it has not ended."""
        if not self.ended.triggered:
            self.record.outcome = cause
            self._end()
            self.release()

    def release(self) -> None:
        """Let go of the model version and the images, so that neither outlives its use."""
        self.base, self._held = None, _NOTHING

    def so_far(self) -> AttemptRecord:
        """The record, as it would be if the attempt ended now."""
        record = AttemptRecord(*_FIELDS(self.record))  # several times faster than a copy
        self._book_phase(record)
        return record

    def check_battery(self) -> None:
        record = self.so_far()
        if record.radio_j + record.compute_j > self._engine.energy_left_j[self.vehicle] + 1e-9:
            self.abort(Outcome.BATTERY)

    def _run(self) -> Process:
        engine = self._engine
        yield from self._send(SERVER, self.vehicle, engine.down_bytes)
        if self.ended.triggered:
            return
        self._enter(Activity.TRAINING)
        self._held = engine.holdings.images(self.vehicle)
        self.record.images = self._job_size()
        cost = engine.job_cost(self.vehicle, self.record.images)
        self._power_w = cost.power_w
        lasts_s = (engine.energy_left_j[self.vehicle] - self.record.radio_j) / cost.power_w if cost.power_w else np.inf
        yield engine.env.timeout(max(1, ticks(max(0.0, min(cost.duration_s, lasts_s)))))
        if not cost.fits or lasts_s < cost.duration_s:
            self.abort(Outcome.BATTERY if cost.fits else Outcome.OUT_OF_MEMORY)
        if self.ended.triggered:
            return
        self._enter(Activity.UPLOADING)
        yield from self._send(self.vehicle, SERVER, engine.up_bytes)
        if not self.ended.triggered and engine.fleet.energy_budget_j:
            self.check_battery()
        if not self.ended.triggered:
            self.arrived = True
            self._end()

    def _job_size(self) -> int:
        """The images that the vehicle would train on if it began now."""
        held = int(self._engine.holdings.counts[self.vehicle])
        return min(held, self._engine.train.max_images or held)

    def _send(self, source: int, target: int, size_bytes: int) -> Process:
        if not self.ended.triggered:
            self._transfer = self._engine.air.send(source, target, size_bytes)
            if not (yield self._transfer.done) and not self.ended.triggered:
                self.abort(self._why_stalled(self._transfer.parked))

    def _why_late(self) -> Outcome:
        """The lack of a link is to blame if the time that it cost would have been enough to finish."""
        record = self.so_far()
        waited_s = record.parked_s + record.uncovered_s
        if waited_s and waited_s >= self._still_needs_s(record, waited_s):
            return self._why_stalled(record.parked_s > record.uncovered_s)
        return Outcome.DEADLINE

    def _still_needs_s(self, record: AttemptRecord, waited_s: float) -> float:
        """At the rate achieved so far. With nothing moved there is no rate, and the wait takes the blame."""
        engine, moved_bytes = self._engine, record.down_bytes + record.up_bytes
        if not moved_bytes:
            return 0
        left_bytes = round(self._transfer.left_bits / 8) if self._transfer else 0
        train_s = 0.0
        if self.phase != Activity.UPLOADING:
            images = record.images or self._job_size()
            train_s = engine.job_cost(self.vehicle, images).duration_s - record.train_s
            left_bytes += engine.up_bytes
        return train_s + left_bytes * (record.download_s + record.upload_s - waited_s) / moved_bytes

    def _why_stalled(self, parked: bool) -> Outcome:
        if parked:
            return Outcome.TRIP_ENDED
        record = self.so_far()
        had_link = record.down_bytes or record.parked_s + record.uncovered_s < record.download_s - 1e-9
        return Outcome.LEFT_COVERAGE if had_link else Outcome.NEVER_IN_RANGE

    def _enter(self, phase: Activity) -> None:
        self._book_phase(self.record)
        self.phase, self._phase_start, self._transfer = phase, self._engine.now, None
        self._engine.activity[self.vehicle] = phase

    def _book_phase(self, record: AttemptRecord) -> None:
        lasted_s = (self._engine.now - self._phase_start) / TICKS_PER_S
        setattr(record, _TIME_COLUMNS[self.phase], lasted_s)
        if self.phase == Activity.TRAINING:
            record.compute_j = self._power_w * lasted_s
            return
        usage = self._engine.air.usage(self._transfer) if self._transfer else Usage()
        setattr(record, "down_bytes" if self.phase == Activity.DOWNLOADING else "up_bytes", usage.moved_bytes)
        record.metered_bytes += usage.metered_bytes
        record.radio_j += usage.energy_j
        record.parked_s += usage.parked_s
        record.uncovered_s += usage.uncovered_s

    def _end(self) -> None:
        if self._transfer:
            self._engine.air.cancel(self._transfer)
        self._book_phase(self.record)
        self.record.end_s = self._engine.time_s
        self._engine.note_ended(self)
        self.ended.succeed()
