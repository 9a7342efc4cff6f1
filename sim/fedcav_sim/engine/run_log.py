"""The attempts and evaluations of a run, with running totals."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

from fedcav_sim.engine.records import AttemptRecord, EvaluationRecord, Outcome


class RunLog:
    def __init__(self) -> None:
        self.attempts: list[AttemptRecord] = []
        self.checkpoints: list[EvaluationRecord] = []
        self.updates = self.backhaul_bytes = 0
        self._accepted: dict[int, int] = {}  # each record's place in the order, by its identity
        self._counted: list[
            tuple[int, EvaluationRecord]
        ] = []  # each checkpoint, after how many had been accepted by then
        self._rejected = 0
        self._ended: tuple[float, ...] = (0, 0, 0, 0.0)

    @property
    def outcomes(self) -> dict[str, int]:
        counts = Counter(record.outcome for record in self.attempts)
        return {str(outcome): counts[outcome] for outcome in Outcome if counts[outcome]}

    @property
    def images_aggregated(self) -> int:
        """Each counts once for each epoch."""
        return sum(record.images * record.epochs for record in self.attempts if record.outcome == Outcome.AGGREGATED)

    def accept(self, record: AttemptRecord) -> None:
        self._accepted[id(record)] = self.updates
        self.updates += 1

    def reject(self, record: AttemptRecord) -> None:
        """Training runs behind the timeline, so checkpoints since the update was accepted have counted it already."""
        record.outcome = Outcome.REJECTED
        self._rejected += 1
        for accepted, checkpoint in reversed(self._counted):
            if accepted <= self._accepted[id(record)]:
                break
            checkpoint.updates -= 1

    def book(self, ended: AttemptRecord) -> None:
        self._ended = _plus(self._ended, ended)

    def checkpoint(self, version: int, time_s: float, under_way: Iterable[AttemptRecord]) -> EvaluationRecord:
        down, up, metered, energy_j = reduce(_plus, under_way, self._ended)
        totals = self.updates - self._rejected, int(down), int(up), int(metered), energy_j, self.backhaul_bytes
        self.checkpoints.append(EvaluationRecord(version, time_s, *totals))
        self._counted.append((self.updates, self.checkpoints[-1]))
        return self.checkpoints[-1]


def _plus(totals: tuple[float, ...], record: AttemptRecord) -> tuple[float, ...]:
    down, up, metered, energy_j = totals
    energy_j += record.radio_j + record.compute_j
    return down + record.down_bytes, up + record.up_bytes, metered + record.metered_bytes, energy_j
