"""Runs reduced over their seeds to tidy tables: means, paired differences and curves."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from fedcav_sim.results.statistics import CONFIDENCE, Estimate, Sensitivity, estimate, holm, p_value, sensitivity
from fedcav_sim.results.targets import TO_TARGET

type Row = dict[str, Any]
"""A row of runs.csv."""
type ByFolder = dict[str, pd.DataFrame]

_MOST_TIMES = 200
_MOST_VALUES_ALL_PAIRED = 8


def groups(rows: Sequence[Row], keys: Sequence[str]) -> Iterator[tuple[Row, list[Row]]]:
    """Return each combination of the keys' values, in order of appearance, with its rows."""
    found: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        found.setdefault(tuple(row[key] for key in keys), []).append(row)
    return ((dict(zip(keys, values, strict=True)), members) for values, members in found.items())


def means(runs: Sequence[Row], keys: Sequence[str], metrics: Iterable[str]) -> pd.DataFrame:
    """Return means.csv. Where a run missed the target, it has a lower bound: a mean of the others would flatter."""
    metrics = _present(runs, metrics)
    rows = []
    for setting, members in groups(runs, keys):
        failed = sum(run["status"] != "done" for run in members)
        for metric in metrics:
            values = [_value(run, metric) for run in members]
            ends = [run[TO_TARGET[metric]] for run in members if _missed(run, metric)]
            found = estimate(values + ends)
            counts = {"failed": failed, "missed": len(ends), "at_least": found.mean if ends else nan}
            rows.append(setting | {"metric": metric} | (Estimate(found.n) if ends else found)._asdict() | counts)
    return pd.DataFrame(rows, columns=[*keys, "metric", *Estimate._fields, "failed", "missed", "at_least"])


def paired(runs: Sequence[Row], keys: Sequence[str], metrics: Iterable[str]) -> pd.DataFrame:
    """Return paired.csv: each value of each key less each earlier one, seed by seed, with the other keys held fixed.

    All pairs of a key's few values are `planned`; of many, only those with the first. Each metric's planned pairs are
    one family for `p_holm`. Which they are depends on the grid alone, never on the results.
    """
    metrics = _present(runs, metrics)
    rows = []
    for key in keys:
        order = list(dict.fromkeys(run[key] for run in runs))
        for held, members in groups(runs, [other for other in keys if other != key]):
            by_value = {one[key]: {run.get("seed"): run for run in same} for one, same in groups(members, [key])}
            for baseline, value in combinations([value for value in order if value in by_value], 2):
                later = by_value[value]
                pairs = [(run, later[seed]) for seed, run in by_value[baseline].items() if seed in later]
                names = {"key": key, "baseline": baseline, "value": value} | held
                names["planned"] = len(order) <= _MOST_VALUES_ALL_PAIRED or baseline == order[0]
                rows += [names | _difference(pairs, metric) for metric in metrics if pairs]
    figures = [*Estimate._fields, "p_value", "missed", *Sensitivity._fields, "p_holm"]
    columns = ["key", "baseline", "value", *keys, "metric", *figures, "planned"]
    table = pd.DataFrame(rows, columns=columns, dtype=object)  # so that a gap never turns 25 into 25.0
    table = table.astype(dict.fromkeys(figures, float))
    table = table.astype({"n": int, "missed": int, "seeds_for_smaller": "Int64", "planned": bool})
    for _, family in table[table["planned"] & (table["n"] > 1)].groupby("metric"):
        table.loc[family.index, "p_holm"] = holm(family["p_value"])
    return table


def beyond_chance(difference: Row) -> bool:
    """Return whether a row of paired.csv is a finding, once the number of comparisons is allowed for."""
    return bool(difference["p_holm"] < 1 - CONFIDENCE)


def curves(runs: Sequence[Row], keys: Sequence[str], metrics: Sequence[str], evaluations: ByFolder) -> pd.DataFrame:
    """Return curves.csv, from each folder's `evaluations`.

    A run's evaluations are joined by straight lines, as on its own page, so that seeds which were evaluated at
    different times give a smooth mean. Its last one holds after it ends. A curve starts once every seed has one.
    """
    rows = []
    for setting, members in groups(runs, keys):
        tables = [evaluations[run["folder"]] for run in members if run["status"] == "done"]
        for metric in metrics:
            known = [table.dropna(subset=metric) for table in tables if metric in table]
            series = [(one["sim_time_s"].to_numpy(), one[metric].to_numpy(float)) for one in known if len(one)]
            if not series:
                continue
            times_s = np.unique(np.concatenate([own_s for own_s, _ in series]))
            times_s = times_s[times_s >= max(own_s[0] for own_s, _ in series)]
            times_s = times_s[np.linspace(0, len(times_s) - 1, min(len(times_s), _MOST_TIMES)).round().astype(int)]
            read = np.array([np.interp(times_s, own_s, values) for own_s, values in series])
            for time_s, values in zip(times_s, read.T, strict=True):
                rows.append(setting | {"metric": metric, "sim_time_s": time_s} | estimate(values)._asdict())
    return pd.DataFrame(rows, columns=[*keys, "metric", "sim_time_s", *Estimate._fields])


def _difference(pairs: list[tuple[Row, Row]], metric: str) -> Row:
    pairs = [pair for pair in pairs if all(_has(run, metric) for run in pair)]
    found = estimate([_value(after, metric) - _value(before, metric) for before, after in pairs])
    missed = sum(_missed(before, metric) or _missed(after, metric) for before, after in pairs)
    if missed:
        found = Estimate(found.n + missed)
    test = {"p_value": p_value(found), "missed": missed} | sensitivity(found)._asdict()
    return {"metric": metric} | found._asdict() | test


def _present(runs: Sequence[Row], metrics: Iterable[str]) -> list[str]:
    """Return those of the metrics that any run has."""
    return [name for name in metrics if any(_has(run, name) for run in runs)]


def _has(run: Row, metric: str) -> bool:
    return _missed(run, metric) or not np.isnan(_value(run, metric))


def _value(run: Row, metric: str) -> float:
    return nan if run.get(metric) is None else float(run[metric])


def _missed(run: Row, metric: str) -> bool:
    return metric in TO_TARGET and run.get("reached_target") is False
