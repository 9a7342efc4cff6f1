"""What a report shows only for object detection: mAP, and AP by class."""

from collections.abc import Iterator

import pandas as pd

from fedcav.tasks.detection.pictures import DETECTIONS, SHOWN_FROM_SCORE
from fedcav_sim.reporting.charts import MOST_BARS, Chart, Spec, bars, over_time
from fedcav_sim.reporting.palette import GREY, INK
from fedcav_sim.results.detection import METRICS
from fedcav_sim.results.folder import Results, last_evaluation

__all__ = ["DETECTIONS", "SHOWN_FROM_SCORE", "score_charts"]


def score_charts(results: Results) -> Iterator[Chart]:
    """Yield a trained run's charts: mAP over time, and then what the final model gets right."""
    axis = "mAP, synthetic frames" if results.summary["synthetic_data"] else "mAP"
    yield Chart("accuracy", "Accuracy of the global model", over_time(results.results, METRICS, axis))
    if len(scored := results.final_classes.query("boxes > 0")):
        shown = scored.nlargest(MOST_BARS, "boxes").sort_index()
        note = f"The commonest {MOST_BARS} of {len(scored):,}." if len(scored) > MOST_BARS else ""
        spec = _score_bars(shown, "class", {"ap50": "AP50", "ap50_95": "AP50-95"}, axis.removeprefix("m"))
        yield Chart("classes", "AP by class", spec, note)
    for attribute, own in last_evaluation(results.slices).dropna(subset="map50").groupby("attribute", sort=False):
        shown = own.nlargest(MOST_BARS, "frames").sort_index()
        named = shown.assign(value=shown["value"] + " (" + shown["frames"].astype(str) + ")")
        note = f" The largest {MOST_BARS} of {len(own):,}." if len(own) > MOST_BARS else ""
        spec = _score_bars(named, "value", METRICS, axis)
        yield Chart(f"map-by-{attribute}", f"mAP by {attribute}", spec, f"In brackets: the frames evaluated.{note}")
    pseudo = {f"pseudo_{name}": name for name in ("precision", "recall") if f"pseudo_{name}" in results.results}
    if results.results[list(pseudo)].notna().any(axis=None):
        spec = over_time(results.results, pseudo, "Share of boxes")
        yield Chart("pseudo-labels", "Quality of the pseudo-labels", spec)


def _score_bars(table: pd.DataFrame, label: str, names: dict[str, str], x_title: str) -> Spec:
    records = table.to_dict("records")
    rows = [{"series": names[column], "label": row[label], "x": row[column]} for row in records for column in names]
    return bars(rows, x_title, dict(zip(names.values(), (INK, GREY), strict=True)), stacked=False)
