"""report.html: one file that opens offline and runs no script."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL.Image import Image

from fedcav_sim.results import words
from fedcav_sim.results.charts import STYLE, run_charts
from fedcav_sim.results.folder import Results, write_text

_MEANINGS = {
    "aggregated": "went into a version of the global model",
    "never_in_range": "had no link from dispatch to the end",
    "left_coverage": "lost its link, and did not get it back in time",
    "trip_ended": "parked, which turns the radio off",
    "deadline": "was too slow, even counting no time without a link",
    "too_stale": "arrived too many versions late",
    "out_of_memory": "did not fit the device",
    "battery": "used up the vehicle's energy budget",
    "rejected": "held values that are not finite",
    "run_ended": "was under way when the run ended",
}


def write_report(results: Results) -> None:
    attempts = results.attempts
    costs = attempts.assign(
        bytes=attempts["down_bytes"] + attempts["up_bytes"], energy_j=attempts["radio_j"] + attempts["compute_j"]
    )
    by_outcome = costs.groupby("outcome")[["bytes", "energy_j"]].sum()
    with rc_context(STYLE):  # type: ignore[arg-type]
        charts = [(title, _inline(figure, "svg")) for title, figure in run_charts(results)]
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("report.html.jinja").render(
        summary=results.summary,
        words=words,
        outcomes=[
            (name, _MEANINGS[name], count, *by_outcome.loc[name]) for name, count in results.summary["outcomes"].items()
        ],
        attempts=len(attempts),
        classes=results.final_classes.to_dict("records"),
        charts=charts,
        coverage=_stored(results.folder / "figures/coverage.png"),
        detections=_stored(results.folder / "figures/detections.jpeg"),
        scenario=(results.folder / "scenario.yaml").read_text("utf-8"),
    )
    write_text(results.folder / "report.html", page)


def _inline(picture: Figure | Image, form: str) -> str:
    content = BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(content, format=form, dpi=140, metadata={"Date": None} if form == "svg" else None)
    else:
        picture.save(content, form, quality=90)
    return f"data:image/{'svg+xml' if form == 'svg' else form};base64,{b64encode(content.getvalue()).decode()}"


def _stored(path: Path) -> str | None:
    return f"data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}" if path.exists() else None
