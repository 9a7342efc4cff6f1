"""Metrics of one's own: at the score from which a vehicle would react, what is missed, and how often for nothing?

fedcav-sim run urban_rush evaluation.metrics=examples/plugins/metric.py:Alarms
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fedcav.data.frames import StoredFrames
from fedcav.tasks import Metric


class Alarms(Metric):
    """An object is seen if it holds the centre of a confident detection, of whatever class."""

    metrics = {"missed_share": "Share of objects missed", "false_alarms": "False alarms per frame"}
    lower_is_better = ("missed_share", "false_alarms")

    least_score: float = Field(0.25, ge=0, le=1)
    """Weaker detections raise no alarm."""

    def score(self, examples: StoredFrames, predictions: Sequence[np.ndarray]) -> dict[str, float]:
        is_missed = []
        false_alarms = []
        for index, detections in enumerate(predictions):
            boxes = examples.boxes(index)  # class, left, top, right, bottom, and whether it counts
            confident = detections[detections[:, 4] >= self.least_score]
            centres = (confident[:, None, 0:2] + confident[:, None, 2:4]) / 2
            is_inside = ((boxes[:, 1:3] <= centres) & (centres <= boxes[:, 3:5])).all(axis=2)  # detection × object
            is_missed += list(~is_inside.any(axis=0)[boxes[:, 5] > 0])
            false_alarms.append((~is_inside.any(axis=1)).sum())
        return {"missed_share": float(np.mean(is_missed)), "false_alarms": float(np.mean(false_alarms))}
