"""A client's teacher: a moving average of the student. It labels a weak view; the student sees a strong one."""

from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
lazy from torchvision.ops import box_iou

from fedcav.data.augment import Batch, padded, recolour
from fedcav.data.frames import IGNORED
from fedcav.detectors.base import Detector
from fedcav.layout import Arrays
from fedcav.semi.settings import SemiSettings
from fedcav.training.trainer import Trainer

_OVERLAP = 0.65


class Teacher:
    """The `Labeller` of a client that has no labels. It starts from `weights`."""

    def __init__(self, student: Trainer, settings: SemiSettings, weights: np.ndarray) -> None:
        self._twin = student.twin("teacher", weights)
        self._settings = settings
        self._tally = torch.zeros(3, dtype=torch.int64)
        self.state = {"teacher": self._twin.flat.values, "tally": self._tally}

    @torch.no_grad()
    def labelled(self, batch: Batch) -> Batch:
        """Return the batch with pseudo-labels. It reads the images alone."""
        settings = self._settings
        height, width = batch.images.shape[2:]
        self._twin.flat.spread_buffers()
        boxes = []
        for rows in cast("Detector", self._twin.network).detect(batch.images, settings.doubtful_from, _OVERLAP):
            classes = np.where(rows[:, 4] >= settings.sure_from, rows[:, 5], IGNORED)
            boxes.append(np.column_stack([classes, rows[:, :4].clip(0, [width, height] * 2)]))
        targets = torch.from_numpy(padded(boxes)).to(batch.images.device)
        return Batch(batch.images, targets, settings.box_weight, settings.focal_exponent)

    def for_training(self, batch: Batch) -> Batch:
        pseudo = self.labelled(batch)
        self._tally += tally(pseudo.targets.cpu(), batch.targets.cpu())
        return pseudo._replace(images=strong_view(batch.images)) if self._settings.strong_view else pseudo

    def follow(self, values: Tensor) -> None:
        self._twin.flat.values.lerp_(values, 1 - self._settings.teacher_decay)

    def finish(self, state: Arrays) -> dict[str, int]:
        if not self._settings.reset_teacher:
            state["teacher"] = self._twin.weights()
        return dict(zip(("made", "right", "true"), self._tally.tolist(), strict=True))


def tally(pseudo: Tensor, true: Tensor) -> Tensor:
    """Pseudo-labels made, those matching a true box's class at IoU 0.5, and true boxes. Nothing trains on it."""
    counts = torch.zeros(3, dtype=torch.int64)
    for made, real in zip(pseudo, true, strict=True):
        made = made[made[:, 0] >= 0]
        real = real[real[:, 0] >= 0]
        overlap = box_iou(made[:, 1:], real[:, 1:]) * (made[:, :1] == real[:, 0])
        right = len(overlap.argmax(1)[overlap.amax(1) >= 0.5].unique()) if len(real) else 0
        counts += torch.tensor([len(made), right, len(real)])
    return counts


def strong_view(images: Tensor) -> Tensor:
    """Return the images strongly augmented, by torch's generator. No pixel moves, so the weak view's boxes hold."""
    count, _, height, width = images.shape
    factors = 0.6 + 0.8 * torch.rand(count, 3)
    factors[:, 2] *= torch.rand(count) > 0.2
    images = recolour(images, factors.to(images.device))
    blur = (torch.rand(count, 1, 1, 1) * (torch.rand(count, 1, 1, 1) < 0.5)).to(images.device)
    images = images.lerp(functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False), blur)
    for image, (chance, top, left, tall, wide, shade) in zip(images, torch.rand(count, 6).tolist(), strict=True):
        if chance < 0.5:
            rows = round((0.05 + 0.2 * tall) * height)
            columns = round((0.05 + 0.15 * wide) * width)
            image[:, round(top * (height - rows)) :, round(left * (width - columns)) :][:, :rows, :columns] = shade
    return images.contiguous(memory_format=torch.channels_last)
