"""The charts of one run. Each is made only if the run has data for it."""

from collections.abc import Iterator
from math import floor, isnan, log10

import numpy as np
import pandas as pd

from fedcav_sim.reporting import classification, detection
from fedcav_sim.reporting.charts import MOST_BARS, TIME, Chart, Spec, bars, columns, lanes, lines, over_time
from fedcav_sim.reporting.palette import BLUE, GREY, INK, OUTCOMES, STATES, state_colour
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.results.classification import TASK as CLASSIFICATION
from fedcav_sim.results.detection import METRICS as DETECTION_METRICS
from fedcav_sim.results.detection import TASK as DETECTION
from fedcav_sim.results.metrics import LOCAL, scale_of, titled
from fedcav_sim.results.phrases import example_noun, quantity

_MOST_STRETCHES = 2000
_MOST_COLUMNS = 200
_USES = {"aggregated": OUTCOMES["aggregated"], "not aggregated": OUTCOMES["lost"]}


def run_charts(run: RunView) -> dict[str, list[Chart]]:
    """Return a run's charts, by the section of its page."""
    scores = list(_scores(run))
    headline = list(_app_metrics(run)) or scores[:1] or list(_attempts_so_far(run))
    model = [*scores[1:], *_local_scores(run), *_training_loss(run)]
    sections = {"outcomes": _outcomes(run), "costs": _costs(run), "fleet": _fleet(run)}
    return {"headline": headline} | {name: list(charts) for name, charts in sections.items()} | {"model": model}


def timeline_chart(run: RunView) -> Chart:
    """Return the page's timeline as a still: its first vehicles, for as long as can be printed legibly."""
    changes = run.changes
    end_s = run.summary["sim_time_s"]
    table = pd.DataFrame({"label": changes.vehicle, "x": changes.time_s, "until": changes.until_s(end_s)})
    table = table.assign(series=np.array(changes.states)[changes.state])[changes.vehicle < MOST_BARS]
    if len(table) > _MOST_STRETCHES:
        end_s = table["x"].sort_values().iloc[_MOST_STRETCHES]
    table = table[table["x"] <= end_s].assign(until=table["until"].clip(upper=end_s))
    colours = {name.replace("_", " "): state_colour(name) for name in changes.states if name in set(table["series"])}
    lost = run.attempts[run.is_lost & (run.attempts["vehicle"] < MOST_BARS) & (run.attempts["end_s"] <= end_s)]
    losses = lost[["vehicle", "end_s"]].set_axis(["label", "x"], axis=1).to_dict("records")
    step_s = end_s / _MOST_STRETCHES or 1  # marks any closer would print as one
    aggregations_s = np.unique((run.settled_s[run.is_aggregated & (run.settled_s <= end_s)] / step_s).round()) * step_s
    stretches = table.assign(series=table["series"].str.replace("_", " ")).to_dict("records")
    return Chart("timeline", "Timeline", lanes(stretches, losses, aggregations_s, colours))


def _scores(run: RunView) -> Iterator[Chart]:
    """Yield the charts of the task's metrics, that of the headline one first."""
    scored = {name: title for name, title in run.summary["metrics"].items() if run.results.results[name].notna().any()}
    if scored and run.summary["task"] == DETECTION:
        yield from detection.score_charts(run.results)
        scored = {name: title for name, title in scored.items() if name not in DETECTION_METRICS}
    for name, title in scored.items():
        note = "Lower is better." if name in run.summary["lower_is_better"] else ""
        spec = over_time(run.results.results, {name: title}, _axis(run, title))
        yield Chart(f"{name}-over-time", f"{title} over time", spec, note)
    if scored and run.summary["task"] == CLASSIFICATION:
        yield from classification.class_charts(run.results)


def _axis(run: RunView, title: str) -> str:
    return f"{title}, synthetic" if run.summary["synthetic_data"] else title


def _local_scores(run: RunView) -> Iterator[Chart]:
    name, title = next(iter(run.summary["metrics"].items()))
    values = run.results.vehicles.get(f"{name}_{LOCAL}", pd.Series(dtype=float))
    if len(known := np.sort(values[np.isfinite(values)])):
        rows = [{"series": title, "x": rank, "y": value} for rank, value in enumerate(known, 1)]
        note = f"The final model, on test {example_noun(run.summary)}s weighted to be like each vehicle's own."
        note += f" {len(values) - len(known):,} of {len(values):,} have no score." * (len(known) < len(values))
        spec = lines(rows, "Vehicles, lowest score first", _axis(run, title), {title: INK})
        yield Chart("score-by-vehicle", f"{title} by vehicle", spec, note)


