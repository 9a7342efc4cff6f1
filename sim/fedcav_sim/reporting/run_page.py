"""A run's report.html."""

from base64 import b64encode
from itertools import chain
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from fedcav.errors import read_text, reading
from fedcav_sim.reporting import palette
from fedcav_sim.reporting.charts import Chart, attempt_rates
from fedcav_sim.reporting.detection import DETECTIONS, SHOWN_FROM_SCORE
from fedcav_sim.reporting.page import write_page
from fedcav_sim.reporting.run_charts import run_charts
from fedcav_sim.reporting.run_view import RunView
from fedcav_sim.results import phrases
from fedcav_sim.results.folder import Results, write_table
from fedcav_sim.results.packing import Arrays
from fedcav_sim.results.replay import FILE, pack_parts

_SCRIPTS = ("unpack.js", "words.js", "run.js", "canvas.js", "map.js", "timeline.js", "story.js", "player.js")


def write_report(results: Results) -> None:
    """Write report.html and participation.csv from what the run's folder holds."""
    run, folder = RunView(results), results.folder
    write_table(folder / "participation.csv", run.participation)
    sections = run_charts(run)
    colours = {state: palette.state_colour(state) for state in (*run.changes.states, *palette.STATES)}
    data = {
        "duration_s": run.summary["sim_time_s"],
        "devices": results.vehicles["device"].tolist(),
        "meanings": [(outcome, phrases.meaning(outcome)) for outcome in run.outcomes["outcome"]],
        "colours": colours | palette.OUTCOMES | palette.MAP | {"ink": palette.INK, "coverage": palette.COVERAGE},
        "attempts": b64encode(_attempts(run)).decode(),
        "replay": _stored(results, FILE),
    }
    states = [run.changes.states[code] for code in np.unique(run.changes.state)]
    write_page(
        folder,
        "run.html.jinja",
        _SCRIPTS,
        [*chain.from_iterable(sections.values()), Chart("rates", "", attempt_rates(colours))],
        data,
        summary=run.summary,
        tiles=_tiles(run),
        sections=sections,
        colours=data["colours"],
        states=states,
        replay=run.replay,
        attempts=len(run.attempts),
        ended=phrases.losses(run.summary["outcomes"])[1],
        outcomes=run.outcomes.to_dict("records"),
        classes=results.final_classes.to_dict("records"),
        detections=_stored(results, DETECTIONS),
        shown_from_score=SHOWN_FROM_SCORE,
        scenario=read_text(folder / "scenario.yaml"),
    )


def _tiles(run: RunView) -> list[tuple[str, str, str]]:
    """The first screen's figures: a name, the figure, and a line below it."""
    summary, attempts, tiles = run.summary, run.attempts, []
    unused, moved_bytes = attempts[~attempts["kept"]], summary["down_bytes"] + summary["up_bytes"]
    if summary["map50"] is not None:
        name = "mAP50, synthetic" if summary["synthetic_data"] else "mAP50"
        tiles.append((name, f"{summary['map50']:.3f}", f"mAP50-95 {summary['map50_95']:.3f}"))
    updates = phrases.counted(len(attempts) - len(unused), "update")
    tiles.append(("Versions", f"{summary['model_versions']:,}", f"from {updates}"))
    lost, ended = phrases.losses(summary["outcomes"])
    if ended:
        causes = run.outcomes["outcome"][run.outcomes["fate"] == "lost"]
        commonest = f"most often {causes.iloc[0]}" if len(causes) else f"of {ended:,}"
        tiles.append(("Attempts lost", f"{lost / ended:.0%}", commonest))
    wasted = phrases.quantity(unused["moved_bytes"].sum(), "B")
    tiles.append(("Moved", phrases.quantity(moved_bytes, "B"), f"{wasted} in vain"))
    if summary["map50"] is None:
        tiles.append(("Metered", phrases.quantity(summary["metered_bytes"], "B"), "over cellular links"))
    wasted = phrases.quantity(unused["energy_j"].sum(), "J")
    tiles.append(("Energy on board", phrases.quantity(summary["energy_j"], "J"), f"{wasted} in vain"))
    if not isnan(index := run.fairness["vehicle"]):
        took_part = (run.results.vehicles["aggregated"] > 0).sum()
        tiles.append(("Fairness (Jain)", f"{index:.3f}", f"{took_part:,} of {summary['vehicles']:,} contributed"))
    return tiles


def _attempts(run: RunView) -> bytes:
    """Every column of attempts.csv: text as codes, and fractions as millionths, which compress far better."""
    arrays: Arrays = {}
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
    arrays["aggregations_s"] = np.unique(run.settled_s[run.attempts["kept"].to_numpy(bool)])
    return pack_parts({} if run.replay else {"changes": run.changes}, arrays, columns=columns)


def _stored(results: Results, name: str) -> str | None:
    with reading(path := results.folder / name):
        return b64encode(path.read_bytes()).decode() if path.exists() else None
