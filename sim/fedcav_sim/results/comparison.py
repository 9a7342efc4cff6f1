"""Runs side by side: the statistics of a sweep, and the files that hold them."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, filterfalse, product
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.errors import InputError, read_text, reading
from fedcav.files import sync_tree
from fedcav_sim.results import estimates
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.estimates import ByFolder, Row, groups
from fedcav_sim.results.folder import Results, make_folder, write_table, write_text
from fedcav_sim.results.labels import NOT_SET, labels, setting_label
from fedcav_sim.results.measures import measure, measure_parts
from fedcav_sim.results.metrics import Metrics, app_metrics, check_metrics, compared_metrics, task_metrics
from fedcav_sim.results.phrases import caveats
from fedcav_sim.results.side_effects import side_effects
from fedcav_sim.results.statistics import estimate
from fedcav_sim.results.targets import TO_TARGET, Target, costs_to_reach, default_target
from fedcav_sim.results.validation import load_run

MANIFEST = "comparison.json"
_CSV_TABLES = ("runs", "means", "paired", "curves")


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    keys: dict[str, Any]
    """The swept dotted keys, and `variant` for a named variant. `seed` is the replicate."""
    folder: Path
    error: str | None = None
    """Why it has no results."""


def compare(
    folder: Path, cells: list[Cell], target: Target | None = None, metrics: Sequence[str] | None = None
) -> Comparison:
    """Write the cells' statistics and tables into `folder`, replacing earlier ones, and return them.

    Args:
        target: Default: a tenth worse than the best mean final score of any setting.
        metrics: Those of the main tables; empty for the usual ones. Default: the folder's last choice.

    Raises:
        InputError: For a cell whose folder is damaged, or two cells with the same keys.
    """
    if not cells:
        raise InputError(f"{folder}: there is no run to compare")
    runs = _swept_values(cells)
    keys = [key for key in runs[0] if key != "seed"]
    chosen = list(dict.fromkeys(_stored(folder, "metrics") if metrics is None else metrics))
    summaries = {}
    evaluations = {}
    for run, cell in zip(runs, cells, strict=True):
        place = Path(os.path.relpath(cell.folder.resolve(), folder.resolve())).as_posix()
        run |= {"folder": place, "status": "done" if cell.error is None else "failed", "error": cell.error}
        if cell.error is None:
            results = load_run(cell.folder)
            figures = _figures(results) | measure_parts(results, chosen)
            run |= {name: value for name, value in figures.items() if name not in run}
            summaries[place] = results.summary
            evaluations[place] = results.results.assign(moved_bytes=pd.col("down_bytes") + pd.col("up_bytes"))
    scores = task_metrics(*summaries.values())
    of_apps = {name: metric for name, metric in app_metrics(*summaries.values()).items() if name not in keys}
    check_metrics(metrics or (), scores, of_apps)
    asked = target and target.checked(scores)
    target = asked or _default_target(runs, keys, scores, evaluations)
    outcomes = dict.fromkeys(name for run in runs for name in run if name.startswith("outcomes."))
    notes: dict[str, list[str]] = {}
    for run in (run for run in runs if run["status"] == "done"):
        run |= {name: run.get(name, 0) for name in outcomes}
        if target and target.metric in summaries[run["folder"]]["metrics"]:
            run |= costs_to_reach(evaluations[run["folder"]], target, scores)
        for note in caveats(summaries[run["folder"]]):
            notes.setdefault(note, []).append(run["folder"])
    means = estimates.means(runs, keys, compared_metrics(scores, of_apps, chosen))
    paired = estimates.paired(runs, keys, compared_metrics(scores, of_apps, chosen))
    curves = estimates.curves(runs, keys, [*scores, *of_apps, "train_loss", "updates"], evaluations)
    tables = pd.DataFrame(runs), means, paired, curves
    followed = side_effects(folder, runs, keys)
    comparison = Comparison(folder, keys, scores, target, *tables, notes, chosen, of_apps, followed)
    _write_manifest(comparison, cells, asked)
    _write_tables(comparison)
    return comparison


def load_cells(folder: Path) -> tuple[list[Cell], Target | None]:
    """Return the cells and the target that `compare` was last given for this folder."""
    path = folder / MANIFEST
    with reading(path, json.JSONDecodeError):
        stored = json.loads(read_text(path))
    try:
        cells = [Cell(dict(cell["keys"]), folder / cell["folder"], cell["error"]) for cell in stored["cells"]]
        (key,) = (key for key in stored if key.startswith("target_"))
        return cells, None if stored[key] is None else Target(float(stored[key]), key.removeprefix("target_"))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not a list of cells as a sweep writes it ({error!r})") from None


def keep_earlier_tables(folder: Path, cells: list[Cell]) -> Path | None:
    """If the folder's tables hold a run that is not among `cells`, copy them to `earlier/N`, and return that folder."""
    try:
        stored, _ = load_cells(folder)
    except InputError:  # there are none, or none that can be read
        return None
    if {cell.folder for cell in stored if cell.error is None} <= {cell.folder for cell in cells}:
        return None
    kept = next(filterfalse(Path.exists, (folder / "earlier" / str(number) for number in count(1))))
    kept.mkdir(parents=True)
    typeset = [f"{name}.{form}" for name in ("main", "means", "paired", "target") for form in ("md", "tex")]
    for name in ("report.html", "published.csv", *(f"{name}.csv" for name in _CSV_TABLES), *typeset):
        with suppress(FileNotFoundError):
            shutil.copyfile(folder / name, kept / name)
    if (folder / "figures").is_dir():
        shutil.copytree(folder / "figures", kept / "figures")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    for cell in manifest["cells"]:
        cell["folder"] = f"../../{cell['folder']}"
    write_text(kept / MANIFEST, json.dumps(manifest, indent=1) + "\n")
    sync_tree(kept)
    return kept


