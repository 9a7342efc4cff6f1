"""What a comparison of runs found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedcav_sim.reporting import comparison_tables as digest
from fedcav_sim.results import phrases
from fedcav_sim.results.measures import MEASURES, check_metrics
from fedcav_sim.results.typeset import Table, for_notebook

_TRAINED = ("map50", "updates", "lost_share", "moved_bytes", "fairness", "time_to_target_s")
_UNTRAINED = ("model_versions", "updates", "lost_share", "moved_bytes", "energy_j", "fairness")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Each table is the CSV file of its name. Printing it gives the main table."""

    folder: Path
    keys: list[str]
    """The swept keys, without `seed`."""
    target_map50: float | None
    target_rule: str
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
    def is_trained(self) -> bool:
        return bool((self.means["metric"] == "map50").any())

    @property
    def is_synthetic(self) -> bool:
        """Whether any mAP is that of the camera's frames."""
        return self.is_trained and bool(self.runs["synthetic_data"].eq(True).any())

    @property
    def main_metrics(self) -> Sequence[str]:
        return self.metrics or (_TRAINED if self.is_trained else _UNTRAINED)

    def main_table(self) -> Table:
        table = self.means_table(self.main_metrics)
        absent = [name for name in self.metrics if name not in set(self.means["metric"])]
        return replace(table, note=table.note + f" No run has {', '.join(absent)}." * bool(absent))

    def means_table(self, metrics: Sequence[str] = tuple(MEASURES)) -> Table:
        check_metrics(metrics)
        return self._noted(digest.means_table(self.means, self.runs.to_dict("records"), self.keys, metrics))

    def paired_table(self, metrics: Sequence[str] = tuple(MEASURES)) -> Table:
        check_metrics(metrics)
        return self._noted(digest.paired_table(self.paired, self.keys, metrics))

    def __str__(self) -> str:
        return "\n".join([self.main_table().text(), *phrases.left_outdated(self.outdated_figures)])

    def __repr__(self) -> str:
        return f"<Comparison of {phrases.counted(len(self.runs), 'run')} in {self.folder}>"

    def _repr_html_(self) -> str:
        return for_notebook(self.main_table().html(), *phrases.left_outdated(self.outdated_figures))

    def _noted(self, table: Table) -> Table:
        notes = [table.note]
        if self.is_trained and self.target_map50:
            notes.append(f"The target is mAP50 {self.target_map50:g}, {self.target_rule}.")
        if self.is_synthetic:
            notes.append("mAP is on synthetic frames.")
        return replace(table, note=" ".join(notes))
