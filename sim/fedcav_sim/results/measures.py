"""The numbers by which runs are compared, each worked out from one run's tables."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import pandas as pd

from fedcav.errors import InputError, suggest
from fedcav_sim.results.folder import Results
from fedcav_sim.results.phrases import AGGREGATED, RUN_ENDED, losses
from fedcav_sim.results.statistics import jain


class Measure(NamedTuple):
    title: str
    unit: str = ""
    decimals: int | None = None
    """Default: as many as give the largest value three figures."""


MEASURES = {
    "map50": Measure("mAP50", decimals=3),
    "map50_95": Measure("mAP50-95", decimals=3),
    "model_versions": Measure("Versions"),
    "updates": Measure("Updates"),
    "lost_share": Measure("Attempts lost", "%", 1),
    "staleness": Measure("Staleness", "versions"),
    "moved_bytes": Measure("Moved", "B"),
    "wasted_bytes": Measure("Moved in vain", "B"),
    "energy_j": Measure("Energy", "J"),
    "wasted_j": Measure("Energy in vain", "J"),
    "fairness": Measure("Jain's index", decimals=3),
    "time_to_target_s": Measure("Time to target", "s"),
    "bytes_to_target": Measure("Moved to target", "B"),
    "energy_to_target_j": Measure("Energy to target", "J"),
}
TO_TARGET = {"time_to_target_s": "sim_time_s", "bytes_to_target": "moved_bytes", "energy_to_target_j": "energy_j"}
"""For each cost of reaching the target, the running total that it is read from."""


def check_metrics(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in MEASURES]:
        raise InputError(*(f"the metric '{name}' is unknown. {suggest(name, MEASURES)}" for name in unknown))


def scale_of(unit: str, largest: float) -> tuple[float, str]:
    """What to divide by, and the unit that results, so that values up to `largest` read well."""
    if unit == "%":
        return 0.01, unit
    if unit not in ("B", "J"):
        return 1, unit
    power = sum(largest >= 1000.0**step for step in range(1, 5))
    return 1000.0**power, ("", "k", "M", "G", "T")[power] + unit


def titled(title: str, unit: str) -> str:
    return f"{title} ({unit})" if unit else title


def with_costs(attempts: pd.DataFrame) -> pd.DataFrame:
    """The attempts, each with its `fate`, whether it was `kept`, its `moved_bytes` and its `energy_j`."""
    return attempts.assign(
        fate=attempts["outcome"].map({AGGREGATED: AGGREGATED, RUN_ENDED: "unfinished"}).fillna("lost"),
        kept=attempts["outcome"] == AGGREGATED,
        moved_bytes=attempts["down_bytes"] + attempts["up_bytes"],
        energy_j=attempts["radio_j"] + attempts["compute_j"],
    )


def progress(results: Results) -> pd.DataFrame:
    """The evaluations, with `moved_bytes` so far."""
    return results.results.assign(moved_bytes=results.results["down_bytes"] + results.results["up_bytes"])


def measure(results: Results) -> dict[str, float]:
    """Those of `MEASURES` that the summary lacks and that need no target."""
    attempts = with_costs(results.attempts)
    kept, unused = attempts[attempts["kept"]], attempts[~attempts["kept"]]
    lost, ended = losses(results.summary["outcomes"])
    staleness = kept["staleness"].dropna()
    return {
        "attempts": len(attempts),
        "updates": len(kept),
        "lost_share": lost / ended if ended else nan,
        "staleness": float(staleness.mean()) if len(staleness) else nan,
        "moved_bytes": results.summary["down_bytes"] + results.summary["up_bytes"],
        "wasted_bytes": int(unused["moved_bytes"].sum()),
        "wasted_j": round(float(unused["energy_j"].sum()), 6),
        "fairness": jain(results.vehicles["aggregated"]),
    }


def costs_to_reach(evaluations: pd.DataFrame, target_map50: float) -> dict[str, float | bool]:
    """The totals at the first of the `progress` rows that meets the target. An untrained run has none."""
    if evaluations["map50"].isna().all():
        return {}
    met = evaluations[evaluations["map50"] >= target_map50]
    return {"target_map50": target_map50, "reached_target": bool(len(met))} | {
        name: met[total].iloc[0] if len(met) else nan for name, total in TO_TARGET.items()
    }
