"""A run's folder, read once, with what its page, charts and GIF derive from it."""

from fedcav.errors import InputError
from fedcav_sim.reporting.sky import Sky
from fedcav_sim.results import progress, replay
from fedcav_sim.results.folder import Results
from fedcav_sim.results.measures import with_costs
from fedcav_sim.results.participation import fairness, participation


class RunView:
    """A run's tables and replay, with the figures that its page, charts and GIF share."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.summary = results.summary
        self.attempts = with_costs(results.attempts)
        self.replay = replay.load_replay(results.folder)
        if self.replay and len(self.replay.tracks.driving) != self.summary["vehicles"]:
            raise InputError(f"{results.folder / replay.FILE}: is of another run; its fleet is not summary.json's")
        self.sky = Sky(self.replay.atlas) if self.replay else None
        self.progress = progress.load_progress(results.folder)
        if self.progress and self.progress.legs.attempt.max(initial=-1) >= len(self.attempts):
            raise InputError(f"{results.folder / progress.FILE}: is of another run; it has more attempts")
        vehicles = self.summary["vehicles"]
        self.changes = self.replay.changes if self.replay else replay.Changes.from_attempts(self.attempts, vehicles)
        self.participation = participation(results, self.replay)
        self.fairness = fairness(results, self.participation)
        self.is_aggregated = (self.attempts["status"] == "aggregated").to_numpy(bool)
        self.is_lost = (self.attempts["status"] == "lost").to_numpy(bool)
        self.is_unfinished = ~(self.is_aggregated | self.is_lost)
        ended_s = self.attempts["end_s"].astype(float)
        aggregated_s = self.attempts.get("aggregated_s", ended_s).astype(float)
        self.settled_s = aggregated_s.where(self.is_aggregated).fillna(ended_s).to_numpy()
        """When each attempt went into a version, or was lost."""
        grouped = self.attempts.groupby(["status", "outcome"])[["moved_bytes", "energy_j"]]
        outcomes = grouped.sum().assign(attempts=grouped.size()).reset_index()
        self.outcomes = outcomes.sort_values(["status", "attempts"], ascending=[True, False], kind="stable")
        """Attempts and their costs by outcome: the aggregated, the causes of loss from the commonest, the rest."""
