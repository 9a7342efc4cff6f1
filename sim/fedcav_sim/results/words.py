"""Results in words, the same in the terminal and in the report."""

from typing import Any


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


def headline(summary: dict[str, Any]) -> str:
    attempts = sum(summary["outcomes"].values())
    lost = attempts - summary["outcomes"].get("aggregated", 0)
    text = (
        f"In {clock(summary['sim_time_s'])} of simulated time, {counted(summary['vehicles'], 'vehicle')} made "
        f"{counted(summary['model_versions'], 'version')} and lost {lost:,} of {counted(attempts, 'attempt')}"
        f"{f' ({lost / attempts:.0%})' if attempts else ''}."
    )
    if summary["map50"] is None:
        return f"{text} Nothing was trained."
    frames = counted(summary["test_frames"], "synthetic frame" if summary["synthetic_data"] else "image")
    return (
        f"{text} The final model has mAP50 {summary['map50']:.3f} and mAP50-95 {summary['map50_95']:.3f} on {frames}."
    )
