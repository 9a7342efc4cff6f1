"""The augmentation of a batch of images with classes: a random crop and flip, and perhaps a zoom and a new colour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from fedcav.data.classification.stored import Labelled
from fedcav.settings import TrainSettings


class Batch(NamedTuple):
    """Images and their classes, on the device."""

    images: torch.Tensor
    """Batch × channels × height × width, from 0 to 1, channels last in memory."""
    labels: torch.Tensor


def plan(examples: Sequence[Labelled], settings: TrainSettings, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the shifted and flipped pixels, and the labels; then any changes that are left for `render` to make.

    A shift is by whole pixels and lets in black, like torchvision's `RandomCrop` with padding.
    """
    count = len(examples)
    side_px, _, channels = examples[0].image.shape
    reach_px = int(settings.translate * side_px)
    corners_px = rng.integers(0, 2 * reach_px + 1, (count, 2)).tolist()
    directions = np.where(rng.random(count) < settings.fliplr, -1, 1).tolist()
    canvas = np.zeros((count, side_px + 2 * reach_px, side_px + 2 * reach_px, channels), np.uint8)
    for own, (image, _), (top, left), direction in zip(canvas, examples, corners_px, directions, strict=True):
        own[top : top + side_px, left : left + side_px] = image[:, ::direction]
    pixels = np.ascontiguousarray(canvas[:, reach_px : reach_px + side_px, reach_px : reach_px + side_px])
    labels = np.array([label for _, label in examples], np.int64)
    if not (settings.scale or settings.colour):
        return pixels, labels
    zoom = 1 + settings.scale * rng.uniform(-1, 1, (count, 1))
    colour = 1 + settings.colour * rng.uniform(-1, 1, (count, 3))
    return pixels, labels, np.hstack([zoom, zoom, np.zeros((count, 2)), colour], dtype=np.float32)
