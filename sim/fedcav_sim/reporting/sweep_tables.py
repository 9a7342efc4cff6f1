"""The tables that only a comparison's page has: its variants and its runs."""

import os
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import pandas as pd

from fedcav_sim.reporting.page import FILE
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.differences import differing_settings
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.labels import label, labels, setting_label
from fedcav_sim.results.outcomes import RUN_ENDED
from fedcav_sim.results.typeset import Table


class RunLine(NamedTuple):
    """A run's line in the page's last table."""

    values: list[str]
    """Of the swept keys."""
    folder: str
    link: str | None = None
    figures: dict[str, str] = {}
    """By their column's title."""
    error: str | None = None


def variant_table(comparison: Comparison) -> Table:
    """Return what each variant changes in the first, from runs whose other keys are alike if possible."""
    if "variant" not in comparison.keys:
        return Table([], [])
    done = [run for run in comparison.runs.to_dict("records") if run["status"] == "done"]
    others = [key for key in comparison.keys if key != "variant"]
    fullest_first = sorted((members for _, members in groups(done, others)), key=len, reverse=True)
    firsts = [members[0] for _, members in groups(list(chain(*fullest_first)), ["variant"])]
    differing = differing_settings([comparison.folder / run["folder"] for run in firsts])
    texts = {key: labels(values) for key, values in differing.items() if key not in ("seed", *others)}
    rows = [
        [
            label(run["variant"]),
            "; ".join(f"{key}: {own[at]}" for key, own in texts.items() if own[at] != own[0] or not at),
        ]
        for at, run in enumerate(firsts)
    ]
    header = ["Variant", "Settings"]
    note = "Each variant after the first lists only the settings in which it differs from that one."
    return Table(header, rows if texts else [], 2, note, [dict(zip(header, row, strict=True)) for row in rows])


def run_line(comparison: Comparison, run: Row, swept: list[str]) -> RunLine:
    """Return a row of runs.csv as the page shows it."""
    values = [label(run[key]) for key in swept]
    if run["status"] != "done":
        return RunLine(values, run["folder"], error=run["error"])
    figures = {}
    if name := comparison.headline:
        metric = comparison.scores[name]
        figures[metric.title] = metric.format(run[name]) if pd.notna(run[name]) else "–"
    under_way = run.get(f"outcomes.{RUN_ENDED}", 0)
    counts = {"Attempts": run["attempts"], "Aggregated": run["updates"]}
    counts |= {"Lost": run["attempts"] - run["updates"] - under_way, "Under way": under_way}
    figures |= {title: f"{count:,.0f}" for title, count in counts.items()}
    return RunLine(values, run["folder"], _link(comparison.folder, run, swept), figures)


def _link(folder: Path, run: Row, swept: list[str]) -> str | None:
    """Return the address of a run's page, if it has one. Its query tells cell.js the run's keys and the way back."""
    place = folder / run["folder"]
    if not (place / FILE).is_file():
        return None
    back = Path(os.path.relpath(folder.resolve(), place.resolve())).as_posix()
    query = urlencode({"cell": setting_label({key: run[key] for key in swept}), "sweep": back})
    return f"{quote(f'./{run["folder"]}/{FILE}')}?{query}"
