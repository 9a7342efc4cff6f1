"""A score to reach, and what it cost a run to reach it."""

from math import isfinite, nan
from typing import NamedTuple

import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.results import detection
from fedcav_sim.results.metrics import Metrics

TO_TARGET = {"time_to_target_s": "sim_time_s", "bytes_to_target": "moved_bytes", "energy_to_target_j": "energy_j"}
"""For each cost of reaching the target, the running total that it is read from."""


class Target(NamedTuple):
    """A value of one of the task's metrics."""

    value: float
    metric: str = ""
    """Default: the headline metric."""
    rule: str = "as asked"
    """How it was chosen, for a table's note."""

    def checked(self, scores: Metrics) -> Target:
        """Return the target with its metric named. It is refused if these `scores`, once known, cannot reach it."""
        metric = self.metric or next(iter(scores), "")
        if scores and metric not in scores:
            raise InputError(f"the target is for {metric}, but these runs have {', '.join(scores)}. Use --target.")
        if metric in detection.METRICS and not 0 < self.value <= 1:
            raise InputError(f"the target {metric} should be above 0 and at most 1, not {self.value}")
        if not isfinite(self.value):
            raise InputError(f"the target should be a finite number, not {self.value}")
        return self._replace(metric=metric)


def asked_target(target: float | None, target_map50: float | None) -> Target | None:
    """Return the target that a command's two options give, if either does."""
    if target is None:
        return None if target_map50 is None else Target(target_map50, "map50").checked({})
    if target_map50 is not None:
        raise InputError("give either target or target_map50, not both")
    return Target(target).checked({})


def default_target(finals: list[float], name: str, scores: Metrics, start: float = nan) -> Target | None:
    """Return the score that is a tenth worse than the best of the mean `finals`, unless that is 0 or infinite.

    Nine tenths of the way from `start`, the mean score at time 0, to the best is taken instead if that asks more.
    There is no target if the best is no better than the start.
    """
    metric = scores[name]
    sign = -1 if metric.lower_is_better else 1
    best = min(finals) if metric.lower_is_better else max(finals)
    share = 1.1 if (best > 0) == metric.lower_is_better else 0.9
    value = float(f"{share * best:.3g}")
    rule = f"{share:.0%} of the best mean final {metric.title}"
    nearly_there = start + 0.9 * (best - start)
    if sign * float(f"{nearly_there:.3g}") > sign * value:
        value = float(f"{nearly_there:.4g}")
        rule = f"90% of the way from the start to the best mean final {metric.title}"
    has_no_gain = sign * best <= sign * start
    return Target(value, name, rule) if value and isfinite(value) and not has_no_gain else None


def costs_to_reach(evaluations: pd.DataFrame, target: Target, scores: Metrics) -> dict[str, float | bool]:
    """Return the totals at the first evaluation that meets the target. A run that lacks its metric has none."""
    values = evaluations[target.metric]
    if values.isna().all():
        return {}
    met = evaluations[values <= target.value if scores[target.metric].lower_is_better else values >= target.value]
    costs = {name: met[total].iloc[0] if len(met) else nan for name, total in TO_TARGET.items()}
    return {f"target_{target.metric}": target.value, "reached_target": bool(len(met))} | costs
