"""Results in words, the same in the terminal and in the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedcav_sim.results import classification, detection
from fedcav_sim.results.metrics import RUN_MEAN, START, WORST_GROUP, final_scores, task_metrics
from fedcav_sim.results.outcomes import AGGREGATED, MEANINGS, RUN_ENDED


def meaning(outcome: str) -> str:
    """Return an outcome in words that complete "The attempt ..."."""
    return MEANINGS.get(outcome, f"was lost: {outcome.replace('_', ' ')}")


def clock(seconds: float) -> str:
    """Return a duration in its two largest units."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def quantity(value: float, unit: str) -> str:
    """Return a value to three significant figures, with a decimal prefix."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, in the plural if need be."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """Return names as in a sentence: "a, b and c". Those past the `most` are only counted."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def example_noun(summary: dict[str, Any]) -> str:
    """Return the word for one example of a run's data."""
    return "image" if summary["task"] in (detection.TASK, classification.TASK) else "example"


def caveats(summary: dict[str, Any]) -> list[str]:
    """Return a run's notes, with one for the devices whose throughput is an estimate."""
    if not (names := summary.get("estimated_devices")):
        return list(summary["notes"])
    estimate = f"Training times rest on an estimated throughput for {', '.join(names)}; fedcav-sim profile measures it."
    return [*summary["notes"], estimate]


def losses(outcomes: Mapping[str, int]) -> tuple[int, int]:
    """Return how many attempts were lost, and of how many. Those under way when the run ended count in neither."""
    ended = sum(outcomes.values()) - outcomes.get(RUN_ENDED, 0)
    return ended - outcomes.get(AGGREGATED, 0), ended


def headline(summary: dict[str, Any]) -> str:
    """Return a run's result in two sentences."""
    lost, attempts = losses(summary["outcomes"])
    under_way = summary["outcomes"].get(RUN_ENDED)
    vehicles = counted(summary["vehicles"], "vehicle")
    if 0 < summary.get("vehicles_trained", 0) < summary["vehicles"]:
        vehicles = f"{summary['vehicles_trained']:,} of {vehicles}"
    text = f"In {clock(summary['sim_time_s'])} of simulated time, {vehicles} made "
    text += f"{counted(summary['model_versions'], 'version')} and lost {lost:,} of {counted(attempts, 'attempt')}"
    text += f" ({lost / attempts:.0%})" if attempts else ""
    text += f", with {under_way:,} more under way at the end." if under_way else "."
    if app := summary.get("app"):
        last = ", ".join(f"{name} {summary[name]:.4g}" for name in app["metrics"][:8] if summary[name] is not None)
        return f"{text} The app's last metrics: {last or 'none'}."
    finals = [f"{title} {value}" for title, value in final_scores(summary)]
    scores = listed(finals, len(finals))
    if not scores:
        return f"{text} {'The final model has no score' if summary.get('images_trained') else 'Nothing was trained'}."
    if count := summary.get("test_frames"):
        scores += f" on {counted(count, 'synthetic frame' if summary['synthetic_data'] else example_noun(summary))}"
    charged = summary.get("charged_model")
    stand_in = f", a {short_name(summary['model'])} that stood in for {charged}," if charged else ""
    return f"{text} The final model{stand_in} has {scores}."


def beside_the_headline(summary: dict[str, Any]) -> str:
    """Return the headline metric's start, mean over the run and worst group as sentences, if the run has them."""
    name, metric = next(iter(task_metrics(summary).items()))
    sentences = []
    start, mean, worst = (summary.get(f"{name}_{ending}") for ending in (START, RUN_MEAN, WORST_GROUP))
    if start is not None and mean is not None:
        sentences.append(f"{metric.title} began at {metric.format(start)} and averaged {metric.format(mean)}.")
    if worst is not None:
        sentences.append(f"The worst group ends with {metric.format(worst)} ({summary[WORST_GROUP]}).")
    return " ".join(sentences)


def short_name(name: str) -> str:
    """Return a built-in part's name as it is, and a plug-in's as that of its class."""
    return name.rpartition(".py:")[2]


def left_outdated(figures: Sequence[Path]) -> list[str]:
    """Return a line for the figures that could not be redrawn, if there are any."""
    more = f" and {len(figures) - 4} more" if len(figures) > 4 else ""
    causes = "your own, edited, beyond what `ulimit -v` allows, or of a chart that has gone"
    return [f"Not redrawn, being {causes}: {', '.join(map(str, figures[:4]))}{more}"] if figures else []
