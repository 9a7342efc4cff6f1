"""The `matched` control: the mobile run's attempts, one for one, made by vehicles that are chosen anew.

Each attempt keeps its start, durations, outcome, bytes, energy and number of images, so the two runs make the same
versions from the same amount of training at the same times. Only who contributes differs: here that does not depend on
where a vehicle drives.
"""

from bisect import bisect_right

from fedcav.seeds import stream
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process, ticks
from fedcav_sim.engine.records import Activity, AttemptRecord, Outcome
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.work import Work

_UPLOAD_COLUMNS = ["up_bytes", "metered_bytes", "radio_j", "parked_s", "uncovered_s", "waiting_s"]


class MatchedAttempts:
    """The attempts of a mobile run, handed out in the order in which they began."""

    def __init__(self, records: list[AttemptRecord], seed: int) -> None:
        shuffled = [records[index] for index in stream(seed, "matched").permutation(len(records)).tolist()]
        self._records = sorted(shuffled, key=lambda record: record.start_s)  # those of one instant stay shuffled
        self._starts_s = [record.start_s for record in self._records]
        self._handed_out = 0
        self._images_owed = 0

    def limit(self, testbed: Testbed, count: int | None) -> int:
        """How many vehicles may be asked now, so as to keep step with the mobile run."""
        return bisect_right(self._starts_s, testbed.env.time_s) - len(testbed.log.attempts)

    def script(self, attempt: Attempt) -> Process:
        """Repeat the next attempt. Images that this vehicle lacks are made up by the next one that can."""
        record = self._records[self._handed_out]
        self._handed_out += 1
        attempt.record.allocation = record.allocation
        for phase, lasted_s, costs in (
            (Activity.DOWNLOADING, record.download_s, ["down_bytes"]),
            (Activity.TRAINING, record.train_s, ["compute_j"]),
            (Activity.UPLOADING, record.upload_s, _UPLOAD_COLUMNS),
        ):
            attempt.enter(phase)
            if phase == Activity.TRAINING and record.images:
                self._plan(attempt, record)
            for column in costs:
                setattr(attempt.record, column, getattr(record, column))
            yield from attempt.suspend(attempt.ended.env.timeout(ticks(lasted_s)))
        if not record.has_arrived:
            attempt.lose(record.outcome)

    def _plan(self, attempt: Attempt, record: AttemptRecord) -> None:
        is_aggregated = record.outcome == Outcome.AGGREGATED
        images = record.images + self._images_owed * is_aggregated
        work = Work(images=images, epochs=record.epochs or None, batch=record.batch, imgsz=record.imgsz)
        attempt.work = (attempt.work or Work()).then(work)
        trained = attempt.make_plan().images
        attempt.record.epochs = record.epochs
        if is_aggregated:
            self._images_owed = images - trained
