"""The attempts and evaluations of a run, with running totals."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from fedcav_sim.engine.records import AttemptRecord, Checkpoint, Outcome


class Ledger:
    def __init__(self) -> None:
        self.attempts: list[AttemptRecord] = []
        self.checkpoints: list[Checkpoint] = []
        self.updates = 0
        self._ended = np.zeros(4)

    @property
    def outcomes(self) -> dict[str, int]:
        counts = Counter(record.outcome for record in self.attempts)
        return {str(outcome): counts[outcome] for outcome in Outcome if counts[outcome]}

    def book(self, ended: AttemptRecord) -> None:
        self._ended += _costs(ended)

    def checkpoint(self, version: int, time_s: float, under_way: Iterable[AttemptRecord]) -> Checkpoint:
        down, up, metered, energy_j = sum(map(_costs, under_way), self._ended).tolist()
        self.checkpoints.append(Checkpoint(version, time_s, self.updates, int(down), int(up), int(metered), energy_j))
        return self.checkpoints[-1]


def _costs(record: AttemptRecord) -> np.ndarray:
    return np.array([record.down_bytes, record.up_bytes, record.metered_bytes, record.radio_j + record.compute_j])
