"""The tidy statistics as tables to read: a row per setting and a column per metric."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import floor, isnan, log10
from typing import Any

import pandas as pd

from fedcav_sim.results.estimates import Row, groups
from fedcav_sim.results.measures import MEASURES, scale_of, titled
from fedcav_sim.results.typeset import Table

NOT_SET = "(not set)"
_UNITS = {unit.lower(): unit for unit in ("s", "m", "W", "J", "dB", "dBm", "Hz", "GHz", "GB", "deg")}
_UNITS |= {"mbps": "Mbit/s", "mps": "m/s"}
_UNSPOKEN = re.compile(r"true|false|null|\(not set\)|[-+.\de]*\d")
_SPREAD = "± is half the 95 % Student-t interval; one seed gives none."


def label(value: Any, short: Mapping[str, str] = {}) -> str:
    """A setting's value as it would be typed, but with a component's name before its options, and `short` names."""
    if isinstance(value, Mapping):
        options = ", ".join(f"{key}: {label(own, short)}" for key, own in value.items() if key != "name")
        if "name" not in value:
            return f"{{{options}}}"
        return label(value["name"], short) + f" ({options})" * bool(options)
    if isinstance(value, list | tuple):
        return f"[{', '.join(label(own, short) for own in value)}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else short.get(str(value), str(value))


def labels(values: Sequence[Any]) -> list[str]:
    """Of one key's values. A plug-in goes by its class, or else its file and class, where no other value does."""
    texts, short = set(_texts(values)), dict[str, str]()
    for mark in "/:":
        endings = Counter(text.rpartition(mark)[2] for text in texts)
        short |= {text: end for text in texts if ".py:" in text and endings[end := text.rpartition(mark)[2]] == 1}
    return [label(value, short) for value in values]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for own in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(own)
    elif isinstance(value, str):
        yield value


def key_title(key: str) -> str:
    """`fleet.size` is "Fleet size", and `federation.deadline_s` is "Deadline (s)"."""
    stem, _, ending = key.rpartition("_")
    unit = _UNITS.get(ending, "") if stem else ""
    text = re.sub(r"[._]", " ", (stem if unit else key).removeprefix("federation."))
    return titled(text[:1].upper() + text[1:], unit)


def setting_title(setting: Row) -> str:
    """A name speaks for itself; a number needs its key."""
    return ", ".join(
        value if isinstance(value, str) and not _UNSPOKEN.fullmatch(value) else f"{key_title(key)}: {label(value)}"
        for key, value in setting.items()
    )


def setting_label(setting: Row) -> str:
    return ", ".join(f"{key}={label(value)}" for key, value in setting.items())


def means_table(means: pd.DataFrame, runs: Sequence[Row], keys: Sequence[str], metrics: Sequence[str]) -> Table:
    columns = [_Column(means, metric) for metric in metrics if (means["metric"] == metric).any()]
    found = {tuple(one.values()): rows for one, rows in groups(means.to_dict("records"), keys)}
    lines = []
    for setting, members in groups(runs, keys):
        done = sum(run["status"] == "done" for run in members)
        seeds = f"{done}" if done == len(members) else f"{done} ({len(members) - done} failed)"
        cells = [column.cell(found[tuple(setting.values())], done) for column in columns]
        lines.append([*map(label, setting.values()), seeds, *cells])
    note = f"Means over seeds. {_SPREAD}"
    if means["missed"][means["metric"].isin(metrics)].any():
        note += " ≥ counts a run that never reached the target at its whole cost."
    return Table([*map(key_title, keys), "Seeds", *(column.title for column in columns)], lines, len(keys), note)


def paired_table(paired: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]) -> Table:
    columns = [_Column(paired, metric, signed=True) for metric in metrics if (paired["metric"] == metric).any()]
    lines = []
    for key in keys:
        others = [other for other in keys if other != key]
        for pair, rows in groups(paired[paired["key"] == key].to_dict("records"), ["baseline", "value", *others]):
            names = {other: label(pair[other]) for other in others}
            names[key], pairs = f"{label(pair['value'])} − {label(pair['baseline'])}", max(row["n"] for row in rows)
            lines.append([*(names[one] for one in keys), str(pairs), *(column.cell(rows, pairs) for column in columns)])
    note = f"Means of differences within a seed, not corrected for their number. {_SPREAD}"
    return Table([*map(key_title, keys), "Pairs", *(column.title for column in columns)], lines, len(keys), note)


class _Column:
    """One unit and one number of decimals for all of a metric's cells."""

    def __init__(self, table: pd.DataFrame, metric: str, signed: bool = False) -> None:
        measure, own = MEASURES[metric], table[table["metric"] == metric]
        largest = own.filter(["mean", "at_least"]).abs().fillna(0).to_numpy().max()
        self._metric, self._sign = metric, "+" if signed else ""
        self._divisor, unit = scale_of(measure.unit, largest)
        self._decimals = measure.decimals or max(0, 2 - floor(log10(largest / self._divisor or 100)))
        if not measure.decimals and (own.filter(["mean", "high", "at_least"]).fillna(0) / self._divisor % 1 == 0).all(
            axis=None
        ):
            self._decimals = 0
        self.title = titled(measure.title, "points" if signed and unit == "%" else unit)

    def cell(self, rows: list[Row], seeds: int) -> str:
        row = next(row for row in rows if row["metric"] == self._metric)
        if row["missed"]:
            reached = f"{row['n'] - row['missed']}/{row['n']} reached"
            return f"≥ {self._figure(row['at_least'])} ({reached})" if "at_least" in row else f"({reached})"
        if not row["n"]:
            return "–"
        spread = "" if isnan(row["high"]) else f" ± {self._figure(row['high'] - row['mean'])}"
        return self._figure(row["mean"], self._sign) + spread + (f" (n = {row['n']})" if row["n"] < seeds else "")

    def _figure(self, value: float, sign: str = "") -> str:
        return f"{value / self._divisor:{sign}z,.{self._decimals}f}".replace("-", "−")
