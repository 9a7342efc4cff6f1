"""The charts of a comparison."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched
from math import ceil

import numpy as np
import pandas as pd

from fedcav_sim.reporting.charts import TIME, Chart, Colours, differences, lines, means_by_value, with_level
from fedcav_sim.reporting.palette import INK, SERIES, ramp
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.estimates import Row, beyond_chance, groups
from fedcav_sim.results.labels import key_in_a_sentence, key_title, label, leading_key, setting_label, setting_title
from fedcav_sim.results.metrics import derived_metrics, scale_of, titled

_BESIDE_THE_BASELINE = 4  # series in each chart, where they are too many for one


def curve_charts(comparison: Comparison) -> list[Chart]:
    """Return the headline metric over time; or else an app's main metrics, and the updates."""
    if name := comparison.headline:
        return _curves(comparison, name, _title(comparison, name), "curves")
    of_app = [name for name in comparison.main_metrics if name in comparison.app_metrics]
    charts = [chart for name in of_app for chart in _curves(comparison, name, name, f"{name} curves")]
    return [*charts, *_curves(comparison, "updates", "Updates aggregated", "curves")]


def _curves(comparison: Comparison, metric: str, title: str, stem: str) -> list[Chart]:
    """Return a metric over time, on one y axis, with the line of its target if it has one.

    The leading key tells the curves apart. Each setting of the others gets a chart.
    """
    leading = leading_key(comparison.runs.to_dict("records"), comparison.keys)
    inner = [leading] if leading else []
    curves = comparison.curves[comparison.curves["metric"] == metric]
    target = comparison.target.value if comparison.target and comparison.target.metric == metric else None
    span = _span(curves, comparison.keys, target)
    charts: list[Chart] = []
    for held, own in groups(curves.to_dict("records"), [key for key in comparison.keys if key != leading]):
        points = [{"series": _series(row, inner), "x": row["sim_time_s"]} | _estimate(row, "y") for row in own]
        for part, rows, colours in _parts(comparison, inner, points):
            spec = lines(rows, TIME, title, colours, span=span)
            spec = spec if target is None else with_level(spec, target, f"target {target:g}")
            name = _slug(f"{stem} {setting_label(held)}"[:80] + f" {part}").strip("-")
            name += f"-{len(charts) + 1}" if name.lower() in [chart.name.lower() for chart in charts] else ""
            charts.append(Chart(name, titled(setting_title(held) or f"{title} over time", part), spec))
    return charts


def _span(curves: pd.DataFrame, keys: Sequence[str], target: float | None) -> tuple[float, float] | None:
    """Return the y axis that all the curves share. It starts at 0 unless that would leave most of it empty."""
    if not curves["mean"].min() >= 0:
        return None
    top = _largest(curves[["mean", "high"]])
    bottom = max(0, curves[["mean", "low"]].min(axis=None))
    if all(len(own) > 1 for _, own in groups(curves.to_dict("records"), keys)):
        top = min(1.5 * _largest(curves["mean"]), top)  # a band may run off the chart, but a bar may not
    levels = [bottom, top] if target is None else [bottom, top, target]
    is_high = max(levels) / 2 < min(levels) < max(levels)
    return (float(min(levels) if is_high else min(0, *levels)), float(max(levels))) if top else None


def metric_charts(comparison: Comparison) -> dict[str, list[Chart]]:
    """Return, for each metric, its means against each key, then its paired differences along each."""
    charts = {
        metric: [
            chart for draw in (_means, _paired) for key in comparison.keys for chart in draw(comparison, metric, key)
        ]
        for metric in dict.fromkeys(comparison.means["metric"])
    }
    return {metric: own for metric, own in charts.items() if own}


def _means(comparison: Comparison, metric: str, key: str) -> Iterator[Chart]:
    means = comparison.means[comparison.means["metric"] == metric]
    name, base_unit, *_ = comparison.all_metrics[metric]
    others = [other for other in comparison.keys if other != key]
    divisor, unit = scale_of(base_unit, _largest(means[["mean", "at_least"]]))
    points = [
        {"series": _series(row, others), "x": row[key], "at_least": row["at_least"] / divisor}
        | _estimate(row, "y", divisor)
        for row in means.to_dict("records")
    ]
    note = "A hollow triangle is a lower bound: a seed never reached the target." if means["missed"].any() else ""
    for part, rows, colours in _parts(comparison, others, points):
        spec = means_by_value(rows, key_title(key), titled(_title(comparison, metric), unit), colours)
        heading = titled(f"{name} by {key_in_a_sentence(key)}", part)
        yield Chart(_name(metric, "by", key, part), heading, spec, note)


