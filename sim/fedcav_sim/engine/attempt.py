"""One vehicle's try at contributing an update. It is a state machine, and the only writer of its outcome.

RUNNING ──▶ ARRIVED ──▶ AGGREGATED
   │           │            │
 abort()    discard()    reject()
   ▼           ▼            ▼
              LOST
"""

from collections.abc import Callable, Generator
from dataclasses import fields
from enum import Enum, auto
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import simpy

from fedcav.runtime.backend import Job, ModelRef
from fedcav.runtime.specs import SERVER, JobSpec
from fedcav.seeds import derive, uniform
from fedcav_sim.engine.clock import TICKS_PER_S, Process, Turn, ticks
from fedcav_sim.engine.records import Activity, AttemptRecord, Cutoff, Outcome
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.engine.transfers import Transfer
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.fleet.devices import JobCost
from fedcav_sim.fleet.work import Work
from fedcav_sim.radio.link import NO_SITE

type Script = Callable[[Attempt], Process]
"""What an attempt does. It is stopped wherever the attempt is lost. If it runs to its end, the update has arrived."""

_FIELDS = attrgetter(*(field.name for field in fields(AttemptRecord)))
_NOTHING = np.empty(0, np.int64)
_TIME_COLUMNS = {Activity.DOWNLOADING: "download_s", Activity.TRAINING: "train_s", Activity.UPLOADING: "upload_s"}


class Stage(Enum):
    """The states of an attempt."""

    RUNNING = auto()
    ARRIVED = auto()
    AGGREGATED = auto()
    LOST = auto()


class _LostError(Exception):
    """Unwinds the script of an attempt that has been lost."""


def usual_script(attempt: Attempt) -> Process:
    """Download the model, train, and upload the update."""
    yield from attempt.download(attempt.down_bytes)
    yield from attempt.train()
    yield from attempt.upload(attempt.up_bytes)


def log_never_begun(testbed: Testbed, vehicle: int, cause: Outcome) -> AttemptRecord:
    """Record an attempt that was lost before the vehicle could turn to it."""
    testbed.log.attempts.append(record := AttemptRecord(vehicle, testbed.env.time_s, testbed.env.time_s, cause))
    return record


def _left_bytes(transfer: Transfer | None, whole_bytes: int) -> int:
    """What a transfer has left to move, which is the whole if there has been none yet."""
    if transfer is None:
        return whole_bytes
    return 0 if transfer.done.triggered and transfer.done.value else round(transfer.left_bits / 8)


def _picked(held: np.ndarray, plan: JobPlan, seed: int) -> np.ndarray:
    if plan.looked_at == len(held):
        return held
    if plan.train.pick == "newest":
        return held[-plan.looked_at :]
    return np.random.default_rng(seed).choice(held, plan.looked_at, replace=False)


