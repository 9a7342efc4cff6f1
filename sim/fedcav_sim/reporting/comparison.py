"""Runs side by side: the statistics of a sweep, and the files that hold them."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.errors import InputError, read_text, reading
from fedcav_sim.reporting.comparison_result import Comparison
from fedcav_sim.reporting.comparison_tables import NOT_SET, labels, setting_label
from fedcav_sim.reporting.figures import Figures
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.reporting.sweep_page import write_sweep_page
from fedcav_sim.results import estimates
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.files import load_run
from fedcav_sim.results.folder import Results, write_table, write_text
from fedcav_sim.results.measures import MEASURES, TO_TARGET, check_metrics, costs_to_reach, measure, progress
from fedcav_sim.results.phrases import caveats
from fedcav_sim.results.statistics import estimate

__all__ = ["MANIFEST", "Cell", "Comparison", "check_target", "compare", "load_cells"]

MANIFEST = "comparison.json"
_SHARE_OF_BEST = 0.9


@dataclass(frozen=True)
class Cell:
    keys: dict[str, Any]
    """The swept dotted keys, and `variant` for a named variant. `seed` is the replicate."""
    folder: Path
    error: str | None = None
    """Why it has no results."""


def compare(
    folder: Path,
    cells: list[Cell],
    target_map50: float | None = None,
    metrics: Sequence[str] | None = None,
    figures: bool = False,
) -> Comparison:
    """Write the cells' statistics, tables and report into `folder`, replacing earlier ones.

    Args:
        target_map50: Default: 90 % of the highest mean final mAP50 of any setting.
        metrics: Of the main tables and the figures; empty for the usual ones. Default: the folder's last choice.
        figures: Export those metrics' charts. Figures that were exported earlier are redrawn in any case.

    Raises:
        InputError: For a cell whose folder is damaged, or two cells with the same keys.
    """
    if not cells:
        raise InputError(f"{folder}: there is no run to compare")
    check_target(target_map50)
    earlier, stored_metrics = _stored(folder)
    check_metrics(metrics := list(dict.fromkeys(stored_metrics if metrics is None else metrics)))
    runs = _swept_values(cells)
    keys = [key for key in runs[0] if key != "seed"]
    evaluations = {}
    notes: dict[str, list[str]] = {}
    for run, cell in zip(runs, cells, strict=True):
        place = Path(os.path.relpath(cell.folder.resolve(), folder.resolve())).as_posix()
        run |= {"folder": place, "status": "done" if cell.error is None else "failed", "error": cell.error}
        if cell.error is None:
            results = load_run(cell.folder)
            run |= {name: value for name, value in _figures(results).items() if name not in run}
            evaluations[place] = progress(results)
            for note in caveats(results.summary):
                notes.setdefault(note, []).append(place)
    outcomes = dict.fromkeys(name for run in runs for name in run if name.startswith("outcomes."))
    target = target_map50 or _default_target(runs, keys)
    for run in runs:
        if run["status"] == "done":
            run |= {name: run.get(name, 0) for name in outcomes}
            run |= costs_to_reach(evaluations[run["folder"]], target) if target else {}
    rule = "as asked" if target_map50 else f"{_SHARE_OF_BEST:.0%} of the best mean final mAP50"
    tables = estimates.means(runs, keys), estimates.paired(runs, keys), estimates.curves(runs, keys, evaluations)
    comparison = Comparison(folder, keys, target, rule, pd.DataFrame(runs), *tables, notes, metrics)
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
    listed = [
        {"keys": cell.keys, "folder": run["folder"], "error": cell.error} for cell, run in zip(cells, runs, strict=True)
    ]
    manifest = json.dumps({"target_map50": target_map50, "metrics": metrics, "cells": listed}, indent=1, default=str)
    if earlier != json.loads(manifest)["cells"]:  # these may not be written again, and would then be untrue
        for name in ("published.csv", "target.md", "target.tex"):
            (folder / name).unlink(missing_ok=True)
    write_text(folder / MANIFEST, f"{manifest}\n")
    _write_tables(comparison)
    return _draw(comparison, figures)


def check_target(target_map50: float | None) -> None:
    if target_map50 is not None and not 0 < target_map50 <= 1:
        raise InputError(f"the target mAP50 should be above 0 and at most 1, not {target_map50}")


def load_cells(folder: Path) -> tuple[list[Cell], float | None]:
    """The cells and the target that `compare` was last given for this folder."""
    path = folder / MANIFEST
    with reading(path, json.JSONDecodeError):
        stored = json.loads(read_text(path))
    try:
        cells = [Cell(dict(cell["keys"]), folder / cell["folder"], cell["error"]) for cell in stored["cells"]]
        return cells, stored["target_map50"] and float(stored["target_map50"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not a list of cells as a sweep writes it ({error!r})") from None


def _swept_values(cells: list[Cell]) -> list[Row]:
    """Every key for every cell. A key's values stay numbers if all are, and otherwise become text."""
    rows: list[Row] = [{} for _ in cells]
    for key in dict.fromkeys(key for cell in cells for key in cell.keys):
        values = [cell.keys.get(key, NOT_SET) for cell in cells]
        numeric = all(type(value) in (int, float) for value in values)
        for row, value in zip(rows, values if numeric else labels(values), strict=True):
            row[key] = value
    for setting, same in groups(rows, list(rows[0])):
        if len(same) > 1:
            folders = ", ".join(str(cell.folder) for cell, row in zip(cells, rows, strict=True) if row == setting)
            raise InputError(f"{folders}: have the same keys ({setting_label(setting)}), so they are not replicates")
    return rows


def _figures(results: Results) -> Row:
    scalars = {name: value for name, value in results.summary.items() if not isinstance(value, dict | list)}
    counts = {f"outcomes.{outcome}": count for outcome, count in results.summary["outcomes"].items()}
    return scalars | measure(results) | counts


def _default_target(runs: list[Row], keys: list[str]) -> float | None:
    scored = [run for run in runs if run.get("map50") is not None]
    best = max((estimate([run["map50"] for run in members]).mean for _, members in groups(scored, keys)), default=0)
    return float(f"{_SHARE_OF_BEST * best:.3g}") or None


def _stored(folder: Path) -> tuple[Any, list[str]]:
    """The cells and the metrics of the folder's manifest, if it has a sound one."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((folder / MANIFEST).read_bytes())
        return stored["cells"], [name for name in stored.get("metrics", []) if name in MEASURES]
    return None, []


def _write_tables(comparison: Comparison) -> None:
    folder = comparison.folder
    for name in ("runs", "means", "paired", "curves"):
        write_table(folder / f"{name}.csv", getattr(comparison, name))
    tables = {
        "main": comparison.main_table(),
        "means": comparison.means_table(),
        "paired": comparison.paired_table(comparison.main_metrics),
    }
    if comparison.is_trained:
        tables["target"] = comparison.means_table(list(TO_TARGET))
    for name, table in tables.items():
        write_text(folder / f"{name}.md", table.markdown())
        write_text(folder / f"{name}.tex", table.latex())


def _draw(comparison: Comparison, export: bool) -> Comparison:
    curves, by_metric, figures = curve_charts(comparison), metric_charts(comparison), Figures(comparison.folder)
    write_sweep_page(comparison, curves, by_metric)
    asked = chain(curves, *(by_metric.get(metric, []) for metric in comparison.main_metrics)) if export else ()
    figures.update(chain(curves, *by_metric.values()), {chart.name for chart in asked})
    return replace(comparison, figures=figures.current, outdated_figures=figures.outdated)
