"""A comparison's report.html."""

from itertools import chain
from math import isnan
from urllib.parse import quote

from fedcav_sim.reporting import comparison_tables as digest
from fedcav_sim.reporting.charts import Chart
from fedcav_sim.reporting.comparison_result import Comparison
from fedcav_sim.reporting.page import FILE, write_page
from fedcav_sim.reporting.settings_diff import differing_settings
from fedcav_sim.results import phrases
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.measures import MEASURES
from fedcav_sim.results.typeset import Table


def write_sweep_page(comparison: Comparison, curves: list[Chart], by_metric: dict[str, list[Chart]]) -> None:
    runs = comparison.runs.to_dict("records")
    swept = [*comparison.keys, *["seed"] * ("seed" in comparison.runs)]
    write_page(
        comparison.folder,
        "sweep.html.jinja",
        ["sweep.js"],
        chain(curves, *by_metric.values()),
        {},
        name=comparison.folder.resolve().name,
        swept={key: list(dict.fromkeys(digest.label(run[key]) for run in runs)) for key in swept},
        lead=_lead(comparison, runs),
        failed=sum(run["status"] != "done" for run in runs),
        main=comparison.main_table(),
        means=comparison.means_table(),
        paired=comparison.paired_table(),
        variants=_variants(comparison, runs),
        notes=comparison.notes,
        curves=curves,
        metrics=[(MEASURES[metric].title, charts) for metric, charts in by_metric.items()],
        cells=[_cell(comparison, run, swept) for run in runs],
    )


def _lead(comparison: Comparison, runs: list[Row]) -> str:
    """It gives the range and claims no winner: the paired differences are the evidence."""
    settings = len(list(groups(runs, comparison.keys)))
    text = f"{phrases.counted(len(runs), 'run')} of {phrases.counted(settings, 'setting')}."
    metric, form, subject = (
        ("map50", ".3f", "mean final mAP50")
        if comparison.is_trained
        else ("lost_share", ".1%", "mean share of attempts lost")
    )
    rows = (
        comparison.means[comparison.means["metric"] == metric]
        .dropna(subset="mean")
        .sort_values("mean")
        .to_dict("records")
    )
    if rows:
        low, high = (
            f"{row['mean']:{form}} ({digest.setting_title({key: row[key] for key in comparison.keys})})"
            for row in (rows[0], rows[-1])
        )
        is_one = f"{rows[0]['mean']:{form}}" == f"{rows[-1]['mean']:{form}}"
        text += f" The {subject} " + (f"is {rows[0]['mean']:{form}}." if is_one else f"runs from {low} to {high}.")
    if not comparison.is_trained:
        return f"{text} Nothing was trained."
    return text + " Some runs were not trained." * any(run["status"] == "done" and isnan(run["map50"]) for run in runs)


def _variants(comparison: Comparison, runs: list[Row]) -> Table | None:
    """What sets the variants apart, from the scenarios of runs whose other keys are alike if possible."""
    if "variant" not in comparison.keys:
        return None
    done = [run for run in runs if run["status"] == "done"]
    others = [key for key in comparison.keys if key != "variant"]
    fullest_first = sorted((members for _, members in groups(done, others)), key=len, reverse=True)
    firsts = [members[0] for _, members in groups(list(chain(*fullest_first)), ["variant"])]
    differing = differing_settings([comparison.folder / run["folder"] for run in firsts])
    rows = [[key, *digest.labels(values)] for key, values in differing.items() if key not in ("seed", *others)]
    return (
        Table(["Setting", *(digest.label(run["variant"]) for run in firsts)], rows, 1 + len(firsts)) if rows else None
    )


def _cell(comparison: Comparison, run: Row, swept: list[str]) -> Row:
    has_page = (comparison.folder / run["folder"] / FILE).is_file()
    is_done = run["status"] == "done"
    figures = [
        f"mAP50 {run['map50']:.3f}" if is_done and comparison.is_trained and not isnan(run["map50"]) else "",
        f"{run['updates']:,.0f} of {run['attempts']:,.0f} attempts aggregated"
        if is_done
        else f"Failed: {run['error']}",
    ]
    return {
        "values": [digest.label(run[key]) for key in swept],
        "folder": run["folder"],
        "link": quote(f"./{run['folder']}/{FILE}") if is_done and has_page else None,
        "result": "; ".join(filter(None, figures)),
        "failed": not is_done,
    }