def _paired(comparison: Comparison, metric: str, key: str) -> Iterator[Chart]:
    paired = comparison.paired
    pairs = paired[paired["planned"] & (paired["metric"] == metric) & (paired["key"] == key)]
    known = pairs.dropna(subset="mean")
    others = [other for other in comparison.keys if other != key]
    divisor, unit = scale_of(comparison.all_metrics[metric].unit, _largest(known["mean"]))
    title = titled(f"Δ {_title(comparison, metric)}", unit.replace("%", "points"))
    shares_baseline = pairs["baseline"].nunique() == 1 < pairs["value"].nunique()
    points = [
        {
            "series": _series(row, others),
            "label": label(row["value"]) + ("" if shares_baseline else f" − {label(row['baseline'])}"),
            "clear": "yes" if beyond_chance(row) else "no",
        }
        | _estimate(row, "x", divisor)
        for row in known.to_dict("records")
    ]
    unknown = len(pairs) - len(known)
    note = f"{unknown} of the {len(pairs)} differences have no value; the table says why." if unknown else ""
    for part, rows, colours in _parts(comparison, others, points):
        spec = differences(rows, title, colours, label(pairs["baseline"].iloc[0]) if shares_baseline else "")
        heading = titled(f"Paired differences along {key_in_a_sentence(key)}", part)
        yield Chart(_name(metric, "paired", key, part), heading, spec, note)


def _parts(comparison: Comparison, keys: Sequence[str], rows: list[Row]) -> Iterator[tuple[str, list[Row], Colours]]:
    """Yield the rows of each chart that these series need, after its number in words and before their colours.

    A series has the same colour in every chart. Numbers get shades in their order. Names that are too many to tell
    apart are dealt into several charts, each with the first for comparison.
    """
    settings = [setting for setting, _ in groups(comparison.runs[list(keys)].to_dict("records") or [{}], keys)]
    is_ordered = len(keys) == 1 and pd.api.types.is_numeric_dtype(comparison.runs[keys[0]])
    if is_ordered:
        settings.sort(key=lambda setting: setting[keys[0]])
    first, *rest = names = [_series(setting, keys) for setting in settings]
    if is_ordered or len(names) <= len(SERIES):
        parts = [dict(zip(names, ramp(len(names)) if is_ordered else SERIES, strict=False))]
    else:
        size = ceil(len(rest) / ceil(len(rest) / _BESIDE_THE_BASELINE))
        parts = [{first: INK} | dict(zip(own, SERIES[1:], strict=False)) for own in batched(rest, size, strict=False)]
    for number, colours in enumerate(parts, 1):
        if own := [row for row in rows if row["series"] in colours]:
            yield f"part {number}" if len(parts) > 1 else "", own, colours


def _title(comparison: Comparison, metric: str) -> str:
    title = comparison.all_metrics[metric].title
    if comparison.is_synthetic and metric in derived_metrics(comparison.scores):
        return f"{title}, synthetic"  # more would not fit along an axis
    return f"{title}, synthetic frames" if comparison.is_synthetic and metric in comparison.scores else title


def _largest(values: pd.DataFrame | pd.Series) -> float:
    """Return the largest size of the finite values, or 0."""
    return float(np.nan_to_num(values.abs().to_numpy(float), posinf=0).max(initial=0))


def _estimate(row: Row, field: str, divisor: float = 1) -> Row:
    return {field: row["mean"] / divisor, "low": row["low"] / divisor, "high": row["high"] / divisor}


def _series(row: Row, keys: Sequence[str]) -> str:
    return setting_title({key: row[key] for key in keys}) or "mean"


def _name(*words: str) -> str:
    return "-".join(_slug(word) for word in words if word)


def _slug(key: str) -> str:
    return re.sub(r"\W+", "-", key)
