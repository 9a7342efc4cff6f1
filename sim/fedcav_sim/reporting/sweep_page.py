"""A comparison's report.html, and its exported figures."""

from dataclasses import replace
from itertools import chain
from urllib.parse import quote

import pandas as pd

from fedcav_sim.reporting.figures import Figures
from fedcav_sim.reporting.page import FILE, write_page
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.differences import differing_settings
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.labels import label, labels, setting_title
from fedcav_sim.results.phrases import counted
from fedcav_sim.results.typeset import Table


def write_sweep_report(comparison: Comparison, export: bool = False) -> Comparison:
    """Write the page, and return the comparison with its `figures`.

    `export` writes the curves and the main metrics' charts as files. Those exported earlier are redrawn in any case.
    """
    runs = comparison.runs.to_dict("records")
    swept = [key for key in (*comparison.keys, "seed") if key in comparison.runs]
    curves = curve_charts(comparison)
    by_metric = metric_charts(comparison)
    context = {
        "comparison": comparison,
        "swept": {key: list(dict.fromkeys(label(run[key]) for run in runs)) for key in swept},
        "lead": _lead(comparison, runs),
        "variants": _variants(comparison, runs) if "variant" in swept else None,
        "curves": curves,
        "metrics": [(comparison.all_metrics[name].title, charts) for name, charts in by_metric.items()],
        "cells": [_cell(comparison, run, swept) for run in runs],
    }
    write_page(comparison.folder, "sweep.html.jinja", ["sweep.js"], chain(curves, *by_metric.values()), {}, context)
    asked = chain(curves, *(by_metric.get(name, []) for name in comparison.main_metrics)) if export else ()
    figures = Figures(comparison.folder)
    figures.update(chain(curves, *by_metric.values()), {chart.name for chart in asked})
    return replace(comparison, figures=figures.current, outdated_figures=figures.outdated)


def _lead(comparison: Comparison, runs: list[Row]) -> str:
    """Return the opening sentences. They give the range and name no winner: the paired differences are the evidence."""
    text = f"{counted(len(runs), 'run')} of {counted(len(list(groups(runs, comparison.keys))), 'setting')}."
    name = comparison.headline or next(iter(comparison.app_metrics), None)
    subject = f"final {comparison.all_metrics[name].title}" if name else "share of attempts lost"
    show = comparison.all_metrics[name].format if name else "{:.1%}".format
    means = comparison.means[comparison.means["metric"] == (name or "lost_share")].dropna(subset="mean")
    if rows := means.sort_values("mean").to_dict("records"):
        low, high = (show(row["mean"]) for row in (rows[0], rows[-1]))
        lowest, highest = (setting_title({key: row[key] for key in comparison.keys}) for row in (rows[0], rows[-1]))
        span = f"is {low}" if low == high else f"runs from {low} ({lowest}) to {high} ({highest})"
        text += f" The mean {subject} {span}."
    if not name:
        return f"{text} Nothing was trained."
    lacking = sum(run["status"] == "done" and pd.isna(run.get(name)) for run in runs)
    return f"{text} That leaves out {counted(lacking, 'run')} with no score." if lacking else text


def _variants(comparison: Comparison, runs: list[Row]) -> Table | None:
    """Return what sets the variants apart, from the scenarios of runs whose other keys are alike if possible."""
    done = [run for run in runs if run["status"] == "done"]
    others = [key for key in comparison.keys if key != "variant"]
    fullest_first = sorted((members for _, members in groups(done, others)), key=len, reverse=True)
    firsts = [members[0] for _, members in groups(list(chain(*fullest_first)), ["variant"])]
    differing = differing_settings([comparison.folder / run["folder"] for run in firsts])
    rows = [[key, *labels(values)] for key, values in differing.items() if key not in ("seed", *others)]
    return Table(["Setting", *(label(run["variant"]) for run in firsts)], rows, 1 + len(firsts)) if rows else None


def _cell(comparison: Comparison, run: Row, swept: list[str]) -> Row:
    """Return a run's row in the page's last table."""
    row = {"values": [label(run[key]) for key in swept], "folder": run["folder"], "failed": run["status"] != "done"}
    if row["failed"]:
        return row | {"link": None, "result": f"Failed: {run['error']}"}
    result = f"{run['updates']:,.0f} of {run['attempts']:,.0f} attempts aggregated"
    if (name := comparison.headline) and pd.notna(run[name]):
        result = f"{comparison.scores[name].title} {comparison.scores[name].format(run[name])}; {result}"
    has_page = (comparison.folder / run["folder"] / FILE).is_file()
    return row | {"link": quote(f"./{run['folder']}/{FILE}") if has_page else None, "result": result}
