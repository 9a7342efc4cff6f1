"""What a report shows only for image classification: accuracy by class."""

from collections.abc import Iterator

from fedcav.tasks.classification.pictures import PREDICTIONS
from fedcav_sim.reporting.charts import MOST_BARS, Chart, bars
from fedcav_sim.reporting.palette import INK
from fedcav_sim.results.folder import Results

__all__ = ["PREDICTIONS", "class_charts"]


def class_charts(results: Results) -> Iterator[Chart]:
    """Yield the chart of what a trained run's final model gets right."""
    if len(scored := results.final_classes.query("images > 0")):
        shown = scored.nsmallest(MOST_BARS, "accuracy").sort_index().to_dict("records")
        rows = [{"series": "Accuracy", "label": row["class"], "x": row["accuracy"]} for row in shown]
        note = f"The worst {MOST_BARS} of {len(scored):,}." if len(scored) > MOST_BARS else ""
        yield Chart("classes", "Accuracy by class", bars(rows, "Accuracy", {"Accuracy": INK}, stacked=False), note)
