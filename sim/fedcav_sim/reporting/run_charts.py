"""The charts of one run. Each is made only if the run has data for it."""

from collections.abc import Iterator
from math import floor, isnan, log10

import numpy as np
import pandas as pd

from fedcav_sim.reporting.charts import TIME, Chart, Spec, bars, columns, lanes, lines
from fedcav_sim.reporting.palette import BLUE, GREY, INK, OUTCOMES, STATES, state_colour
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.results.measures import scale_of, titled
from fedcav_sim.results.phrases import quantity

_MOST_BARS = 20
_MOST_STRETCHES = 2000
_SCORES = {"map50": "mAP50", "map50_95": "mAP50-95"}
_USES = {"aggregated": OUTCOMES["aggregated"], "not aggregated": OUTCOMES["lost"]}


def run_charts(run: RunView) -> dict[str, list[Chart]]:
    """By the section of the page."""
    sections = {"headline": _headline, "outcomes": _outcomes, "costs": _costs, "fleet": _fleet, "model": _model}
    return {name: list(charts(run)) for name, charts in sections.items()}


def timeline_chart(run: RunView) -> Chart:
    """The page's timeline as a still: its first vehicles, for as long as their stretches stay few enough to print."""
    changes, end_s = run.changes, run.summary["sim_time_s"]
    table = pd.DataFrame({"label": changes.vehicle, "x": changes.time_s, "until": changes.until_s(end_s)})
    table = table.assign(series=np.array(changes.states)[changes.state])[changes.vehicle < _MOST_BARS]
    if len(table) > _MOST_STRETCHES:
        end_s = table["x"].sort_values().iloc[_MOST_STRETCHES]
    table = table[table["x"] <= end_s].assign(until=table["until"].clip(upper=end_s))
    colours = {name.replace("_", " "): state_colour(name) for name in changes.states if name in set(table["series"])}
    attempts, kept = run.attempts, run.attempts["kept"].to_numpy(bool)
    lost = attempts[(attempts["fate"] == "lost") & (attempts["vehicle"] < _MOST_BARS) & (attempts["end_s"] <= end_s)]
    losses = lost[["vehicle", "end_s"]].set_axis(["label", "x"], axis=1).to_dict("records")
    step_s = end_s / _MOST_STRETCHES or 1  # marks any closer would print as one
    aggregations_s = np.unique((run.settled_s[kept & (run.settled_s <= end_s)] / step_s).round()) * step_s
    stretches = table.assign(series=table["series"].str.replace("_", " ")).to_dict("records")
    return Chart("timeline", "Timeline", lanes(stretches, losses, aggregations_s, colours))


def _headline(run: RunView) -> Iterator[Chart]:
    evaluations = run.results.results
    if metrics := run.summary.get("app", {}).get("metrics"):
        finite = evaluations.replace([np.inf, -np.inf], np.nan)
        for index, name in enumerate(metrics[:_MOST_BARS]):
            yield Chart(f"app-{index}", f"The app's {name}", _over_time(finite, {name: name}, name))
    elif evaluations["map50"].notna().any():
        yield Chart("accuracy", "Accuracy of the global model", _over_time(evaluations, _SCORES, _map_title(run)))
    elif len(run.attempts):
        times_s = np.linspace(0, run.summary["sim_time_s"], 201)
        rows = [
            {"series": series, "x": time_s, "y": count}
            for series, ended_s in _by_fate(run, run.settled_s).items()
            for time_s, count in zip(times_s, np.sort(ended_s).searchsorted(times_s, "right"), strict=True)
        ]
        yield Chart("updates", "Attempts so far", lines(rows, TIME, "Attempts", _fates(run), whole=True))


