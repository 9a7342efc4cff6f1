"""Reads a run for its report, and refuses a folder that has been damaged."""

from math import inf, nan
from pathlib import Path

import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.results import classification, detection
from fedcav_sim.results.folder import TEXT_COLUMNS, Results, load_results

_COLUMNS = {
    "results": "version sim_time_s updates down_bytes up_bytes energy_j",
    "attempts": "vehicle start_s end_s staleness down_bytes up_bytes download_s train_s upload_s parked_s uncovered_s "
    "radio_j compute_j images outcome",
    "vehicles": "vehicle images_held attempts aggregated device",
    "sites": "down_bytes up_bytes site",
}
_SUMMARY_KEYS = (
    "name sim_time_s model_versions outcomes down_bytes up_bytes metered_bytes energy_j synthetic_data vehicles mode "
    "algorithm notes libraries"
)


def load_run(folder: Path) -> Results:
    """Read a finished run. It is refused if its files lack what a report shows, or disagree with each other."""
    results = load_results(folder)
    summary = results.summary
    if absent := [name for name in (*_SUMMARY_KEYS.split(), *summary["metrics"]) if name not in summary]:
        raise InputError(f"{folder / 'summary.json'}: lacks {', '.join(absent)}")
    listed = _COLUMNS | {task.TASK: task.COLUMNS for task in (detection, classification)}.get(summary["task"], {})
    needed = {name: columns.split() for name, columns in listed.items()}
    needed["results"] += summary["metrics"]
    for name, columns in needed.items():
        _check_columns(getattr(results, name), columns, folder / f"{name}.csv")
    for name, count in {"attempts": sum(summary["outcomes"].values()), "vehicles": summary["vehicles"]}.items():
        rows = len(getattr(results, name))
        if rows != count:
            raise InputError(f"{folder / f'{name}.csv'}: has {rows} rows, but summary.json counts {count}")
    path = folder / "attempts.csv"
    has_gaps = results.attempts[needed["attempts"]].drop(columns="staleness").isin([nan, inf]).any()
    if has_gaps.any():
        raise InputError(f"{path}: {', '.join(has_gaps.index[has_gaps])} should have a finite value in every row")
    if not results.attempts["vehicle"].isin(range(summary["vehicles"])).all():
        raise InputError(f"{path}: names a vehicle that is not among the {summary['vehicles']} of summary.json")
    return results


def _check_columns(table: pd.DataFrame, columns: list[str], path: Path) -> None:
    if absent := [column for column in columns if column not in table]:
        raise InputError(f"{path}: has no column {', '.join(absent)}")
    wrong = [name for name in table[columns].select_dtypes(exclude="number") if name not in TEXT_COLUMNS]
    if wrong and len(table):
        raise InputError(f"{path}: {', '.join(wrong)} should hold only numbers")
