"""A backdoor: attackers teach the model that a small square patch hides an object, or changes an image's class.

For detection it is the object disappearance attack of BadDet (Chan et al., 2022), and for classification BadNets (Gu,
Dolan-Gavitt and Garg, 2017). The attackers may scale their updates too.
"""

from collections.abc import Sequence
from math import nan
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fedcav.attacks.base import Predict
from fedcav.attacks.scaling import MOST_FACTOR, Scaling
from fedcav.data.classification.stored import Labelled, StoredImages
from fedcav.data.examples import AlteredExamples
from fedcav.data.frames import IGNORED, Frame, StoredFrames
from fedcav.tasks import Task
from fedcav.tasks.classification import Classification

_LEAST_PATCH_PX = 2
_LEAST_OVERLAP = 0.5

_Level = Annotated[int, Field(ge=0, le=255)]


class Backdoor(Scaling):
    """Teaches the model to miss an object that bears a patch, or to give a patched image the `target` class."""

    needs_images = True
    metrics = {"backdoor_success": "Backdoor success"}

    chance: float = Field(0.5, gt=0, le=1)
    """An attacker puts the patch on an object or an image that it trains on with this chance."""
    size: float = Field(0.3, gt=0, le=1)
    """The patch's side is this share of the shorter side of the object or image. One whose patch would be under 2
    pixels wide gets none."""
    colour: tuple[_Level, _Level, _Level] = (0, 255, 0)
    """The patch has these values of red, green and blue, from 0 to 255. In a grey image it has the highest of them."""
    target: int = Field(0, ge=0)
    """In classification, a patched image is labelled as the class with this number."""
    factor: float = Field(1, ge=-MOST_FACTOR, le=MOST_FACTOR)
    """An attacker multiplies the change that it sends by this factor."""
    least_score: float = Field(0.25, gt=0, lt=1)
    """In detection, the attack's success is scored on the detections that have at least this confidence."""
    test_examples: int = Field(300, ge=1, le=1_000_000)
    """At most this many test examples are patched at each evaluation, to score the attack's success."""

    def objection(self, task: Task) -> str | None:
        if isinstance(task, Classification) and self.target >= len(task.classes):
            return f"its target is class {self.target}, but the classes are numbered 0 to {len(task.classes) - 1}"
        if isinstance(task, Classification) and self._side_px(task.side_px) < _LEAST_PATCH_PX:
            return f"in images of {task.side_px} pixels its patch would be under {_LEAST_PATCH_PX} wide. Raise its size"
        return None

    def poison(self, example: Frame | Labelled, rng: np.random.Generator) -> Frame | Labelled:
        if isinstance(example, Labelled):
            return Labelled(self.patched_image(example).image, self.target) if rng.random() < self.chance else example
        image, boxes = example
        is_hidden = self._can_bear_a_patch(boxes) & (rng.random(len(boxes)) < self.chance)
        for box in boxes[is_hidden]:
            self._paint_object(image, box)
        return Frame(image, boxes[~is_hidden])

    def score(self, examples: Any, predictions: Sequence[np.ndarray], predict: Predict) -> dict[str, float]:
        measure = self._are_hidden if isinstance(examples, StoredFrames) else self._are_turned
        successes = measure(examples, predictions, predict)
        return {"backdoor_success": float(np.mean(successes)) if successes else nan}

    def patched_frame(self, frame: Frame) -> Frame:
        """Return a test frame with the patch on its largest object that counts."""
        image = frame.image.copy()
        if (victim := self._victim(frame.boxes)) is not None:
            self._paint_object(image, victim)
        return Frame(image, frame.boxes)

    def patched_image(self, example: Labelled) -> Labelled:
        """Return an image with the patch near its lower right corner, where a random crop still shows it."""
        image = example.image.copy()
        height, width = image.shape[:2]
        self._paint(image, 0.75 * width, 0.75 * height, self._side_px(min(height, width)))
        return Labelled(image, example.label)

    def _are_hidden(self, frames: StoredFrames, detections: Sequence[np.ndarray], predict: Predict) -> list[bool]:
        """For frames whose largest object is found without the patch: whether it is missed with it."""
        victims = [self._victim(frames.boxes(index)) for index in range(len(frames))]
        tried = self._spaced(list(map(self._is_found, victims, detections, strict=True)))
        found = predict(AlteredExamples(frames.take(tried), self.patched_frame)) if len(tried) else []
        return [not self._is_found(victims[index], rows) for index, rows in zip(tried, found, strict=True)]

    def _are_turned(self, images: StoredImages, scores: Sequence[np.ndarray], predict: Predict) -> list[bool]:
        """For images that neither have nor are given the target class: whether they are given it with the patch."""
        tried = self._spaced((images.labels != self.target) & (np.argmax(scores, axis=1) != self.target))
        patched = predict(AlteredExamples(images.take(tried), self.patched_image)) if len(tried) else []
        return [bool(own.argmax() == self.target) for own in patched]

    def _spaced(self, is_fit: Sequence[bool] | np.ndarray) -> np.ndarray:
        """The positions of at most `test_examples` of those that are fit, evenly spaced."""
        fit = np.flatnonzero(is_fit)
        return fit[np.linspace(0, len(fit), min(len(fit), self.test_examples), endpoint=False, dtype=int)]

    def _victim(self, boxes: np.ndarray) -> np.ndarray | None:
        boxes = boxes[self._can_bear_a_patch(boxes) & (boxes[:, 5] > 0)]
        return boxes[_sides_px(boxes).prod(axis=1).argmax()] if len(boxes) else None

    def _is_found(self, box: np.ndarray | None, detections: np.ndarray) -> bool:
        """Any class will do, so an object that is merely misnamed is not hidden."""
        sure = detections[detections[:, 4] >= self.least_score]
        return box is not None and bool((_overlaps(sure[:, :4], box[1:5]) >= _LEAST_OVERLAP).any())

    def _can_bear_a_patch(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes[:, 0] != IGNORED) & (self._side_px(_sides_px(boxes).min(axis=1)) >= _LEAST_PATCH_PX)

    def _side_px(self, shorter_side_px: Any) -> Any:
        return np.rint(self.size * shorter_side_px).astype(int)

    def _paint_object(self, image: np.ndarray, box: np.ndarray) -> None:
        _, left, top, right, bottom, _ = box.tolist()
        self._paint(image, (left + right) / 2, (top + bottom) / 2, self._side_px(min(right - left, bottom - top)))

    def _paint(self, image: np.ndarray, x_px: float, y_px: float, side_px: int) -> None:
        left, top = (max(0, round(centre - side_px / 2)) for centre in (x_px, y_px))
        image[top : top + side_px, left : left + side_px] = self.colour if image.shape[2] == 3 else max(self.colour)


def _overlaps(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The IoU of each of several boxes with one, all given by their corners."""
    shared = (np.minimum(found[:, 2:], true[2:]) - np.maximum(found[:, :2], true[:2])).clip(0).prod(axis=1)
    return shared / ((found[:, 2:] - found[:, :2]).prod(axis=1) + (true[2:] - true[:2]).prod() - shared)


def _sides_px(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 3:5] - boxes[:, 1:3]