def _outcomes(run: RunView) -> Iterator[Chart]:
    attempts = run.attempts
    if not len(attempts):
        return
    rows = run.outcomes[["fate", "outcome", "attempts"]].set_axis(["series", "label", "x"], axis=1).to_dict("records")
    yield Chart("outcomes", "Outcomes by cause", bars(rows, "Attempts", _fates(run), whole=True))
    for name, title, axis, values_s in (
        ("dispatches", "When attempts were lost", "Simulated time at dispatch (s)", attempts["start_s"]),
        (
            "durations",
            "How long attempts took",
            "From dispatch to arrival or loss (s)",
            attempts["end_s"] - attempts["start_s"],
        ),
    ):
        values_s = values_s.round(6)
        edges_s = _round_edges(values_s.max())
        counts = {series: np.histogram(own_s, edges_s)[0] for series, own_s in _by_fate(run, values_s).items()}
        yield Chart(name, title, columns(edges_s, counts, (axis, "Attempts"), _fates(run)))
    if (staleness := attempts["staleness"][attempts["kept"]].dropna().to_numpy(int)).any():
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
        totals = {label: _by_fate(run, run.attempts[column]) for column, label in parts.items()}
        table = pd.DataFrame({label: {fate: own.sum() for fate, own in both.items()} for label, both in totals.items()})
        if table.any(axis=None):
            note = f"{quantity(run.summary['metered_bytes'], 'B')} of it was metered." * (unit == "B")
            yield Chart(name, title, _amounts(table.T, axis, unit, _fates(run)), note)
    colours = {"download": STATES["downloading"], "upload": STATES["uploading"]}
    sites = run.results.sites.set_index("site")[["down_bytes", "up_bytes"]].set_axis(list(colours), axis=1)
    if sites.any(axis=None):
        busiest = sites.iloc[np.argsort(-sites.sum(axis=1).to_numpy(), kind="stable")[:_MOST_BARS]]
        note = f"The busiest {_MOST_BARS} of {len(sites):,}; sites.csv has all." if len(sites) > _MOST_BARS else ""
        yield Chart("sites", "Load per site", _amounts(busiest, "Carried", "B", colours), note)


def _fleet(run: RunView) -> Iterator[Chart]:
    if run.summary["sim_time_s"] > 0:
        edges_s = np.linspace(0, run.summary["sim_time_s"], 61)
        counts = dict(zip(run.changes.states, run.changes.mean_counts(edges_s), strict=True))
        order = sorted(
            (name for name in counts if counts[name].max() > 1e-6), key=lambda name: name in ("waiting", "parked")
        )
        heights = {name.replace("_", " "): counts[name] for name in order}
        colours = dict(zip(heights, map(state_colour, order), strict=True))
        yield Chart("activity", "What the fleet was doing", columns(edges_s, heights, (TIME, "Vehicles"), colours))
    vehicles = run.results.vehicles.sort_values(["aggregated", "attempts"], ascending=False)
    ranks = np.arange(len(vehicles) + 1)
    if len(run.attempts):
        heights = {name: _by_use(vehicles)[name].to_numpy() for name in _USES}
        spec = columns(ranks, heights, ("Vehicles, most updates first", "Attempts"), _USES, "xy")
        yield Chart("by-vehicle", "Participation by vehicle", spec, _jain(run, "vehicle", "aggregated updates"))
    if (images := np.sort(vehicles["images_held"].to_numpy())[::-1]).any():
        spec = columns(ranks, {"held": images}, ("Vehicles, most images first", "Images"), {"held": GREY}, "xy")
        note = f"Held at the end: median {np.median(images):,g}, from {images.min():,} to {images.max():,}."
        yield Chart("data", "Data per client", spec, note)
    for attribute, own in run.participation.groupby("attribute") if len(run.attempts) else ():
        table = _by_use(own.nlargest(_MOST_BARS, "attempts").set_index("value"))
        note = "Where the attempt was dispatched. " * (attribute == "district")
        note += f"The busiest {_MOST_BARS} of {len(own):,}. " * (len(own) > _MOST_BARS)
        note += _jain(run, attribute, "updates per vehicle-hour")
        yield Chart(f"by-{attribute}", f"Participation by {attribute}", _amounts(table, "Attempts", "", _USES), note)


