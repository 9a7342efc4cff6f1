"""The tidy statistics as tables to read: a row per setting and a column per metric."""

from collections.abc import Iterator, Sequence
from math import floor, inf, isnan, log10, nan

import numpy as np
import pandas as pd

from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.labels import key_title, label
from fedcav_sim.results.metrics import Metric, Metrics, scale_of, titled
from fedcav_sim.results.typeset import Table

_SPREAD = "± is half the 95 % Student-t interval; one seed gives none."


def means_table(means: pd.DataFrame, runs: Sequence[Row], keys: Sequence[str], metrics: Metrics) -> Table:
    """Return the rows of means.csv as one row for each setting."""
    columns = [_Column(means, name, metric) for name, metric in metrics.items() if (means["metric"] == name).any()]
    found = {tuple(one.values()): rows for one, rows in groups(means.to_dict("records"), keys)}
    lines = []
    for setting, members in groups(runs, keys):
        done = sum(run["status"] == "done" for run in members)
        seeds = f"{done}" if done == len(members) else f"{done} ({len(members) - done} failed)"
        cells = [column.cell(found[tuple(setting.values())], done) for column in columns]
        lines.append([*map(label, setting.values()), seeds, *cells])
    note = f"Means over seeds. {_SPREAD}"
    if means["missed"][means["metric"].isin(list(metrics))].any():
        note += " ≥ counts a run that never reached the target at its whole cost."
    return Table([*map(key_title, keys), "Seeds", *(column.title for column in columns)], lines, len(keys), note)


def paired_table(paired: pd.DataFrame, keys: Sequence[str], metrics: Metrics) -> Table:
    """Return the rows of paired.csv as one row for each pair of settings."""
    columns = [_Column(paired, name, metric, "+") for name, metric in metrics.items() if name in set(paired["metric"])]
    lines = []
    for names, rows in _pairs_of_settings(paired, keys):
        pairs = max(row["n"] for row in rows)
        lines.append([*names, str(pairs), *(column.cell(rows, pairs) for column in columns)])
    note = f"Means of differences within a seed, not corrected for their number. {_SPREAD}"
    return Table([*map(key_title, keys), "Pairs", *(column.title for column in columns)], lines, len(keys), note)


def detectable_table(paired: pd.DataFrame, keys: Sequence[str], name: str, metric: Metric) -> Table:
    """Return for each pair of settings its difference in one metric, and the smallest that it could have shown."""
    known = paired[(paired["metric"] == name) & paired["detectable"].notna()]
    if known.empty:
        return Table([], [])
    column = _Column(known, name, metric, "+")
    lines = []
    for names, (row,) in _pairs_of_settings(known, keys):
        smaller = f"{row['seeds_for_smaller']:,} for {column.rounded(row['smaller'])}"
        lines.append([*names, str(row["n"]), column.cell([row], row["n"]), column.rounded(row["detectable"]), smaller])
    header = [*map(key_title, keys), "Pairs", f"Difference in {column.title}", "Detectable", "Seeds for a smaller one"]
    note = (
        "Detectable is the smallest true difference that these seeds would show four times in five, at 95 % "
        "confidence. It rests on their spread, which few seeds give only roughly."
    )
    return Table(header, lines, len(keys), note)


def _pairs_of_settings(paired: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[list[str], list[Row]]]:
    """Yield each pair's cells for the keys, and its rows of paired.csv."""
    for key in keys:
        others = [other for other in keys if other != key]
        for pair, rows in groups(paired[paired["key"] == key].to_dict("records"), ["baseline", "value", *others]):
            names = {other: label(pair[other]) for other in others}
            names[key] = f"{label(pair['value'])} − {label(pair['baseline'])}"
            yield [names[one] for one in keys], rows


class _Column:
    """A metric's column, whose cells share one unit and one number of decimals. A `sign` of + marks differences."""

    def __init__(self, table: pd.DataFrame, name: str, metric: Metric, sign: str = "") -> None:
        self._name = name
        self._sign = sign
        figures = table[table["metric"] == name].filter(["mean", "high", "at_least"]).replace([inf, -inf, nan], 0)
        largest = figures.drop(columns="high").abs().to_numpy().max()
        self._divisor, unit = scale_of(metric.unit, largest)
        are_whole = (figures / self._divisor % 1 == 0).all(axis=None)
        for_three_figures = max(0, 2 - floor(log10(largest / self._divisor or 100)))
        self._decimals = metric.decimals or (0 if are_whole else for_three_figures)
        self.title = titled(metric.title, "points" if sign and unit == "%" else unit)

    def cell(self, rows: list[Row], seeds: int) -> str:
        row = next(row for row in rows if row["metric"] == self._name)
        if row["missed"]:
            reached = f"{row['n'] - row['missed']}/{row['n']} reached"
            return f"≥ {self._figure(row['at_least'])} ({reached})" if "at_least" in row else f"({reached})"
        if not row["n"]:
            return "–"
        spread = "" if isnan(row["high"]) else f" ± {self._figure(row['high'] - row['mean'])}"
        return self._figure(row["mean"], self._sign) + spread + (f" (n = {row['n']})" if row["n"] < seeds else "")

    def rounded(self, value: float) -> str:
        """Return a value in the column's unit, to two significant figures."""
        return np.format_float_positional(value / self._divisor, precision=2, fractional=False, trim="-")

    def _figure(self, value: float, sign: str = "") -> str:
        return f"{value / self._divisor:{sign}z,.{self._decimals}f}".replace("-", "−")
