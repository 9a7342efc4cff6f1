"""The attempts and evaluations of a run so far, and what they say of each vehicle."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fedcav_sim.engine.records import Activity, AttemptRecord, Cutoff, EvaluationRecord, Outcome, Phase


class RunLog:
    """The records of a run, with running totals. Attempts and the evaluator write to it, and all may read it."""

    def __init__(self, vehicles: int) -> None:
        self.attempts: list[AttemptRecord] = []
        self.evaluations: list[EvaluationRecord] = []
        self.updates = 0
        """How many the server has accepted. It includes any that training rejects later, since timing must not."""
        self.undecided = 0
        """Attempts that have arrived, and that the server has neither accepted nor discarded yet."""
        self.ended_since_update = 0
        self.activity = np.full(vehicles, Activity.WAITING, np.uint8)
        """What each vehicle is doing, or would be if it had a link."""
        self.last_asked_s = np.full(vehicles, -np.inf)
        self.last_heard_s = np.full(vehicles, -np.inf)
        self.last_heard_version = np.zeros(vehicles, int)
        self.times_heard = np.zeros(vehicles, int)
        self.last_duration_s = np.full(vehicles, np.nan)
        self.images_used: list[tuple[AttemptRecord, np.ndarray]] | None = None
        """Each accepted update with the ids of its images, in a run that keeps them."""
        self.phases: list[Phase] | None = None
        self.cutoffs: list[Cutoff] | None = None
        """These two are kept only by a run that records its attempts' progress."""
        self._rejected = 0
        self._ended = EvaluationRecord()  # the totals of the attempts that have ended

    @property
    def outcomes(self) -> dict[str, int]:
        """The number of attempts with each outcome that occurs."""
        counts = Counter(record.outcome for record in self.attempts)
        return {str(outcome): counts[outcome] for outcome in Outcome if counts[outcome]}

    @property
    def images_aggregated(self) -> int:
        """The images behind the aggregated updates. Each counts once for each epoch."""
        return sum(record.images * record.epochs for record in self.attempts if record.outcome == Outcome.AGGREGATED)

    def note_begun(self, record: AttemptRecord) -> None:
        self.attempts.append(record)
        self.last_asked_s[record.vehicle] = record.start_s

    def note_ended(self, record: AttemptRecord, arrived: bool) -> None:
        lasted_s = record.end_s - record.start_s
        if arrived or not lasted_s < self.last_duration_s[record.vehicle]:
            self.last_duration_s[record.vehicle] = lasted_s
        self.activity[record.vehicle] = Activity.WAITING
        self.ended_since_update += 1
        self._ended.add(record)

    def note_update(self, record: AttemptRecord, version: int) -> int:
        """Count an update as part of this version. Returns how many came before it."""
        self.last_heard_s[record.vehicle] = record.aggregated_s
        self.last_heard_version[record.vehicle] = version
        self.times_heard[record.vehicle] += 1
        self.ended_since_update = 0
        self.updates += 1
        return self.updates - 1

    def note_rejected(self, updates_before: int) -> None:
        """Take an update out of the evaluations that have counted it. Training runs behind the timeline."""
        self._rejected += 1
        for evaluation in reversed(self.evaluations):
            if evaluation.accepted <= updates_before:
                break
            evaluation.updates -= 1

    def add_evaluation(self, under_way: Iterable[AttemptRecord], **fields: float) -> EvaluationRecord:
        """Record the totals so far, with these further fields."""
        counts = {"accepted": self.updates, "updates": self.updates - self._rejected}
        self.evaluations.append(evaluation := replace(self._ended, **counts, **fields))  # type: ignore[arg-type]
        for record in under_way:
            evaluation.add(record)
        return evaluation
