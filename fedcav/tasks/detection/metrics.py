"""Mean average precision, by COCO's rules. Detections are matched once, and then any part of the frames is scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedcav.data.frames import IGNORED, StoredFrames, count_boxes
from fedcav.data.vocabulary import DISTRICT, SEQUENCE

_MOST_SLICES = 12
_MOST_DETECTIONS = 100  # of one class in one frame
_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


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


def sliced_attributes(attributes: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the attributes whose values are scored apart: the district, and those that have only a few."""
    return {
        name: values
        for name, values in attributes.items()
        if name == DISTRICT or (name != SEQUENCE and len(set(values)) <= _MOST_SLICES)
    }


def score_frames(frames: StoredFrames, detections: Sequence[np.ndarray], class_count: int) -> AveragePrecision:
    """Return the precision over all the frames, and for each value of their `sliced_attributes`."""
    matches = Matches([frames.boxes(index) for index in range(len(frames))], detections, class_count)
    slices = []
    for attribute, values in sliced_attributes(frames.attributes).items():
        for value in sorted(set(values)):
            part = matches.precision(np.array(values) == value)
            slices.append(Slice(attribute, value, values.count(value), part.map50, part.map50_95))
    return replace(matches.precision(np.ones(len(frames))), slices=tuple(slices))


def score(truths: Sequence[np.ndarray], detections: Sequence[np.ndarray], class_count: int) -> AveragePrecision:
    """Score `Detector.detect`'s rows against `Frame.boxes`, frame by frame."""
    return Matches(truths, detections, class_count).precision(np.ones(len(truths)))


class Matches:
    """Which detections are right and which are false alarms, at each IoU threshold.

    An `IGNORED` region is a crowd of every class: a detection that matches no object, and of which the region covers
    at least the IoU threshold's share, is neither.
    """

    def __init__(self, truths: Sequence[np.ndarray], detections: Sequence[np.ndarray], class_count: int) -> None:
        self._objects = np.array([count_boxes([boxes], class_count) for boxes in truths], float)  # frame × class
        ranked = list(map(_best_first, detections))
        verdicts = np.concatenate([_match(boxes, rows) for boxes, rows in zip(truths, ranked, strict=True)])
        frames = np.repeat(np.arange(len(ranked)), list(map(len, ranked)))
        scores, kinds = np.concatenate(ranked)[:, 4:6].T
        order = np.argsort(-scores, kind="stable")
        of_class = [order[kinds[order] == kind] for kind in range(class_count)]
        self._by_class = [(frames[own], verdicts[own].T.copy()) for own in of_class]

    def precision(self, weights: np.ndarray) -> AveragePrecision:
        """Return the precision if each frame counts as many times as its weight says."""
        by_threshold = self._average_precision(weights, len(_IOU_THRESHOLDS))
        return AveragePrecision(by_threshold[:, 0].tolist(), by_threshold.mean(axis=1).tolist())

    def map50(self, weights: np.ndarray) -> float:
        """Return the mAP50 of `precision`, for a tenth of its cost."""
        return _mean(self._average_precision(weights, 1)[:, 0].tolist())

    def _average_precision(self, weights: np.ndarray, thresholds: int) -> np.ndarray:
        """Return it for each class, at each of the first `thresholds`."""
        objects = weights @ self._objects
        found = np.full((len(objects), thresholds), np.nan)
        for kind in np.flatnonzero(objects):
            frames, verdicts = self._by_class[kind]
            counted = np.flatnonzero(weights[frames])
            own = weights[frames[counted]]
            for threshold, verdict in enumerate(verdicts[:thresholds, counted]):
                is_right = verdict > 0
                right = np.cumsum(own[is_right])
                precision = right / (right + np.cumsum(own * (verdict < 0))[is_right])
                envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
                recall = (right / objects[kind]).round(12)  # or the sum of the weights might fall just short of 1
                found[kind, threshold] = envelope[recall.searchsorted(_RECALLS)].mean()
        return found


def _best_first(detections: np.ndarray) -> np.ndarray:
    rows = detections[np.argsort(-detections[:, 4], kind="stable")].astype(float)
    if len(rows) <= _MOST_DETECTIONS:
        return rows
    is_of_class = rows[:, 5:6] == np.unique(rows[:, 5])
    return rows[(is_of_class & (is_of_class.cumsum(axis=0) <= _MOST_DETECTIONS)).any(axis=1)]


def _match(boxes: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """Return for each of a frame's detections, at each threshold: 1 if it is right, -1 if false, 0 if left out.

    Each in turn takes the free object of its class that it overlaps most, and prefers one that counts.
    """
    boxes = boxes[::-1].astype(float)  # of equal overlaps, COCO takes the last
    is_region = boxes[:, 0] == IGNORED
    counts = (boxes[:, 5] > 0) & ~is_region
    found = detections[:, None, :4]
    true = boxes[:, 1:5]
    shared = (np.minimum(found[..., 2:], true[:, 2:]) - np.maximum(found[..., :2], true[:, :2])).clip(0).prod(axis=2)
    found_area, true_area = ((corners[..., 2:] - corners[..., :2]).prod(axis=-1) for corners in (found, true))
    whole = np.where(is_region, found_area, found_area + true_area - shared)
    may_match = (shared > 0) & (is_region | (detections[:, 5:6] == boxes[:, 0]))
    overlaps = np.divide(shared, whole, out=np.zeros_like(shared), where=may_match)
    verdicts = np.full((len(detections), len(_IOU_THRESHOLDS)), -1, np.int8)
    is_free = np.ones((len(_IOU_THRESHOLDS), len(boxes)), bool)
    for index in np.flatnonzero((overlaps >= _IOU_THRESHOLDS[0]).any(axis=1)):
        merit = (is_free & (overlaps[index] >= _IOU_THRESHOLDS[:, None])) * (overlaps[index] + counts)
        matched = np.flatnonzero(merit.any(axis=1))
        taken = merit[matched].argmax(axis=1)
        verdicts[index, matched] = counts[taken]
        is_free[matched, taken] = is_region[taken]
    return verdicts
