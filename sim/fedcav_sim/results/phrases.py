"""Results in words, the same in the terminal and in the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

AGGREGATED, RUN_ENDED = "aggregated", "run_ended"
_MEANINGS = {
    "aggregated": "went into a version of the global model",
    "never_in_range": "had no link from dispatch to the end",
    "left_coverage": "was held up too long by the loss of its link",
    "trip_ended": "was held up too long while the vehicle was parked, with its radio off",
    "deadline": "was too slow for the deadline, even counting no time without a link",
    "too_stale": "arrived too many versions late",
    "out_of_memory": "did not fit the device's memory",
    "battery": "used up the vehicle's energy budget",
    "rejected": "held values that are not finite",
    "app_error": "came back with an error that the ClientApp had raised",
    "run_ended": "was under way when the run ended",
    "surplus": "was cut off, since its round had enough updates",
    "no_quorum": "arrived in a round that had too few updates",
    "not_chosen": "was not chosen once its loss was known",
    "no_peer": "found no vehicle to send its model to",
    "absent": "was dropped by a scripted or random control",
}


def meaning(outcome: str) -> str:
    """What completes "The attempt ..."."""
    return _MEANINGS.get(outcome, f"was lost: {outcome.replace('_', ' ')}")


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def quantity(value: float, unit: str) -> str:
    """Three significant figures, with a decimal prefix."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def caveats(summary: dict[str, Any]) -> list[str]:
    """A run's notes as its page and a sweep's give them."""
    if not (names := summary.get("estimated_devices")):
        return list(summary["notes"])
    estimate = f"Training times rest on an estimated throughput for {', '.join(names)}; fedcav-sim profile measures it."
    return [*summary["notes"], estimate]


def losses(outcomes: Mapping[str, int]) -> tuple[int, int]:
    """How many attempts were lost, and of how many. Those under way when the run ended count in neither."""
    ended = sum(outcomes.values()) - outcomes.get(RUN_ENDED, 0)
    return ended - outcomes.get(AGGREGATED, 0), ended


def headline(summary: dict[str, Any]) -> str:
    (lost, attempts), under_way = losses(summary["outcomes"]), summary["outcomes"].get(RUN_ENDED)
    vehicles = counted(summary["vehicles"], "vehicle")
    if 0 < summary.get("vehicles_trained", 0) < summary["vehicles"]:
        vehicles = f"{summary['vehicles_trained']:,} of {vehicles}"
    text = (
        f"In {clock(summary['sim_time_s'])} of simulated time, {vehicles} made "
        f"{counted(summary['model_versions'], 'version')} and lost {lost:,} of {counted(attempts, 'attempt')}"
        f"{f' ({lost / attempts:.0%})' if attempts else ''}"
        f"{f', with {under_way:,} more under way at the end' if under_way else ''}."
    )
    if app := summary.get("app"):
        last = ", ".join(f"{name} {summary[name]:.4g}" for name in app["metrics"][:8] if summary[name] is not None)
        return f"{text} The app's last metrics: {last or 'none'}."
    if summary["map50"] is None:
        return f"{text} Nothing was trained."
    frames = counted(summary["test_frames"], "synthetic frame" if summary["synthetic_data"] else "image")
    return (
        f"{text} The final model has mAP50 {summary['map50']:.3f} and mAP50-95 {summary['map50_95']:.3f} on {frames}."
    )


def left_outdated(figures: Sequence[Path]) -> list[str]:
    """A line for the figures that could not be redrawn, if there are any."""
    names = ", ".join(map(str, figures[:4])) + f" and {len(figures) - 4} more" * (len(figures) > 4)
    causes = "your own, edited, beyond what `ulimit -v` allows, or of a chart that has gone"
    return [f"Not redrawn, being {causes}: {names}"] * bool(figures)
