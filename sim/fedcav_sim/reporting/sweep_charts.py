"""The charts of a comparison."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fedcav_sim.reporting.charts import TIME, Chart, differences, lines, means_by_value
from fedcav_sim.reporting.palette import SERIES, ramp
from fedcav_sim.results.comparison_result import Comparison
from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.labels import key_title, label, setting_label, setting_title
from fedcav_sim.results.metrics import derived_metrics, scale_of, titled


def curve_charts(comparison: Comparison) -> list[Chart]:
    """Return the headline metric over time; or else an app's main metrics, and the updates."""
    if name := comparison.headline:
        return _curves(comparison, name, _title(comparison, name), "curves")
    of_app = [name for name in comparison.main_metrics if name in comparison.app_metrics]
    charts = [chart for name in of_app for chart in _curves(comparison, name, name, f"{name} curves")]
    return [*charts, *_curves(comparison, "updates", "Updates aggregated", "curves")]


def _curves(comparison: Comparison, metric: str, title: str, stem: str) -> list[Chart]:
    """Return a metric over time, on one y axis.

    One key tells the curves apart, a key of names if there is one. Each setting of the others gets a chart.
    """
    keys = comparison.keys
    inner = sorted(keys, key=lambda key: not _is_numeric(comparison, key))[-1:]
    curves = comparison.curves[comparison.curves["metric"] == metric]
    points = curves.to_dict("records")
    charts: list[Chart] = []
    top = _largest(curves[["mean", "high"]]) if curves["mean"].min() >= 0 else 0
    if all(len(own) > 1 for _, own in groups(points, keys)):  # a band may run off the chart, but a bar may not
        top = min(1.5 * _largest(curves["mean"]), top)
    for held, own in groups(points, [key for key in keys if key not in inner]):
        rows = [{"series": _series(row, inner), "x": row["sim_time_s"]} | _estimate(row, "y") for row in own]
        spec = lines(rows, TIME, title, _colours(comparison, inner), top=top)
        name = _slug(f"{stem} {setting_label(held)}"[:80]).strip("-")
        name += f"-{len(charts) + 1}" if name.lower() in [chart.name.lower() for chart in charts] else ""
        charts.append(Chart(name, setting_title(held) or f"{title} over time", spec))
    return charts


def metric_charts(comparison: Comparison) -> dict[str, list[Chart]]:
    """Return, for each metric, its means against each key, then its paired differences along each."""
    charts = {metric: list(_of_metric(comparison, metric)) for metric in dict.fromkeys(comparison.means["metric"])}
    return {metric: own for metric, own in charts.items() if own}


def _of_metric(comparison: Comparison, metric: str) -> Iterator[Chart]:
    means, paired = (table[table["metric"] == metric] for table in (comparison.means, comparison.paired))
    name, base_unit, *_ = comparison.all_metrics[metric]
    title = _title(comparison, metric)
    keys = {key: [other for other in comparison.keys if other != key] for key in comparison.keys}
    divisor, unit = scale_of(base_unit, _largest(means[["mean", "at_least"]]))
    for key, others in keys.items():
        rows = [
            {"series": _series(row, others), "x": row[key], "at_least": row["at_least"] / divisor}
            | _estimate(row, "y", divisor)
            for row in means.to_dict("records")
        ]
        spec = means_by_value(rows, key_title(key), titled(title, unit), _colours(comparison, others))
        note = "A hollow triangle is a lower bound: a seed never reached the target." if means["missed"].any() else ""
        yield Chart(f"{_slug(metric)}-by-{_slug(key)}", f"{name} by {_in_a_sentence(key)}", spec, note)
    for key, others in keys.items():
        pairs = paired[paired["key"] == key]
        if not len(known := pairs.dropna(subset="mean")):
            continue
        divisor, unit = scale_of(base_unit, _largest(known["mean"]))
        rows = [
            {"series": _series(row, others), "label": f"{label(row['value'])} − {label(row['baseline'])}"}
            | _estimate(row, "x", divisor)
            for row in known.to_dict("records")
        ]
        spec = differences(rows, titled(f"Δ {title}", unit.replace("%", "points")), _colours(comparison, others))
        unknown = len(pairs) - len(known)
        note = f"{unknown} of {len(pairs)} have no value; the table says why." if unknown else ""
        heading = f"Paired differences along {_in_a_sentence(key)}"
        yield Chart(f"{_slug(metric)}-paired-{_slug(key)}", heading, spec, note)


def _title(comparison: Comparison, metric: str) -> str:
    title = comparison.all_metrics[metric].title
    if comparison.is_synthetic and metric in derived_metrics(comparison.scores):
        return f"{title}, synthetic"  # more would not fit along an axis
    return f"{title}, synthetic frames" if comparison.is_synthetic and metric in comparison.scores else title


def _largest(values: pd.DataFrame | pd.Series) -> float:
    """Return the largest size of the finite values, or 0."""
    return float(np.nan_to_num(values.abs().to_numpy(float), posinf=0).max(initial=0))


def _in_a_sentence(key: str) -> str:
    return key_title(key)[:1].lower() + key_title(key)[1:]


def _estimate(row: Row, field: str, divisor: float = 1) -> Row:
    return {field: row["mean"] / divisor, "low": row["low"] / divisor, "high": row["high"] / divisor}


def _series(row: Row, keys: Sequence[str]) -> str:
    return setting_title({key: row[key] for key in keys}) or "mean"


def _colours(comparison: Comparison, keys: Sequence[str]) -> dict[str, str]:
    """Return each series' colour, the same in every chart. Numbers get shades in their order."""
    settings = [setting for setting, _ in groups(comparison.runs[list(keys)].to_dict("records") or [{}], keys)]
    is_ordered = len(keys) == 1 and _is_numeric(comparison, keys[0])
    if is_ordered:
        settings.sort(key=lambda setting: setting[keys[0]])
    colours = ramp(len(settings)) if is_ordered or len(settings) > len(SERIES) else SERIES
    return dict(zip((_series(setting, keys) for setting in settings), colours, strict=False))


def _is_numeric(comparison: Comparison, key: str) -> bool:
    return pd.api.types.is_numeric_dtype(comparison.runs[key])


def _slug(key: str) -> str:
    return re.sub(r"\W+", "-", key)
