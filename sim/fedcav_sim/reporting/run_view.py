"""A run's folder, read once, with what its page, charts and GIF derive from it."""

from functools import cached_property

import numpy as np
import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.results import replay
from fedcav_sim.results.folder import Results
from fedcav_sim.results.measures import with_costs
from fedcav_sim.results.participation import fairness, participation


class RunView:
    def __init__(self, results: Results) -> None:
        self.results, self.summary = results, results.summary
        self.attempts = with_costs(results.attempts)
        self.replay = replay.load_replay(results.folder)
        if self.replay and len(self.replay.tracks.driving) != self.summary["vehicles"]:
            raise InputError(f"{results.folder / replay.FILE}: is of another run; its fleet is not summary.json's")

    @cached_property
    def changes(self) -> replay.Changes:
        if self.replay:
            return self.replay.changes
        return replay.Changes.from_attempts(self.attempts, self.summary["vehicles"])

    @cached_property
    def participation(self) -> pd.DataFrame:
        return participation(self.results, self.replay)

    @cached_property
    def fairness(self) -> dict[str, float]:
        return fairness(self.results, self.participation)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Attempts and their costs by outcome: the aggregated, the causes of loss from the commonest, the rest."""
        grouped = self.attempts.groupby(["fate", "outcome"])[["moved_bytes", "energy_j"]]
        table = grouped.sum().assign(attempts=grouped.size()).reset_index()
        return table.sort_values(["fate", "attempts"], ascending=[True, False], kind="stable")

    @cached_property
    def settled_s(self) -> np.ndarray:
        """When each attempt went into a version, or was lost."""
        ended_s = self.attempts["end_s"].astype(float)
        aggregated_s = self.attempts.get("aggregated_s", ended_s).astype(float)
        return aggregated_s.where(self.attempts["kept"]).fillna(ended_s).to_numpy()