class Attempt:
    """One vehicle's download, training and upload, from its dispatch until its update is aggregated or lost.

    Attributes:
        vehicle: The vehicle's number.
        work: What its job does otherwise than the scenario says. It is read when training begins.
        ended: The event of its arrival or its loss.
        arrived: Whether its update has reached the server.
        record: Its row of attempts.csv.
        down_bytes, up_bytes: The size of the model that it downloads, and of the update that it uploads.
        cause_if_late: The cause of its loss if the deadline passes now. By default that is worked out.
    """

    _transfer: Transfer | None
    _update: Transfer | None = None  # the latest transfer that carried the update
    _is_sending_update = _is_late = False
    _trains_until = 0

    def __init__(self, testbed: Testbed, vehicle: int, key: tuple[int, ...], base: ModelRef, work: Work | None) -> None:
        """`key` tells this attempt from the vehicle's others, and names its random streams."""
        self._testbed = testbed
        self._env = testbed.env
        self._key = key
        self._base: ModelRef | None = base
        self.work = work
        self._progress = testbed.server.progress
        self._payload = testbed.server.payload(work)
        self._held = _NOTHING
        self._district = 0
        self._is_rejected = False
        self._updates_before = 0
        self.vehicle = vehicle
        self.stage = Stage.RUNNING
        self.arrived = False
        self.ended = simpy.Event(testbed.env)
        self.record = AttemptRecord(vehicle, testbed.env.time_s, base_version=testbed.server.version)
        self.record.allocation = work.allocation if work else None
        self.down_bytes = self._payload.down_bytes
        self.up_bytes = self._payload.up_bytes
        self.plan: JobPlan | None = None
        self.cause_if_late: Outcome | None = None
        self._open_phase(Activity.DOWNLOADING)

    def start(self, script: Script, on_end: Callable[[Attempt], None]) -> None:
        """Run the script against the deadline. `on_end` is called the moment that the attempt arrives or is lost."""
        self._on_end = on_end
        self._testbed.log.note_begun(self.record)
        simpy.Process(self._env, self._run(script))
        if (deadline_s := self._testbed.settings.deadline_s) is not None:
            self._env.after(deadline_s, Turn.CUTOFF).callbacks.append(self.time_out)

    # The changes of state.

    def abort(self, cause: Outcome) -> None:
        """Lose the attempt now, if it is still running."""
        if self.stage is Stage.RUNNING:
            self._lose_to(cause)

    def time_out(self, _: object = None) -> None:
        """Lose the attempt for being late, if it is still running."""
        if self.stage is Stage.RUNNING:
            self._is_late = True
            self._move_to(Stage.LOST, self.cause_if_late or self._why_late())

    def discard(self, cause: Outcome) -> None:
        """Lose an update that has arrived, and that the server has no use for."""
        if self.stage is not Stage.ARRIVED:
            raise self._testbed.misuse("discard() is for an attempt that has arrived, and is not aggregated or lost")
        self._lose_to(cause)

    def accept(self, is_update: bool = True) -> None:
        """Count what has arrived as aggregated. A reply that is no update goes into no version."""
        assert self.stage is Stage.ARRIVED
        self.record.aggregated_s = self._env.time_s
        if self.plan and self._testbed.log.images_used is not None:
            self._testbed.log.images_used.append((self.record, self.images))
        self._move_to(Stage.AGGREGATED, Outcome.AGGREGATED)
        if is_update:
            self._updates_before = self._testbed.log.note_update(self.record, self._testbed.server.version + 1)
        if self._is_rejected:
            self.reject()

    def reject(self) -> None:
        """Lose an update that training has found unsound. If it is not aggregated yet, that happens when it is."""
        self._is_rejected = True
        if self.stage is Stage.AGGREGATED:
            self._move_to(Stage.LOST, Outcome.REJECTED)
            self._testbed.log.note_rejected(self._updates_before)

    def _lose_to(self, cause: Outcome) -> None:
        if cause not in Outcome or cause == Outcome.AGGREGATED:
            raise self._testbed.misuse(f"the cause of a loss is an Outcome other than AGGREGATED, not {cause!r}")
        self._move_to(Stage.LOST, Outcome(cause))

    def _move_to(self, stage: Stage, outcome: Outcome) -> None:
        before = self.stage
        self.stage = stage
        self.record.outcome = outcome
        if before is Stage.RUNNING:
            self.arrived = self.record.has_arrived = stage is Stage.ARRIVED
            self._close_phase()
            self.record.end_s = self._env.time_s
            if not self.arrived and self._testbed.log.cutoffs is not None:
                self._testbed.log.cutoffs.append(self._cutoff())
            self._testbed.log.note_ended(self.record, self.arrived)
            self._on_end(self)
            self.ended.succeed()
        self._testbed.log.undecided += (stage is Stage.ARRIVED) - (before is Stage.ARRIVED)
        if stage is not Stage.ARRIVED:  # so that neither the model's file nor the images outlive their use
            self._base = None
            self._held = _NOTHING

    def _run(self, script: Script) -> Process:
        if self.stage is not Stage.RUNNING:
            return
        try:
            yield from script(self)
        except _LostError:
            return
        if self._testbed.compute.has_budgets:
            self.check_battery()
        if self.stage is Stage.RUNNING:
            self._move_to(Stage.ARRIVED, Outcome.RUN_ENDED)  # which stands only if the server never decides

    # The training job.

    @cached_property
    def seed(self) -> int:
        """The seed of its training."""
        return derive(self._testbed.training_seed, "job", self.vehicle, *self._key)

    @property
    def images(self) -> np.ndarray:
        """The ids of the images that its job reads, out of those that the vehicle held when it began to train."""
        plan = self.make_plan()
        return _picked(self._held, plan, self.seed)

    def job(self) -> Job:
        """Its training job, to be handed to the backend."""
        assert self._base is not None
        plan = self.make_plan()
        penalty = self._testbed.server.orthogonality(self._progress[0])
        codec, parts, is_half, *_ = self._payload
        how = codec, parts, is_half, penalty, self._testbed.attackers.get(self.vehicle), self._district
        spec = JobSpec(self.vehicle, plan.images, plan.train, self._progress, self.seed, *how)
        examples_of = self._testbed.data.examples
        pick = partial(_picked, self._held, plan, self.seed)
        job = Job(spec, self._base, lambda: examples_of(pick(), plan.train.imgsz), on_rejected=self.reject)
        job.has_weight = self.vehicle not in self._testbed.forgotten
        return job

    def make_plan(self) -> JobPlan:
        """Fix the job's settings and images, if that has not been done."""
        if self.plan is None:
            self._held = self._testbed.data.images(self.vehicle)
            self._district = self._testbed.world.district(self.vehicle)
            self.plan = self._plan_for(len(self._held))
            self.record.images = self.plan.images
            self.record.batch = self.plan.train.batch
            self.record.imgsz = self.plan.train.imgsz
        return self.plan

    def _plan_for(self, held: int) -> JobPlan:
        return self._testbed.compute.plan(self.vehicle, held, self.work, self._env.time_s)

    # The steps of a script. Each is used with `yield from`.

    def download(self, size_bytes: int, source: int = SERVER) -> Process:
        """Receive this many bytes, from the server or from a vehicle."""
        self.enter(Activity.DOWNLOADING)
        if (wait_ticks := self._testbed.server.ready_at - self._env.now) > 0:
            yield from self.wait(self._env.timeout(wait_ticks))
        yield from self._send(source, self.vehicle, size_bytes)

    def wait_for_slot(self) -> Process:
        """Stand idle until the time that was allocated for its upload, if there is one."""
        if (allocation := self.record.allocation) and allocation.upload_after_s:
            wait_ticks = ticks(self.record.start_s) + ticks(allocation.upload_after_s) - self._env.now
            if wait_ticks > 0:
                yield from self.wait(self._env.timeout(wait_ticks))

    def upload(self, size_bytes: int, target: int = SERVER, *, is_update: bool = True) -> Process:
        """Send this many bytes, to the server or to a vehicle. An update first waits for its slot."""
        self.enter(Activity.UPLOADING)
        self._is_sending_update = is_update
        if is_update:
            yield from self.wait_for_slot()
        if target == SERVER and self._testbed.settings.relay and self._testbed.air.network:
            yield from self._upload_with_relay(size_bytes)
        else:
            yield from self._send(self.vehicle, target, size_bytes)

    def train(self) -> Process:
        """Spend the time and the energy that the job takes on this vehicle's computer."""
        plan = self._plan_for(len(self._held)) if self.plan else self.make_plan()  # the device may have warmed up
        self.record.epochs += self.make_plan().train.epochs
        yield from self.compute(plan.cost)
        chance = self._testbed.settings.dropout
        if chance and uniform(self._testbed.seed, "dropout", self.vehicle, *self._key) < chance:
            self.lose(Outcome.ABSENT)

    def measure_loss(self) -> Process:
        """Spend what one forward pass over the job's images takes."""
        yield from self.compute(self._testbed.compute.forward_cost(self.vehicle, self.make_plan(), self._env.time_s))

    def compute(self, cost: JobCost) -> Process:
        """Keep the computer busy at this cost, as far as its memory and the vehicle's energy allow."""
        self.enter(Activity.TRAINING)
        self._power_w = cost.power_w
        self._trains_until = self._env.now + ticks(cost.duration_s)
        left_j = self._testbed.compute.energy_left_j[self.vehicle] - self.record.radio_j - self.record.compute_j
        lasts_s = left_j / cost.power_w if cost.power_w else np.inf
        yield from self.suspend(self._env.timeout(max(1, ticks(max(0.0, min(cost.duration_s, lasts_s))))))
        if not cost.fits or lasts_s < cost.duration_s:
            self.lose(Outcome.BATTERY if cost.fits else Outcome.OUT_OF_MEMORY)

    def wait(self, event: simpy.Event) -> Process:
        """Stand idle until an event. That costs no energy, and after training it counts as part of the upload."""
        self.enter(Activity.UPLOADING if self._phase == Activity.TRAINING else self._phase)
        self._is_waiting = True
        yield from self.suspend(event)
        self.enter(self._phase)

    def suspend(self, event: simpy.Event) -> Generator[Any, Any, Any]:
        """Go on with the present phase until an event, and return the event's value."""
        value = yield event
        if self.stage is not Stage.RUNNING:
            raise _LostError
        return value

    def lose(self, cause: Outcome) -> None:
        """Lose the attempt from within its script, which goes no further."""
        self.abort(cause)
        raise _LostError

    def enter(self, phase: Activity) -> None:
        """Book the phase so far, and begin another."""
        self._close_phase()
        self._open_phase(phase)

    def _send(self, source: int, target: int, size_bytes: int) -> Process:
        transfer = self._start_transfer(source, target, size_bytes)
        if not (yield from self.suspend(transfer.done)):
            self.lose(self._why_stalled(transfer.parked))

    def _start_transfer(self, source: int, target: int, size_bytes: int) -> Transfer:
        if self._transfer:
            self.enter(self._phase)
        allocation = self.record.allocation if self._phase is Activity.UPLOADING else None
        self._transfer = self._testbed.air.send(source, target, size_bytes, allocation)
        if self._is_sending_update and self._phase is Activity.UPLOADING:
            self._update = self._transfer
        return self._transfer

    def _upload_with_relay(self, size_bytes: int) -> Process:
        """Out of coverage, hand the rest to a neighbour that has some. A handover that stalls starts anew."""
        air = self._testbed.air
        holder = self.vehicle
        target = air.next_hop(holder)
        transfer = self._start_transfer(holder, target, size_bytes)
        while True:
            yield from self.suspend(transfer.done | air.next_step())
            if transfer.done.triggered:
                if not transfer.done.value:
                    self.lose(self._why_stalled(transfer.parked))
                if target == SERVER:
                    return
                holder = self.record.peer = target
            elif transfer.site != NO_SITE or air.next_hop(holder) == target:
                continue
            elif target == SERVER:
                size_bytes = round(transfer.left_bits / 8)
            target = air.next_hop(holder)
            transfer = self._start_transfer(holder, target, size_bytes)

    # The costs, and the blame for a loss.

    def so_far(self) -> AttemptRecord:
        """The record, as it would be if the attempt ended now."""
        record = AttemptRecord(*_FIELDS(self.record))  # several times faster than a copy
        self._book_phase(record)
        return record

    def check_battery(self) -> None:
        """Lose the attempt if it has spent more than the vehicle had left."""
        record = self.so_far()
        if record.radio_j + record.compute_j > self._testbed.compute.energy_left_j[self.vehicle] + 1e-9:
            self.abort(Outcome.BATTERY)

    def _open_phase(self, phase: Activity) -> None:
        self._phase = self._testbed.log.activity[self.vehicle] = phase
        self._phase_start = self._env.now
        self._transfer = None
        self._power_w = 0.0
        self._is_waiting = False

    def _close_phase(self) -> None:
        if self._transfer:
            self._testbed.air.cancel(self._transfer)
        if self._power_w:
            self._testbed.compute.note_trained(self.vehicle, self._phase_start / TICKS_PER_S, self._env.time_s)
        self._book_phase(record := self.record)
        if (phases := self._testbed.log.phases) is not None and (self._transfer or self._env.now > self._phase_start):
            sent = self._transfer.number if self._transfer else -1, record.down_bytes + record.up_bytes
            phases.append((record, self._phase, self._is_waiting, self._env.now, *sent))

    def _cutoff(self) -> Cutoff:
        """What it has left to do, now that it has been stopped."""
        down_bytes = 0
        if self._phase is Activity.DOWNLOADING and (self._transfer or not self.record.down_bytes):
            down_bytes = _left_bytes(self._transfer, self.down_bytes)
        train_ticks = max(0, self._trains_until - self._env.now)
        up_bytes = _left_bytes(self._update, self.up_bytes)
        return self.record, self._is_late, down_bytes, train_ticks / TICKS_PER_S, up_bytes

    def _book_phase(self, record: AttemptRecord) -> None:
        lasted_s = (self._env.now - self._phase_start) / TICKS_PER_S
        column = _TIME_COLUMNS[self._phase]
        setattr(record, column, getattr(record, column) + lasted_s)
        record.compute_j += self._power_w * lasted_s
        record.waiting_s += self._is_waiting * lasted_s
        if self._transfer:
            usage = self._testbed.air.usage(self._transfer)
            if self._phase == Activity.DOWNLOADING:
                record.down_bytes += usage.moved_bytes
            else:
                record.up_bytes += usage.moved_bytes
            record.metered_bytes += usage.metered_bytes
            record.radio_j += usage.energy_j
            record.parked_s += usage.parked_s
            record.uncovered_s += usage.uncovered_s

    def _why_stalled(self, parked: bool) -> Outcome:
        if parked:
            return Outcome.TRIP_ENDED
        record = self.so_far()
        had_link = record.parked_s + record.uncovered_s < record.download_s - 1e-9
        if had_link or record.down_bytes or record.up_bytes or record.peer is not None:
            return Outcome.LEFT_COVERAGE
        return Outcome.NEVER_IN_RANGE

    def _why_late(self) -> Outcome:
        """The lack of a link is to blame if the time that it cost would have been enough to finish."""
        if not (self.record.parked_s or self.record.uncovered_s or (self._transfer and self._transfer.has_stalled)):
            return Outcome.DEADLINE
        record = self.so_far()
        waited_s = record.parked_s + record.uncovered_s
        if waited_s and waited_s >= self._still_needs_s(record, waited_s):
            return self._why_stalled(record.parked_s > record.uncovered_s)
        return Outcome.DEADLINE

    def _still_needs_s(self, record: AttemptRecord, waited_s: float) -> float:
        """The time to finish at the rate achieved so far. With nothing moved there is no rate, and so no time."""
        if not (moved_bytes := record.down_bytes + record.up_bytes):
            return 0
        left_bytes = round(self._transfer.left_bits / 8) if self._transfer else 0
        train_s = 0.0
        if self._phase != Activity.UPLOADING:
            plan = self.plan or self._plan_for(int(self._testbed.data.counts[self.vehicle]))
            train_s = max(0, plan.cost.duration_s - record.train_s)
            left_bytes += self.up_bytes
        return train_s + left_bytes * (record.download_s + record.upload_s - waited_s) / moved_bytes
