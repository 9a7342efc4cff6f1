"""A run's report.html."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from fedcav.errors import read_text, reading
from fedcav_sim.reporting import classification, detection, palette
from fedcav_sim.reporting.charts import Chart
from fedcav_sim.reporting.page import write_page
from fedcav_sim.reporting.run_charts import run_charts
from fedcav_sim.reporting.run_rates import rate_chart
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.results import progress
from fedcav_sim.results.folder import Results, write_table
from fedcav_sim.results.measures import measure
from fedcav_sim.results.metrics import final_scores
from fedcav_sim.results.phrases import counted, example_noun, losses, meaning, quantity
from fedcav_sim.results.replay import FILE, pack_parts

_SCRIPTS = (
    *("unpack.js", "numbers.js", "words.js", "run.js", "legs.js", "events.js"),  # what happened
    *("canvas.js", "svg.js", "marks.js", "legend.js", "viewport.js"),  # what it is drawn with
    *("ground.js", "map.js", "route.js", "timeline.js", "rates.js", "story.js", "pictures.js"),  # what is shown
    *("player.js", "chooser.js", "gestures.js", "pointing.js", "link.js", "start.js"),  # what the reader does
)


def write_report(results: Results, shares_scripts: bool = False) -> RunView:
    """Write report.html and participation.csv from what the run's folder holds, and return that."""
    run = RunView(results)
    write_table(results.folder / "participation.csv", run.participation)
    sections = run_charts(run)
    states = {state: palette.state_colour(state) for state in (*run.changes.states, *palette.STATES)}
    colours = states | {"ink": palette.INK, "quiet": palette.QUIET, "coverage": palette.COVERAGE}
    data = {
        "duration_s": run.summary["sim_time_s"],
        "example": example_noun(run.summary),
        "devices": results.vehicles["device"].tolist(),
        "meanings": [(outcome, meaning(outcome)) for outcome in run.outcomes["outcome"]],
        "colours": colours | palette.OUTCOMES | palette.MAP | palette.SKY_COLOURS,
        "sky_opacities": palette.SKY_OPACITIES,
        "weather_signs": palette.WEATHER_SIGNS,
        "sky": run.sky and run.sky.as_data(),
        "is_app": bool(run.summary.get("app")),
        "attempts": b64encode(_attempts(run)).decode(),
        "replay": _stored(results, FILE),
        "progress": _stored(results, progress.FILE),
    }
    context = {
        "run": run,
        "tiles": _tiles(run),
        "sections": sections,
        "detection": detection,
        "picture": _stored(results, detection.DETECTIONS),
        "predictions": _stored(results, classification.PREDICTIONS),
        "scenario": read_text(results.folder / "scenario.yaml"),
    }
    charts = [*chain(*sections.values()), Chart("rates", "", rate_chart())]
    write_page(results.folder, "run.html.jinja", _SCRIPTS, charts, data, context, shares_scripts)
    return run


def _tiles(run: RunView) -> Iterator[tuple[str, str, str]]:
    """Yield the first screen's figures: a name, the figure, and a line below it."""
    summary = run.summary
    if scores := final_scores(summary):
        (title, value), *others = scores
        yield f"{title}, synthetic" if summary["synthetic_data"] else title, value, ", ".join(map(" ".join, others[:2]))
    yield "Versions", f"{summary['model_versions']:,}", f"from {counted(run.is_aggregated.sum(), 'update')}"
    lost, ended = losses(summary["outcomes"])
    if ended:
        causes = run.outcomes["outcome"][run.outcomes["status"] == "lost"]
        yield "Attempts lost", f"{lost / ended:.0%}", f"most often {causes.iloc[0]}" if lost else f"of {ended:,}"
    totals = measure(run.results)
    yield "Moved", quantity(totals["moved_bytes"], "B"), f"{quantity(totals['wasted_bytes'], 'B')} in vain"
    if not scores:
        yield "Metered", quantity(summary["metered_bytes"], "B"), "over cellular links"
    yield "Energy on board", quantity(summary["energy_j"], "J"), f"{quantity(totals['wasted_j'], 'J')} in vain"
    if pd.notna(index := totals["fairness"]):
        took_part = (run.results.vehicles["aggregated"] > 0).sum()
        yield "Fairness (Jain)", f"{index:.3f}", f"{took_part:,} of {summary['vehicles']:,} contributed"


def _attempts(run: RunView) -> bytes:
    """Return every column of attempts.csv: text as codes, and fractions as millionths, which compress better."""
    arrays = {}
    columns: list[dict[str, Any]] = []
    for name, values in run.results.attempts.items():
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            scale = 1e6 if pd.api.types.is_float_dtype(values) else 1
            arrays[f"column.{len(columns)}"] = np.rint(values.to_numpy(float, na_value=np.nan) * scale)
            columns.append({"name": name, "scale": scale})
        else:
            codes, labels = pd.factorize(values)
            arrays[f"column.{len(columns)}"] = codes.astype(float)
            columns.append({"name": name, "labels": list(map(str, labels))})
    arrays["aggregations_s"] = np.unique(run.settled_s[run.is_aggregated])
    return pack_parts({} if run.replay else {"changes": run.changes}, arrays, columns=columns)


def _stored(results: Results, name: str) -> str | None:
    with reading(path := results.folder / name):
        return b64encode(path.read_bytes()).decode() if path.exists() else None
