"""The figures that are worked out from one run's tables."""

from math import nan

import pandas as pd

from fedcav_sim.results.folder import Results
from fedcav_sim.results.phrases import AGGREGATED, RUN_ENDED, losses
from fedcav_sim.results.statistics import jain


def with_costs(attempts: pd.DataFrame) -> pd.DataFrame:
    """Return the attempts with `moved_bytes`, `energy_j`, and a `status`: aggregated, lost or unfinished."""
    return attempts.assign(
        status=attempts["outcome"].map({AGGREGATED: AGGREGATED, RUN_ENDED: "unfinished"}).fillna("lost"),
        moved_bytes=attempts["down_bytes"] + attempts["up_bytes"],
        energy_j=attempts["radio_j"] + attempts["compute_j"],
    )


def measure(results: Results) -> dict[str, float]:
    """Return those of `RUN_METRICS` that the summary lacks and that need no target."""
    attempts = results.attempts
    is_used = (attempts["outcome"] == AGGREGATED).to_numpy(bool)
    lost, ended = losses(results.summary["outcomes"])
    staleness = attempts["staleness"][is_used].dropna()

    def wasted(*columns: str) -> float:
        return sum(attempts[column].to_numpy(float)[~is_used].sum() for column in columns)

    return {
        "attempts": len(attempts),
        "updates": int(is_used.sum()),
        "lost_share": lost / ended if ended else nan,
        "staleness": float(staleness.mean()) if len(staleness) else nan,
        "moved_bytes": results.summary["down_bytes"] + results.summary["up_bytes"],
        "wasted_bytes": int(wasted("down_bytes", "up_bytes")),
        "wasted_j": round(float(wasted("radio_j", "compute_j")), 6),
        "fairness": jain(results.vehicles["aggregated"]),
    }
