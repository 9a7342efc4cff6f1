"""A comparison's report.html, and its exported figures."""

from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from fedcav_sim.reporting.charts import plain
from fedcav_sim.reporting.figures import Figures
from fedcav_sim.reporting.page import write_page
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.reporting.sweep_tables import run_line, variant_table
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.labels import label
from fedcav_sim.results.typeset import Table
from fedcav_sim.results.verdict import verdict

_SCRIPTS = ("sweep_tables.js", "sweep_view.js", "sweep.js")


def write_sweep_report(comparison: Comparison, export: bool = False) -> Comparison:
    """Write the page, and return the comparison with its `figures`.

    `export` writes the curves and the main metrics' charts as files. Those exported earlier are redrawn in any case.
    """
    runs = comparison.runs.to_dict("records")
    swept = [key for key in (*comparison.keys, "seed") if key in comparison.runs]
    curves = curve_charts(comparison)
    by_metric = metric_charts(comparison)
    charts = [*curves, *chain(*by_metric.values())]
    tables = {
        "main": comparison.main_table(),
        "detectable": comparison.detectable_table(),
        "variant": variant_table(comparison),
        "means": comparison.means_table(),
        "paired": comparison.paired_table(),
    }
    context = {
        "comparison": comparison,
        "scenarios": list(dict.fromkeys(label(run["name"]) for run in runs if run["status"] == "done")),
        "swept": {key: list(dict.fromkeys(label(run[key]) for run in runs)) for key in swept},
        "lead": verdict(comparison),
        "tables": tables,
        "curves": curves,
        "by_metric": by_metric,
        "cells": [run_line(comparison, run, swept) for run in runs],
    }
    data = {"tables": {name: _downloads(table) for name, table in tables.items() if table.rows}}
    write_page(comparison.folder, "sweep.html.jinja", _SCRIPTS, charts, data, context)
    asked = chain(curves, *(by_metric.get(name, []) for name in comparison.main_metrics)) if export else ()
    figures = Figures(comparison.folder)
    figures.update(charts, {chart.name for chart in asked})
    return replace(comparison, figures=figures.current, outdated_figures=figures.outdated)


def _downloads(table: Table) -> dict[str, Any]:
    """Return what a table's buttons save: the lines of its CSV file, without the empty columns, and its LaTeX."""
    figures = pd.DataFrame(list(table.records), dtype=object).dropna(axis="columns", how="all")
    lines = [list(map(plain, line)) for line in figures.itertuples(index=False)]
    return {"lines": [list(figures), *lines], "latex": table.latex()}
