"""What the folder of a run that classifies images holds, beyond what every task's does."""

import pandas as pd

TASK = "classification"
METRICS = {"accuracy": "Accuracy"}
COLUMNS = {"classes": "sim_time_s class images accuracy"}
"""Its own table, with the columns that a report needs."""
_MOST_LINES = 20


def class_lines(classes: pd.DataFrame) -> list[str]:
    """Return one evaluation's rows of classes.csv as a table for the terminal, unless they are too many for that."""
    if not 0 < len(classes) <= _MOST_LINES:
        return []
    lines = [f"\n  {'class':<16}{'images':>8}{'accuracy':>10}"]
    for name, images, accuracy in classes[["class", "images", "accuracy"]].itertuples(index=False):
        lines.append(f"  {name:<16}{images:>8,}" + (f"{accuracy:>10.3f}" if images else f"{'-':>10}"))
    return lines
