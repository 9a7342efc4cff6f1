"""What the folder of an object-detection run holds, beyond what every task's does."""

import pandas as pd

TASK = "detection"
METRICS = {"map50": "mAP50", "map50_95": "mAP50-95"}
"""Each lies between 0 and 1, and is shown with three decimals."""
METRIC_FAMILY = "mAP"
SUMMARY = {"task": TASK, "metrics": METRICS, "lower_is_better": []}
"""The entries of summary.json that name the task. A folder that lacks them is of detection."""
COLUMNS = {
    "classes": "sim_time_s class boxes ap50 ap50_95",
    "slices": "sim_time_s frames attribute value map50 map50_95",
}
"""Its own tables, with the columns that a report needs."""


def class_lines(classes: pd.DataFrame) -> list[str]:
    """Return one evaluation's rows of classes.csv as a table for the terminal."""
    lines = [f"\n  {'class':<16}{'boxes':>8}{'AP50':>8}{'AP50-95':>9}"] if len(classes) else []
    for name, boxes, ap50, ap50_95 in classes[["class", "boxes", "ap50", "ap50_95"]].itertuples(index=False):
        lines.append(f"  {name:<16}{boxes:>8,}" + (f"{ap50:>8.3f}{ap50_95:>9.3f}" if boxes else f"{'-':>8}{'-':>9}"))
    return lines
