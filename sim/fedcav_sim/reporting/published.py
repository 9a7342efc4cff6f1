"""A study's results beside the figures that its paper gives."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from fedcav_sim.reporting.comparison import Cell
from fedcav_sim.reporting.comparison_tables import setting_label
from fedcav_sim.results.folder import load_results, write_table
from fedcav_sim.scenario.grid import Published


def beside_published(folder: Path, cells: list[Cell], figures: list[Published], source: str | None) -> str:
    """Write published.csv, and return it as text. It is empty if no figure belongs to any of these cells."""
    rows = []
    for figure in figures:
        scores = defaultdict(list)
        for cell in cells:
            if cell.error is None and figure.where.items() <= cell.keys.items():
                setting = setting_label({key: value for key, value in cell.keys.items() if key != "seed"})
                scores[setting].append(_map50(cell.folder, figure.tested_on))
        rows += [
            (setting, figure.tested_on or "all", len(own), round(float(np.mean(own)), 3), figure.map50)
            for setting, own in scores.items()
        ]
    if not rows:
        return ""
    table = pd.DataFrame(rows, columns=["setting", "test images", "runs", "map50", "published"])
    write_table(folder / "published.csv", table)
    caveat = "They are comparable only if the dataset is the whole one, and the first weights are the paper's."
    return f"Beside the figures of {source or 'the paper'}. {caveat}\n{table.to_string(index=False)}"


def _map50(folder: Path, part: str | None) -> float:
    results = load_results(folder)
    if part is None:
        return float(results.summary["map50"])
    scores = results.slices["map50"][results.slices["attribute"] + "=" + results.slices["value"] == part]
    return float(scores.iloc[-1]) if len(scores) else np.nan
