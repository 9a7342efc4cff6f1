"""What a comparison of runs found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedcav_sim.results import comparison_tables, detection, phrases
from fedcav_sim.results.metrics import RUN_METRICS, Metrics, check_metrics
from fedcav_sim.results.targets import Target
from fedcav_sim.results.typeset import Table, for_notebook

_BESIDE_THE_SCORE = ("updates", "lost_share", "moved_bytes", "fairness", "time_to_target_s")
_UNTRAINED = ("model_versions", "updates", "lost_share", "moved_bytes", "energy_j", "fairness")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The statistics of several runs. Each table is the CSV file of its name. Printing it gives the main table."""

    folder: Path
    keys: list[str]
    """The swept keys, without `seed`."""
    scores: Metrics
    """The metrics of the runs' task."""
    target: Target | None
    runs: pd.DataFrame
    means: pd.DataFrame
    paired: pd.DataFrame
    curves: pd.DataFrame
    notes: dict[str, list[str]]
    """What any run's summary says of it, with the folders of the runs that say so."""
    metrics: Sequence[str] = ()
    """Those chosen for the main table and the figures. Default: the usual six."""
    figures: list[Path] = field(default_factory=list)
    """The exported files that show these tables."""
    outdated_figures: list[Path] = field(default_factory=list)

    @property
    def all_metrics(self) -> Metrics:
        """The task's metrics, and then those that every run has."""
        return self.scores | RUN_METRICS

    @property
    def headline(self) -> str | None:
        """The first of the task's metrics that any run has a value of. None if nothing was trained."""
        return next((name for name in self.means["metric"] if name in self.scores), None)

    @property
    def is_synthetic(self) -> bool:
        """Whether any score is on the camera's frames."""
        return bool(self.headline and self.runs["synthetic_data"].eq(True).any())

    @property
    def main_metrics(self) -> Sequence[str]:
        """The columns of the main table."""
        chosen = [name for name in self.metrics if name in self.all_metrics]
        return chosen or ((self.headline, *_BESIDE_THE_SCORE) if self.headline else _UNTRAINED)

    def main_table(self) -> Table:
        """Return the means of the main metrics."""
        table = self.means_table(self.main_metrics)
        absent = [name for name in self.metrics if name not in set(self.means["metric"])]
        return replace(table, note=f"{table.note} No run has {', '.join(absent)}.") if absent else table

    def means_table(self, metrics: Sequence[str] | None = None) -> Table:
        """Return a row for each setting, with the means over its seeds of these metrics, by default all."""
        runs = self.runs.to_dict("records")
        return self._with_notes(comparison_tables.means_table(self.means, runs, self.keys, self._named(metrics)))

    def paired_table(self, metrics: Sequence[str] | None = None) -> Table:
        """Return a row for each pair of settings, with their mean differences in these metrics, by default all."""
        return self._with_notes(comparison_tables.paired_table(self.paired, self.keys, self._named(metrics)))

    def __str__(self) -> str:
        return "\n".join([self.main_table().text(), *phrases.left_outdated(self.outdated_figures)])

    def __repr__(self) -> str:
        return f"<Comparison of {phrases.counted(len(self.runs), 'run')} in {self.folder}>"

    def _repr_html_(self) -> str:
        return for_notebook(self.main_table().html(), *phrases.left_outdated(self.outdated_figures))

    def _named(self, names: Sequence[str] | None) -> Metrics:
        check_metrics(names or (), self.scores)
        return self.all_metrics if names is None else {name: self.all_metrics[name] for name in names}

    def _with_notes(self, table: Table) -> Table:
        notes = [table.note]
        if lower := [metric.title for metric in self.scores.values() if metric.lower_is_better]:
            notes.append(f"Lower is better for {', '.join(lower)}.")
        if self.headline and (target := self.target):
            notes.append(f"The target is {self.scores[target.metric].title} {target.value:g}, {target.rule}.")
        if self.is_synthetic:
            subject = detection.METRIC_FAMILY if self.headline in detection.METRICS else "Every score"
            notes.append(f"{subject} is on synthetic frames.")
        return replace(table, note=" ".join(notes))