def _training_loss(run: RunView) -> Iterator[Chart]:
    results = run.results.results
    if "train_loss" in results and results["train_loss"].notna().any():
        spec = over_time(results, {"train_loss": "loss"}, f"Loss per {example_noun(run.summary)}")
        note = "The mean over the updates that were aggregated since the evaluation before."
        yield Chart("train-loss", "Training loss", spec, note)


def _app_metrics(run: RunView) -> Iterator[Chart]:
    for index, name in enumerate(run.summary.get("app", {}).get("metrics", [])[:MOST_BARS]):
        yield Chart(f"app-{index}", f"The app's {name}", over_time(run.results.results, {name: name}, name))


def _attempts_so_far(run: RunView) -> Iterator[Chart]:
    times_s = np.linspace(0, run.summary["sim_time_s"], 201)
    rows = [
        {"series": series, "x": time_s, "y": count}
        for series, ended_s in _by_status(run, run.settled_s).items()
        for time_s, count in zip(times_s, np.sort(ended_s).searchsorted(times_s, "right"), strict=True)
    ]
    if len(run.attempts):
        yield Chart("updates", "Attempts so far", lines(rows, TIME, "Attempts", _statuses(run), whole=True))


def _outcomes(run: RunView) -> Iterator[Chart]:
    attempts = run.attempts
    if not len(attempts):
        return
    rows = run.outcomes[["status", "outcome", "attempts"]].set_axis(["series", "label", "x"], axis=1).to_dict("records")
    yield Chart("outcomes", "Outcomes by cause", bars(rows, "Attempts", _statuses(run), whole=True))
    lasted_s = attempts["end_s"] - attempts["start_s"]
    for name, title, axis, values_s in (
        ("dispatches", "When attempts were lost", "Simulated time at dispatch (s)", attempts["start_s"].round(6)),
        ("durations", "How long attempts took", "From dispatch to arrival or loss (s)", lasted_s.round(6)),
    ):
        edges_s = _round_edges(values_s.max())
        counts = {series: np.histogram(own_s, edges_s)[0] for series, own_s in _by_status(run, values_s).items()}
        yield Chart(name, title, columns(edges_s, counts, (axis, "Attempts"), _statuses(run)))
    if (staleness := attempts["staleness"][run.is_aggregated].dropna().to_numpy(int)).any():
        width = 1 + staleness.max() // 40
        edges = np.arange(0, staleness.max() + 1 + width, width) - 0.5
        counts = {"aggregated": np.histogram(staleness, edges)[0]}
        spec = columns(edges, counts, ("Staleness (versions)", "Updates"), {"aggregated": BLUE}, "xy")
        yield Chart("staleness", "Staleness of the aggregated updates", spec)


def _costs(run: RunView) -> Iterator[Chart]:
    for name, title, axis, unit, parts in (
        ("bytes", "Bytes, useful and wasted", "Moved", "B", {"down_bytes": "download", "up_bytes": "upload"}),
        ("energy", "Energy, useful and wasted", "Energy", "J", {"compute_j": "training", "radio_j": "radio"}),
    ):
        by_part = [_by_status(run, run.attempts[column]) for column in parts]
        sums = {status: np.array([own[status].sum() for own in by_part]) for status in _statuses(run)}
        if np.any(list(sums.values())):
            note = f"{quantity(run.summary['metered_bytes'], 'B')} of it was metered." if unit == "B" else ""
            yield Chart(name, title, _amounts(list(parts.values()), sums, axis, unit, _statuses(run)), note)
    colours = {"download": STATES["downloading"], "upload": STATES["uploading"]}
    sites = run.results.sites
    down_bytes = sites["down_bytes"].to_numpy()
    up_bytes = sites["up_bytes"].to_numpy()
    if down_bytes.any() or up_bytes.any():
        busiest = _highest(down_bytes + up_bytes)
        carried = {"download": down_bytes[busiest], "upload": up_bytes[busiest]}
        note = f"The busiest {MOST_BARS} of {len(sites):,}; sites.csv has all." if len(sites) > MOST_BARS else ""
        spec = _amounts(sites["site"].take(busiest).tolist(), carried, "Carried", "B", colours)
        yield Chart("sites", "Load per site", spec, note)


