"""The tidy statistics as tables to read: a row per setting and a column per metric."""

from collections.abc import Iterator, Sequence
from math import floor, inf, isnan, log10, nan

import numpy as np
import pandas as pd

from fedcav_sim.results.estimates import Row, beyond_chance, groups
from fedcav_sim.results.labels import key_in_a_sentence, key_title, label, leading_key, setting_title
from fedcav_sim.results.metrics import Metric, Metrics, scale_of, titled
from fedcav_sim.results.typeset import HIGHER, LOWER, Table

_SPREAD = "± is half the 95 % Student-t interval; one seed gives none."
_TEST = "beyond chance (paired t-test at 5 %, with Holm's correction within each metric)"
_COUNTS = {
    "(n = ": "n is the number of seeds that have a value.",
    "reached)": "In brackets: how many of the seeds reached the target.",
    "≥": "≥ counts a run that never reached the target at its whole cost.",
}
"""What a cell may hold, and the note that then explains it."""


def means_table(
    means: pd.DataFrame, paired: pd.DataFrame, runs: Sequence[Row], keys: Sequence[str], metrics: Metrics
) -> Table:
    """Return the rows of means.csv as one row for each setting, marked where it differs from the baseline."""
    columns = [_Column(means, name, metric) for name, metric in metrics.items() if (means["metric"] == name).any()]
    found = {tuple(one.values()): rows for one, rows in groups(means.to_dict("records"), keys)}
    against, marks = _against_the_baseline(paired, runs, keys)
    lines = []
    records = []
    for setting, members in groups(runs, keys):
        done = sum(run["status"] == "done" for run in members)
        seeds = f"{done}" if done == len(members) else f"{done} ({len(members) - done} failed)"
        values = tuple(setting.values())
        rows = found.get(values, [])
        cells = [marks.get((*values, column.name), "") + column.cell(rows, done) for column in columns]
        lines.append([*map(label, values), seeds, *cells])
        records.append(setting | {"seeds": done} | _figures(columns, rows))
    notes = [f"Means over seeds. {_SPREAD}", *_counts_explained(lines, len(keys))]
    if against:
        notes.append(f"{HIGHER} and {LOWER} mark a mean that differs from that of {against} {_TEST}.")
    header = [*map(key_title, keys), "Seeds", *(column.title for column in columns)]
    return Table(header, lines, len(keys), " ".join(notes), records)


def paired_table(paired: pd.DataFrame, keys: Sequence[str], metrics: Metrics) -> Table:
    """Return the planned rows of paired.csv as one row for each pair of settings."""
    planned = paired[paired["planned"]]
    columns = [_Column(planned, name, one, "+") for name, one in metrics.items() if name in set(planned["metric"])]
    lines = []
    records = []
    for names, rows in _pairs_of_settings(planned, keys):
        pairs = max(row["n"] for row in rows)
        lines.append([*names, str(pairs), *(column.cell(rows, pairs) for column in columns)])
        pair = {name: rows[0][name] for name in ("key", "baseline", "value", *keys)}
        records.append(pair | {"pairs": pairs} | _figures(columns, rows))
    notes = [f"Means of differences within a seed. {_SPREAD}", *_counts_explained(lines, len(keys))]
    notes.append(f"{HIGHER} and {LOWER} mark those {_TEST}; the intervals are not corrected.")
    if ((planned["sd"] == 0) & (planned["mean"] != 0) & planned["metric"].isin(list(metrics))).any():
        notes.append("A difference that is the same in every seed has no test, and so no mark.")
    if len(planned) < len(paired):
        notes.append("Of a key with many values, each is set against the first; paired.csv has every pair.")
    header = [*map(key_title, keys), "Pairs", *(column.title for column in columns)]
    return Table(header, lines, len(keys), " ".join(notes), records)


def detectable_table(paired: pd.DataFrame, keys: Sequence[str], name: str, metric: Metric) -> Table:
    """Return for each planned pair its difference in one metric, and the smallest that it could have shown."""
    known = paired[paired["planned"] & (paired["metric"] == name) & paired["detectable"].notna()]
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
        "confidence, if it were the only one tested. It rests on their spread, which few seeds give only roughly. "
        "The last column gives the seeds that it would take to detect a smaller one, and that one's size."
    )
    return Table(header, lines, len(keys), note, known.drop(columns="planned").to_dict("records"))


def _against_the_baseline(
    paired: pd.DataFrame, runs: Sequence[Row], keys: Sequence[str]
) -> tuple[str, dict[tuple[object, ...], str]]:
    """Return the baseline in words, unless nothing was tested against it, and the marks by setting and metric."""
    if not (key := leading_key(runs, keys)):
        return "", {}
    first = runs[0][key]
    tested = paired[(paired["key"] == key) & (paired["baseline"] == first) & paired["p_holm"].notna()]
    marks = {
        (*(row["value"] if one == key else row[one] for one in keys), row["metric"]): _mark(row)
        for row in tested.to_dict("records")
    }
    others = " and ".join(key_in_a_sentence(other) for other in keys if other != key)
    words = setting_title({key: first}) + (f" at the same {others}" if others else "")
    return words if marks else "", marks


def _mark(difference: Row) -> str:
    return f"{HIGHER if difference['mean'] > 0 else LOWER} " if beyond_chance(difference) else ""


def _counts_explained(lines: Sequence[Sequence[str]], labels: int) -> list[str]:
    text = "\n".join(cell for line in lines for cell in line[labels:])
    return [note for sign, note in _COUNTS.items() if sign in text]


def _figures(columns: Sequence[_Column], rows: Sequence[Row]) -> Row:
    """Return the unrounded figures behind a line's cells, under each metric's name."""
    fields = {"mean": "", "low": "_low", "high": "_high", "at_least": "_at_least", "p_holm": "_p_holm"}
    shown = [row for column in columns for row in rows if row["metric"] == column.name]
    return {row["metric"] + ending: row[field] for row in shown for field, ending in fields.items() if field in row}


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
        self.name = name
        self._sign = sign
        figures = table[table["metric"] == name].filter(["mean", "high", "at_least"]).replace([inf, -inf, nan], 0)
        largest = figures.drop(columns="high").abs().to_numpy().max()
        self._divisor, unit = scale_of(metric.unit, largest)
        are_whole = (figures / self._divisor % 1 == 0).all(axis=None)
        for_three_figures = max(0, 2 - floor(log10(largest / self._divisor or 100)))
        self._decimals = metric.decimals or (0 if are_whole else for_three_figures)
        self.title = titled(metric.title, "points" if sign and unit == "%" else unit)

    def cell(self, rows: list[Row], seeds: int) -> str:
        row = next(row for row in rows if row["metric"] == self.name)
        if row["missed"]:
            reached = f"{row['n'] - row['missed']}/{row['n']} reached"
            return f"≥ {self._figure(row['at_least'])} ({reached})" if "at_least" in row else f"({reached})"
        if not row["n"]:
            return "–"
        spread = "" if isnan(row["high"]) else f" ± {self._figure(row['high'] - row['mean'])}"
        count = f" (n = {row['n']})" if row["n"] < seeds else ""
        return (_mark(row) if self._sign else "") + self._figure(row["mean"], self._sign) + spread + count

    def rounded(self, value: float) -> str:
        """Return a value in the column's unit, to two significant figures."""
        return np.format_float_positional(value / self._divisor, precision=2, fractional=False, trim="-")

    def _figure(self, value: float, sign: str = "") -> str:
        return f"{value / self._divisor:{sign}z,.{self._decimals}f}".replace("-", "−")
