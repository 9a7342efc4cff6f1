"""Clients that misbehave, to try the robust rules on."""

import zlib
from typing import Literal

import numpy as np
from pydantic import Field

from fedcav.data.frames import IGNORED, Frame, Frames
from fedcav.seeds import stream
from fedcav.settings import Settings


class Faults(Settings):
    """Some vehicles are faulty for the whole run."""

    share: float = Field(0, ge=0, le=1)
    """Of the fleet, rounded to whole vehicles."""
    kind: Literal["labels", "reversed", "noise", "nan"] = "labels"
    """Wrong class labels; or an update that is reversed, or replaced by noise of its size, or not finite."""
    strength: float = Field(1, gt=0, le=1e6)
    """For `labels`, the chance that a label is wrong. For `reversed` and `noise`, the factor on the update's size."""

    def relabel(self, frames: Frames, classes: int, seed: int) -> Frames:
        return _Mislabelled(frames, self.strength, classes, seed) if self.kind == "labels" else frames

    def corrupt(self, change: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.kind == "noise":
            return self.strength * np.sqrt(np.square(change).mean()) * rng.standard_normal(len(change), np.float32)
        return change * {"labels": 1, "reversed": -self.strength, "nan": np.nan}[self.kind]


class _Mislabelled:
    def __init__(self, frames: Frames, chance: float, classes: int, seed: int) -> None:
        self._frames, self._chance, self._classes, self._seed = frames, chance, classes, seed

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Frame:
        image, boxes = self._frames[index]
        rng = stream(self._seed, "labels", zlib.crc32(boxes.tobytes()))  # so an image is wrong the same way in each job
        boxes, wrong = boxes.copy(), (rng.random(len(boxes)) < self._chance) & (boxes[:, 0] != IGNORED)
        boxes[wrong, 0] = (boxes[wrong, 0] + rng.integers(1, max(2, self._classes), wrong.sum())) % self._classes
        return Frame(image, boxes)
