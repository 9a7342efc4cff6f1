"""Mean average precision, by COCO's rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fedcav.data.frames import StoredFrames


class Slice(NamedTuple):
    """The means over the frames in which one attribute has one value."""

    attribute: str
    value: str
    frames: int
    map50: float
    map50_95: float


@dataclass(frozen=True)
class Score:
    """Average precision by class. A class with no box in the frames is NaN, and is left out of the means."""

    ap50: list[float]
    ap50_95: list[float]
    slices: tuple[Slice, ...] = ()

    @property
    def map50(self) -> float:
        return _mean(self.ap50)

    @property
    def map50_95(self) -> float:
        return _mean(self.ap50_95)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Score":
        """The reverse of `dataclasses.asdict`."""
        return cls(fields["ap50"], fields["ap50_95"], tuple(Slice(*one) for one in fields["slices"]))


def _mean(values: list[float]) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))


def score_frames(frames: StoredFrames, detections: Sequence[np.ndarray], class_count: int) -> Score:
    """Over all the frames, and for each value of each of their attributes."""
    truths, slices = [frames[index].boxes for index in range(len(frames))], []
    for attribute, values in frames.attributes.items():
        for value in sorted(set(values)):
            ours = [index for index, own in enumerate(values) if own == value]
            part = score([truths[index] for index in ours], [detections[index] for index in ours], class_count)
            slices.append(Slice(attribute, value, len(ours), part.map50, part.map50_95))
    return replace(score(truths, detections, class_count), slices=tuple(slices))


def score(truths: Sequence[np.ndarray], detections: Sequence[np.ndarray], class_count: int) -> Score:
    """Score `Detector.detect`'s rows against `Frame.boxes`, image by image."""
    from faster_coco_eval import COCO, COCOeval_faster

    def coco(annotations: list[dict[str, object]]) -> COCO:
        return COCO(
            {
                "images": [{"id": index} for index in range(len(truths))],
                "categories": [{"id": index} for index in range(class_count)],
                "annotations": [annotation | {"id": index} for index, annotation in enumerate(annotations, 1)],
            },
            print_function=lambda *_: None,
        )

    def annotation(image: int, kind: float, corners: list[float], area: float) -> dict[str, object]:
        left, top, right, bottom = corners
        box = [left, top, right - left, bottom - top]
        return {"image_id": image, "category_id": int(kind), "bbox": box, "area": area, "iscrowd": 0}

    # COCO ignores a true box, and the detection that matches it, when its stated area is out of range.
    true = [
        annotation(image, kind, corners, 1.0 if counts else -1.0)
        for image, boxes in enumerate(truths)
        for kind, *corners, counts in boxes.tolist()
    ]
    found = [
        annotation(image, kind, corners, 1.0) | {"score": confidence}
        for image, rows in enumerate(detections)
        for *corners, confidence, kind in rows.tolist()
    ]
    evaluation = COCOeval_faster(coco(true), coco(found), "bbox", print_function=lambda *_: None)
    evaluation.params.areaRng, evaluation.params.areaRngLbl, evaluation.params.maxDets = [[0, 2]], ["all"], [100]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # IoU threshold × recall × class
    by_threshold = np.where(precision < 0, np.nan, precision).mean(axis=1)
    return Score(by_threshold[0].tolist(), by_threshold.mean(axis=0).tolist())
