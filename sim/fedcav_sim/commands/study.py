"""A tuning study's folder: what the study was made from, its trials so far, and the best scenario among them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.errors import InputError, read_text, reading
from fedcav.files import sync
from fedcav_sim.commands.resume import differences
from fedcav_sim.commands.search import Trial
from fedcav_sim.results.folder import refuse_if_taken, write_table, write_text
from fedcav_sim.results.labels import label
from fedcav_sim.results.metrics import Metric
from fedcav_sim.results.phrases import counted
from fedcav_sim.results.typeset import Table, for_notebook
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.scenario.space import SearchSpace

_FILE = "study.json"
_BEST_SHOWN = 5
_MOST_CHANGES_SHOWN = 12
_MOST_ERRORS_SHOWN = 3


def refuse_if_foreign(folder: Path) -> None:
    """Refuse a folder that is neither new, nor empty, nor a study's."""
    if not (folder / _FILE).is_file():
        refuse_if_taken(folder)


@dataclass(repr=False)
class Study:
    """What `tune` found. Printing it gives what the command prints.

    Attributes:
        column: The name of the metric that is optimised.
        made_from: Tables of all that the scores depend on: the settings first, then the code and the inputs.
    """

    folder: Path
    space: SearchSpace
    column: str
    metric: Metric
    made_from: list[dict[str, Any]]
    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ranked(self) -> list[Trial]:
        """The complete trials, the best first."""
        sign = 1 if self.metric.lower_is_better else -1
        return sorted((one for one in self.trials if one.score is not None), key=lambda one: sign * (one.score or 0))

    @property
    def best(self) -> Trial | None:
        """The trial whose values are in best.yaml. None if no trial is complete."""
        return next(iter(self.ranked), None)

    @property
    def table(self) -> pd.DataFrame:
        """The rows of trials.csv."""
        rows = [
            {"trial": trial.number, "status": trial.status}
            | {key: _as_cell(trial.values, key) for key in self.space.searched}
            | {self.column: trial.score, "evaluations": sum(map(len, trial.curves))}
            | {"wall_time_s": trial.wall_time_s, "failure": trial.error}
            for trial in self.trials
        ]
        return pd.DataFrame(rows, dtype=object).infer_objects()

    def load(self) -> None:
        """Take up the trials that the folder holds. They are refused if anything that made them has changed."""
        if not (path := self.folder / _FILE).exists():
            return
        with reading(path, ValueError, KeyError, TypeError):
            stored = json.loads(read_text(path))
            before = stored["made_from"]
            self.trials = [Trial(**trial) for trial in stored["trials"]]
        now = json.loads(json.dumps(self.made_from))
        changes = differences(before[0], now[0])
        changes = changes or [change for pair in zip(before, now, strict=False) for change in differences(*pair)]
        if changes:
            listed = "\n  ".join(list(dict.fromkeys(changes))[:_MOST_CHANGES_SHOWN])
            raise InputError(
                f"{self.folder}: this study cannot go on, since these have changed:\n  {listed}\n"
                "The folder is left as it is. To start afresh, name a new one with --out."
            )

    def save(self) -> None:
        """Write the study's state, trials.csv and best.yaml."""
        stored = {"made_from": self.made_from, "trials": [asdict(trial) for trial in self.trials]}
        write_text(self.folder / _FILE, json.dumps(stored))
        sync(self.folder / _FILE)
        write_table(self.folder / "trials.csv", self.table)
        if self.best:
            write_text(
                self.folder / "best.yaml", scenario_yaml(self.space.scenario_with(self.best.values, "test").validate())
            )

    def __repr__(self) -> str:
        statuses = [trial.status for trial in self.trials]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
        return f"{counted(len(self.trials), 'trial')}: {counts}."

    def __str__(self) -> str:
        errors = {trial.error: f"  trial {trial.number}: {trial.error}" for trial in self.trials[::-1] if trial.error}
        lines = [repr(self), *list(errors.values())[::-1][:_MOST_ERRORS_SHOWN], *self.notes]
        if any(trial.status == "pruned" for trial in self.trials):
            lines.insert(1, "A pruned trial was stopped early, because it was behind the others.")
        if not self.best:
            return "\n".join([*lines, "No trial is complete, so there is no best.yaml."])
        return "\n".join(
            [str(self._best_table()), "", *lines, f"The best, to run on the test set: {self.folder / 'best.yaml'}"]
        )

    def _repr_html_(self) -> str:
        return for_notebook(self._best_table().html(), repr(self), *self.notes)

    def _best_table(self) -> Table:
        """The best trials, and the scenario as it stands for comparison."""
        own = self.space.own_values()
        shown = self.ranked[:_BEST_SHOWN]
        shown += [trial for trial in self.trials if trial.values == own and trial not in shown]
        rows = [
            [
                f"{trial.number}{' (as it stands)' * (trial.values == own)}",
                *(label(trial.values[key]) if key in trial.values else "" for key in self.space.searched),
                trial.status if trial.score is None else self.metric.format(trial.score),
            ]
            for trial in shown
        ]
        seeds = self.space.seeds
        mean = f", as a mean over seeds {', '.join(map(str, seeds))}" * (len(seeds) > 1)
        note = f"On the validation set{mean}. {'Lower' if self.metric.lower_is_better else 'Higher'} is better."
        return Table(["Trial", *self.space.searched, self.metric.title], rows, note=note)


def _as_cell(values: dict[str, Any], key: str) -> object:
    """Return a value for trials.csv: nothing if the trial has no such key, and JSON for what is not plain."""
    if key not in values:
        return None
    return values[key] if isinstance(values[key], str | int | float) else json.dumps(values[key])
