"""What a comparison of runs found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.results import comparison_tables, detection, phrases
from fedcav_sim.results.meanings import metric_meaning
from fedcav_sim.results.metrics import Metrics, check_metrics, compared_metrics
from fedcav_sim.results.targets import TO_TARGET, Target
from fedcav_sim.results.typeset import Table, for_notebook

_BESIDE_THE_SCORE = ("updates", "lost_share", "moved_bytes", "fairness", "time_to_target_s")
_OF_ATTACKS = ("backdoor_success",)
_UNTRAINED = ("model_versions", "updates", "lost_share", "moved_bytes", "energy_j", "fairness")
_APP_METRICS_SHOWN = 3
_PAIRS_PRINTED = 12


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
    app_metrics: Metrics = field(default_factory=dict)
    """Those that the runs' Flower apps reported."""
    side_effects: Sequence[str] = ()
    """In words, each setting that was not swept but changed with a swept key."""
    figures: list[Path] = field(default_factory=list)
    """The exported files that show these tables."""
    outdated_figures: list[Path] = field(default_factory=list)

    @property
    def all_metrics(self) -> Metrics:
        """The metrics of the task or the app, and then those that every run has."""
        return compared_metrics(self.scores, self.app_metrics, self.metrics)

    @property
    def headline(self) -> str | None:
        """The first of the task's metrics that any run has a value of. None if nothing was trained."""
        return next((name for name in self.means["metric"] if name in self.scores), None)

    @property
    def leading_metric(self) -> str:
        """What the page's opening is about: the headline, or else an app's first metric, or else the share lost."""
        return self.headline or next(iter(self.app_metrics), "lost_share")

    @property
    def is_synthetic(self) -> bool:
        """Whether any score is on the camera's frames."""
        return bool(self.headline and self.runs["synthetic_data"].eq(True).any())

    @property
    def main_metrics(self) -> Sequence[str]:
        """The columns of the main table."""
        chosen = [name for name in self.metrics if name in self.all_metrics]
        if chosen or self.headline is None:
            return chosen or (*list(self.app_metrics)[:_APP_METRICS_SHOWN], *_UNTRAINED)
        return self.headline, *(name for name in _OF_ATTACKS if name in self.scores), *_BESIDE_THE_SCORE

    def meaning(self, metric: str) -> str:
        """Return what one of `all_metrics` means, in a sentence."""
        return metric_meaning(metric, self.scores, self.app_metrics)

    def main_table(self) -> Table:
        """Return the means of the main metrics."""
        table = self.means_table(self.main_metrics)
        absent = [name for name in self.metrics if name not in set(self.means["metric"])]
        return replace(table, note=f"{table.note} No run has {', '.join(absent)}.") if absent else table

    def means_table(self, metrics: Sequence[str] | None = None) -> Table:
        """Return a row for each setting, with the means over its seeds of these metrics, by default all."""
        named = self._named(metrics)
        table = comparison_tables.means_table(self.means, self.paired, self.runs.to_dict("records"), self.keys, named)
        return self._with_notes(table, named)

    def paired_table(self, metrics: Sequence[str] | None = None) -> Table:
        """Return a row for each pair of settings, with their mean differences in these metrics, by default all."""
        named = self._named(metrics)
        return self._with_notes(comparison_tables.paired_table(self.paired, self.keys, named), named)

    def detectable_table(self, metric: str | None = None) -> Table:
        """Return the smallest difference that each pair of settings could have shown. It has no row for one seed.

        Args:
            metric: Default: the first main metric whose differences have a spread, with the leading one tried first.
        """
        spread = set(self.paired.dropna(subset="detectable")["metric"])
        names = sorted(self.main_metrics, key=lambda name: name != self.leading_metric)
        name = metric or next((name for name in names if name in spread), names[0])
        return comparison_tables.detectable_table(self.paired, self.keys, name, self._named([name])[name])

    def __str__(self) -> str:
        text = "\n\n".join([*map(str, self._printed()), *self.side_effects])
        return "\n".join([text, *phrases.left_outdated(self.outdated_figures)])

    def __repr__(self) -> str:
        return f"<Comparison of {phrases.counted(len(self.runs), 'run')} in {self.folder}>"

    def _repr_html_(self) -> str:
        tables = [table.html() for table in self._printed()]
        return for_notebook(*tables, *self.side_effects, *phrases.left_outdated(self.outdated_figures))

    def _printed(self) -> list[Table]:
        table = self.detectable_table()
        if len(table.rows) > _PAIRS_PRINTED:
            note = f"The first {_PAIRS_PRINTED} of {len(table.rows):,}; detectable.md has all. {table.note}"
            table = replace(table, rows=table.rows[:_PAIRS_PRINTED], note=note)
        return [self.main_table(), table] if table.rows else [self.main_table()]

    def _named(self, names: Sequence[str] | None) -> Metrics:
        check_metrics(names or (), self.scores, self.app_metrics)
        if unchosen := [name for name in names or () if name not in self.all_metrics]:
            raise InputError(f"the metric '{unchosen[0]}' is worked out only if it is among report's `metrics`")
        return self.all_metrics if names is None else {name: self.all_metrics[name] for name in names}

    def _with_notes(self, table: Table, named: Metrics) -> Table:
        notes = [table.note]
        shown = {name: metric for name, metric in named.items() if name in set(self.means["metric"])}
        if lower := [metric.title for metric in shown.values() if metric.lower_is_better]:
            notes.append(f"Lower is better for {'; '.join(lower)}.")
        if self.headline and (target := self.target) and shown.keys() & TO_TARGET.keys():
            notes.append(f"The target is {self.scores[target.metric].title} {target.value:g}, {target.rule}.")
        elif self.headline and not self.target and named.keys() & TO_TARGET.keys():
            notes.append("These scores give no default target; --target sets one.")
        if self.is_synthetic:
            subject = detection.METRIC_FAMILY if self.headline in detection.METRICS else "Every score"
            notes.append(f"{subject} is on synthetic frames.")
        hints = [self.meaning(name) for name in shown]
        return replace(table, note=" ".join(notes), hints=[""] * (len(self.keys) + 1) + hints)