def _model(run: RunView) -> Iterator[Chart]:
    classes, slices, evaluations = run.results.final_classes, run.results.slices, run.results.results
    if len(scored := classes[classes["boxes"] > 0]):
        shown = scored.nlargest(_MOST_BARS, "boxes").sort_index()
        note = f"The commonest {_MOST_BARS} of {len(scored):,}." if len(scored) > _MOST_BARS else ""
        spec = _scores(shown, "class", {"ap50": "AP50", "ap50_95": "AP50-95"}, _map_title(run)[1:])
        yield Chart("classes", "AP by class", spec, note)
    final = slices[slices["sim_time_s"] == slices["sim_time_s"].max()].dropna(subset="map50")
    for attribute, own in final.groupby("attribute", sort=False):
        named = own.assign(value=own["value"] + " (" + own["frames"].astype(str) + ")")
        spec = _scores(named, "value", _SCORES, _map_title(run))
        yield Chart(f"map-by-{attribute}", f"mAP by {attribute}", spec, "In brackets: the frames evaluated.")
    pseudo = {f"pseudo_{name}": name for name in ("precision", "recall")}
    if evaluations.filter(list(pseudo)).notna().any(axis=None):
        present = {column: name for column, name in pseudo.items() if column in evaluations}
        yield Chart("pseudo-labels", "Quality of the pseudo-labels", _over_time(evaluations, present, "Share of boxes"))


def _map_title(run: RunView) -> str:
    return "mAP, synthetic frames" if run.summary["synthetic_data"] else "mAP"


def _fates(run: RunView) -> dict[str, str]:
    return {fate: hue for fate, hue in OUTCOMES.items() if fate != "unfinished" or fate in set(run.outcomes["fate"])}


def _by_fate(run: RunView, values: pd.Series | np.ndarray) -> dict[str, np.ndarray]:
    return {fate: np.asarray(values, float)[(run.attempts["fate"] == fate).to_numpy(bool)] for fate in _fates(run)}


def _by_use(counts: pd.DataFrame) -> pd.DataFrame:
    return counts[["aggregated"]].assign(**{"not aggregated": counts["attempts"] - counts["aggregated"]})


def _jain(run: RunView, among: str, what: str) -> str:
    index = run.fairness.get(among, np.nan)
    return "" if isnan(index) else f"Jain's index of {what}: {index:.3f}."


def _round_edges(largest: float) -> np.ndarray:
    """From 0, in at most 30 steps of a round size."""
    largest = largest or 1.0
    power = 10.0 ** floor(log10(largest / 30))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 30 >= largest)
    return (np.arange(np.ceil(largest / step) + 1) * step).round(9)


def _over_time(table: pd.DataFrame, names: dict[str, str], y_title: str) -> Spec:
    rows = [
        {"series": name, "x": time_s, "y": value}
        for column, name in names.items()
        for time_s, value in table[["sim_time_s", column]].dropna().itertuples(index=False)
    ]
    return lines(rows, TIME, y_title, dict(zip(names.values(), (INK, GREY), strict=False)))


def _scores(table: pd.DataFrame, label: str, names: dict[str, str], x_title: str) -> Spec:
    rows = [
        {"series": name, "label": row[label], "x": row[column]}
        for row in table.to_dict("records")
        for column, name in names.items()
    ]
    return bars(rows, x_title, dict(zip(names.values(), (INK, GREY), strict=True)), stacked=False)


def _amounts(table: pd.DataFrame, title: str, unit: str, colours: dict[str, str]) -> Spec:
    """A bar for each row, stacked from its columns."""
    divisor, shown_unit = scale_of(unit, table.sum(axis=1).max())
    rows = [
        {"series": series, "label": label, "x": row[series] / divisor}
        for label, row in table.iterrows()
        for series in colours
    ]
    return bars(rows, titled(title, shown_unit), colours, whole=not unit)
