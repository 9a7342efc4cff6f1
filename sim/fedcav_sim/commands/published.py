"""A sweep's published.csv: its results beside the figures that a paper gives."""

from pathlib import Path

import numpy as np
import pandas as pd

from fedcav_sim.results.comparison import Cell
from fedcav_sim.results.folder import load_results, write_table
from fedcav_sim.results.labels import setting_label
from fedcav_sim.scenario.grid import PublishedEffect, SweepSettings


def write_published(folder: Path, cells: list[Cell], settings: SweepSettings) -> str:
    """Write published.csv, and return it as text. It is empty if no figure belongs to any of these cells."""
    if settings.published_effect:
        return _write_effect(folder, cells, settings.published_effect, settings.source or "the paper")
    rows = []
    for figure in settings.published:
        scores: dict[str, list[float]] = {}
        for cell in cells:
            if cell.error is None and figure.where.items() <= cell.keys.items():
                setting = setting_label({key: value for key, value in cell.keys.items() if key != "seed"})
                scores.setdefault(setting, []).append(_final_score(cell.folder, "map50", figure.tested_on))
        for setting, own in scores.items():
            rows.append((setting, figure.tested_on or "all", len(own), round(float(np.mean(own)), 3), figure.map50))
    if not rows:
        return ""
    table = pd.DataFrame(rows, columns=["setting", "test images", "runs", "map50", "published"])
    write_table(folder / "published.csv", table)
    caveat = "They are comparable only if the dataset is the whole one, and the first weights are the paper's."
    return f"Beside the figures of {settings.source or 'the paper'}. {caveat}\n{table.to_string(index=False)}"


def _write_effect(folder: Path, cells: list[Cell], effect: PublishedEffect, source: str) -> str:
    """Write and return the rows of paired.csv for the effect's key and the headline metric, beside the finding."""
    finished = [cell for cell in cells if cell.error is None and effect.key in cell.keys]
    if len({str(cell.keys[effect.key]) for cell in finished}) < 2:
        return ""
    metric = next(iter(load_results(finished[0].folder).summary["metrics"]))
    paired = pd.read_csv(folder / "paired.csv", dtype={"baseline": str, "value": str})
    paired = paired[(paired["key"] == effect.key) & (paired["metric"] == metric)]
    if paired.empty:
        return ""
    others = [key for key in finished[0].keys if key not in (effect.key, "seed")]
    table = paired[[*others, "baseline", "value", "n", "mean", "low", "high"]].round(3).assign(published=effect.finding)
    table = table.rename(columns={"baseline": "from", "value": "to", "n": "seeds", "mean": "difference"})
    write_table(folder / "published.csv", table)
    title = f"The effect of {effect.key} on {metric}, with its paired 95 % interval, beside the finding of {source}."
    return f"{title} Their sizes are comparable only at the paper's scale.\n{table.to_string(index=False, na_rep='')}"


def _final_score(folder: Path, metric: str, part: str | None) -> float:
    """Return a run's last value of the metric, on all of its test set or on a part such as `light=night`, or NaN."""
    results = load_results(folder)
    rows = [results.summary]
    if part:
        rows = [row for row in results.slices.to_dict("records") if f"{row['attribute']}={row['value']}" == part]
    return rows[-1].get(metric, np.nan) if rows else np.nan