def _fleet(run: RunView) -> Iterator[Chart]:
    if run.summary["sim_time_s"] > 0:
        edges_s = np.linspace(0, run.summary["sim_time_s"], 61)
        counts = dict(zip(run.changes.states, run.changes.mean_counts(edges_s), strict=True))
        order = [name for name in counts if counts[name].max() > 1e-6]
        order.sort(key=lambda name: name in ("waiting", "parked"))
        heights = {name.replace("_", " "): counts[name] for name in order}
        colours = dict(zip(heights, map(state_colour, order), strict=True))
        yield Chart("activity", "What the fleet was doing", columns(edges_s, heights, (TIME, "Vehicles"), colours))
    vehicles = run.results.vehicles.sort_values(["aggregated", "attempts"], ascending=False)
    if len(run.attempts):
        spec = columns(*_by_rank(_by_use(vehicles)), ("Vehicles, most updates first", "Attempts"), _USES, "xy")
        yield Chart("by-vehicle", "Participation by vehicle", spec, _jain(run, "vehicle", "aggregated updates"))
    if (held := np.sort(vehicles["images_held"].to_numpy())[::-1]).any():
        examples = f"{example_noun(run.summary)}s"
        titles = f"Vehicles, most {examples} first", examples.capitalize()
        note = f"Held at the end: median {np.median(held):,g}, from {held.min():,} to {held.max():,}."
        spec = columns(*_by_rank({"held": held}), titles, {"held": GREY}, "xy")
        yield Chart("data", "Data per client", spec, note)
    for attribute, own in run.participation.groupby("attribute") if len(run.attempts) else ():
        busiest = own.take(_highest(own["attempts"].to_numpy()))
        spec = _amounts(busiest["value"].tolist(), _by_use(busiest), "Attempts", "", _USES)
        note = "Where the attempt was dispatched. " if attribute == "district" else ""
        note += f"The busiest {MOST_BARS} of {len(own):,}. " if len(own) > MOST_BARS else ""
        note += _jain(run, attribute, "updates per vehicle-hour")
        yield Chart(f"by-{attribute}", f"Participation by {attribute}", spec, note)


def _statuses(run: RunView) -> dict[str, str]:
    """Return the colour of each status, but that of `unfinished` only if an attempt has it."""
    return {name: hue for name, hue in OUTCOMES.items() if name != "unfinished" or run.is_unfinished.any()}


def _by_status(run: RunView, values: pd.Series | np.ndarray) -> dict[str, np.ndarray]:
    masks = {"aggregated": run.is_aggregated, "lost": run.is_lost, "unfinished": run.is_unfinished}
    return {name: np.asarray(values, float)[masks[name]] for name in _statuses(run)}


def _by_use(counts: pd.DataFrame) -> dict[str, np.ndarray]:
    aggregated = counts["aggregated"].to_numpy()
    return {"aggregated": aggregated, "not aggregated": counts["attempts"].to_numpy() - aggregated}


def _by_rank(heights: dict[str, np.ndarray]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the edges and heights of a column for each vehicle. In a large fleet, equal neighbours share one."""
    table = np.array(list(heights.values()))
    vehicles = table.shape[1]
    starts = np.flatnonzero(np.diff(table, prepend=-1).any(axis=0) | (vehicles <= _MOST_COLUMNS))
    return np.append(starts, vehicles), {name: own[starts] for name, own in heights.items()}


def _highest(amounts: np.ndarray) -> np.ndarray:
    """Return the positions of as many as a chart has bars, the highest first."""
    return np.argsort(-amounts, kind="stable")[:MOST_BARS]


def _jain(run: RunView, among: str, what: str) -> str:
    index = run.fairness.get(among, np.nan)
    return "" if isnan(index) else f"Jain's index of {what}: {index:.3f}."


def _round_edges(largest: float) -> np.ndarray:
    """Return the edges of a histogram's bins: from 0, in at most 30 steps of a round size."""
    largest = largest or 1.0
    power = 10.0 ** floor(log10(largest / 30))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 30 >= largest)
    return (np.arange(np.ceil(largest / step) + 1) * step).round(9)


def _amounts(labels: list[str], amounts: dict[str, np.ndarray], title: str, unit: str, colours: dict[str, str]) -> Spec:
    """Return a bar for each label, stacked from each series' amount."""
    divisor, shown_unit = scale_of(unit, np.sum(list(amounts.values()), axis=0).max())
    rows = [
        {"series": series, "label": label, "x": amounts[series][index] / divisor}
        for index, label in enumerate(labels)
        for series in colours
    ]
    return bars(rows, titled(title, shown_unit), colours, whole=not unit)