def _swept_values(cells: list[Cell]) -> list[Row]:
    """Return every key for every cell. A key's values stay numbers if all are, and otherwise become text."""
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
    """Return what a run's own folder adds to its row of runs.csv."""
    scalars = {name: value for name, value in results.summary.items() if not isinstance(value, dict | list)}
    del scalars["task"]  # runs of different tasks have it as a key
    counts = {f"outcomes.{outcome}": number for outcome, number in results.summary["outcomes"].items()}
    return scalars | measure(results) | counts


def _default_target(runs: list[Row], keys: list[str], scores: Metrics, evaluations: ByFolder) -> Target | None:
    """Return the default target, for the first of the scores that any run has."""
    for name in scores:
        scored = [run for run in runs if pd.notna(run.get(name))]
        if finals := [estimate([run[name] for run in members]).mean for _, members in groups(scored, keys)]:
            firsts = [evaluations[run["folder"]].iloc[0] for run in scored]
            starts = [first[name] for first in firsts if first["sim_time_s"] == 0]
            return default_target(finals, name, scores, estimate(starts).mean)
    return None


def _stored(folder: Path, key: str) -> list[Any]:
    """Return a list of the folder's manifest. It is empty if there is no sound manifest."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        return list(json.loads((folder / MANIFEST).read_bytes())[key])
    return []


def _write_manifest(comparison: Comparison, cells: list[Cell], asked: Target | None) -> None:
    folder = make_folder(comparison.folder)
    places = zip(cells, comparison.runs["folder"], strict=True)
    listed = [{"keys": cell.keys, "folder": place, "error": cell.error} for cell, place in places]
    target = {f"target_{asked.metric if asked else next(iter(comparison.scores), '')}": asked and asked.value}
    manifest = json.dumps(target | {"metrics": comparison.metrics, "cells": listed}, indent=1, default=str)
    if _stored(folder, "cells") != json.loads(manifest)["cells"]:
        (folder / "published.csv").unlink(missing_ok=True)  # if not written again, it would be untrue
    write_text(folder / MANIFEST, f"{manifest}\n")


def _write_tables(comparison: Comparison) -> None:
    for name in _CSV_TABLES:
        write_table(comparison.folder / f"{name}.csv", getattr(comparison, name))
    tables = {"main": comparison.main_table(), "means": comparison.means_table()}
    tables["paired"] = comparison.paired_table(comparison.main_metrics)
    if comparison.target and comparison.headline:
        tables["target"] = comparison.means_table(list(TO_TARGET))
    if (detectable := comparison.detectable_table()).rows:
        tables["detectable"] = detectable
    for name, table in tables.items():
        write_text(comparison.folder / f"{name}.md", table.markdown())
        write_text(comparison.folder / f"{name}.tex", table.latex())
    for name, suffix in product({"target", "detectable"} - tables.keys(), ("md", "tex")):
        (comparison.folder / f"{name}.{suffix}").unlink(missing_ok=True)
