"""Mean average precision, by COCO's rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
lazy from faster_coco_eval import COCO, COCOeval_faster

from fedcav.data.frames import IGNORED, StoredFrames
from fedcav.data.vocabulary import SEQUENCE

_MOST_SLICES = 12


class Slice(NamedTuple):
    """The means over the frames in which one attribute has one value."""

    attribute: str
    value: str
    frames: int
    map50: float
    map50_95: float


@dataclass(frozen=True)
class AveragePrecision:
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
    def mean(cls, several: Sequence[AveragePrecision]) -> AveragePrecision:
        """Return the mean of several models' precision on the same frames."""
        slices = [
            alike[0]._replace(
                map50=_mean([one.map50 for one in alike]), map50_95=_mean([one.map50_95 for one in alike])
            )
            for alike in zip(*(one.slices for one in several), strict=True)
        ]
        ap50, ap50_95 = (
            np.mean([getattr(one, key) for one in several], axis=0).tolist() for key in ("ap50", "ap50_95")
        )
        return cls(ap50, ap50_95, tuple(slices))


def _mean(values: list[float]) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))


def score_frames(frames: StoredFrames, detections: Sequence[np.ndarray], class_count: int) -> AveragePrecision:
    """Return the precision over all the frames, and for each value of each attribute that has only a few."""
    images = _in_coco_form([frames.boxes(index) for index in range(len(frames))], detections)
    whole = _evaluate(images, class_count)
    slices = []
    for attribute, values in frames.attributes.items():
        if attribute == SEQUENCE or len(distinct := sorted(set(values))) > _MOST_SLICES:
            continue
        for value in distinct:
            ours = [image for image, own in zip(images, values, strict=True) if own == value]
            part = whole if len(distinct) == 1 else _evaluate(ours, class_count)
            slices.append(Slice(attribute, value, len(ours), part.map50, part.map50_95))
    return replace(whole, slices=tuple(slices))


def score(truths: Sequence[np.ndarray], detections: Sequence[np.ndarray], class_count: int) -> AveragePrecision:
    """Score `Detector.detect`'s rows against `Frame.boxes`, image by image.

    An `IGNORED` region is a crowd of every class: a detection that matches no object, and of which the region covers
    at least the IoU threshold's share, is left out.
    """
    return _evaluate(_in_coco_form(truths, detections), class_count)


class _Image(NamedTuple):
    id: int
    true: list[dict[str, Any]]
    found: list[dict[str, Any]]


def _in_coco_form(truths: Sequence[np.ndarray], detections: Sequence[np.ndarray]) -> list[_Image]:
    ids = count(1)

    def annotation(image: int, kind: float, corners: list[float], **fields: float) -> dict[str, Any]:
        left, top, right, bottom = corners
        box = [left, top, right - left, bottom - top]
        return {"id": next(ids), "image_id": image, "category_id": int(kind), "bbox": box, **fields}

    images = []
    for image, (boxes, rows) in enumerate(zip(truths, detections, strict=True)):
        found = [annotation(image, kind, box, area=1.0, iscrowd=0, score=sure) for *box, sure, kind in rows.tolist()]
        true = []
        for kind, *box, counts in boxes.tolist():
            if kind == IGNORED:
                true += [annotation(image, each, box, area=1.0, iscrowd=1) for each in np.unique(rows[:, 5])]
            else:  # COCO ignores a true box, and the detection that matches it, when its stated area is out of range.
                true.append(annotation(image, kind, box, area=1.0 if counts else -1.0, iscrowd=0))
        images.append(_Image(image, true, found))
    return images


def _evaluate(images: list[_Image], class_count: int) -> AveragePrecision:
    def coco(annotations: list[dict[str, Any]]) -> COCO:
        categories = [{"id": index} for index in range(class_count)]
        content = {"images": [{"id": image.id} for image in images], "categories": categories}
        return COCO(content | {"annotations": annotations}, print_function=lambda *_: None)

    true = [one for image in images for one in image.true]
    found = [one for image in images for one in image.found]
    evaluation = COCOeval_faster(coco(true), coco(found), "bbox", print_function=lambda *_: None)
    vars(evaluation.params).update(areaRng=[[0, 2]], areaRngLbl=["all"], maxDets=[100])
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # IoU threshold × recall × class
    by_threshold = np.where(precision < 0, np.nan, precision).mean(axis=1)
    return AveragePrecision(by_threshold[0].tolist(), by_threshold.mean(axis=0).tolist())
