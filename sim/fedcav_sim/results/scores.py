"""What a run's scores say besides their final values: their start, their mean over the run, and the worst group."""

from collections.abc import Mapping
from math import isnan, nan

import numpy as np
import pandas as pd

from fedcav.tasks.mixes import LEAST_EXAMPLES
from fedcav_sim.results.folder import last_evaluation
from fedcav_sim.results.metrics import RUN_MEAN, START, WORST_GROUP

_DECIMALS = 6


def further_scores(tables: Mapping[str, pd.DataFrame], metric: str, lower_is_better: bool) -> dict[str, object]:
    """Return the summary's entries for this metric's start, mean over the run and worst group. Unknown is None."""
    group, worst = _worst_group(tables.get("slices"), metric, lower_is_better)
    results = tables["results"]
    scores = {START: results[metric].iloc[0], RUN_MEAN: _mean_over_time(results, metric), WORST_GROUP: worst}
    entries = {f"{metric}_{end}": None if isnan(one) else round(float(one), _DECIMALS) for end, one in scores.items()}
    return {**entries, WORST_GROUP: group}


def _mean_over_time(results: pd.DataFrame, metric: str) -> float:
    """Return the mean height of the straight lines between the evaluations."""
    times_s, values = results[["sim_time_s", metric]].to_numpy(float).T
    span_s = np.ptp(times_s)
    return float(np.trapezoid(values, times_s) / span_s if span_s else values[-1])


def _worst_group(slices: pd.DataFrame | None, metric: str, lower_is_better: bool) -> tuple[str | None, float]:
    """Return the name and score of the final model's worst slice, of those that are large but not the whole."""
    if slices is None:
        return None, nan
    final = last_evaluation(slices)
    is_part = final.groupby("attribute")["value"].transform("nunique") > 1
    groups = final[is_part & (final["frames"] >= LEAST_EXAMPLES)].dropna(subset=metric)
    if groups.empty:
        return None, nan
    worst = groups.sort_values(metric, ascending=not lower_is_better, kind="stable").iloc[0]
    same = groups[(groups[metric] == worst[metric]) & (groups["frames"] == worst["frames"])]
    return ", ".join(same["attribute"] + ": " + same["value"]), float(worst[metric])
