"""Frames made into a batch of tensors, and that batch's random zoom, shift, flip and colour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from fedcav.data.dataset import PAD_GREY
from fedcav.data.frames import Frame
from fedcav.settings import TrainSettings

_LEAST_SHARE_IN_VIEW = 0.25


class Batch(NamedTuple):
    images: torch.Tensor
    """Batch × RGB × height × width, from 0 to 1, channels last in memory."""
    targets: torch.Tensor
    """A row per object, sorted by image: image, class, left, top, right, bottom (pixels)."""


def stack_images(frames: Sequence[Frame], device: torch.device) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack([frame.image for frame in frames])).to(device)
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def augment(frames: Sequence[Frame], settings: TrainSettings, rng: np.random.Generator, device: torch.device) -> Batch:
    count = len(frames)
    zoom = 1 + settings.scale * rng.uniform(-1, 1, count)
    # Per axis, a point at u (from -1 to 1 across the frame) moves to gain * u + shift.
    gain = np.stack([np.where(rng.random(count) < settings.fliplr, -zoom, zoom), zoom], axis=1)
    shift = 2 * settings.translate * rng.uniform(-1, 1, (count, 2))
    colour = 1 + settings.colour * rng.uniform(-1, 1, (3, count, 1, 1, 1))
    images = _recolour(stack_images(frames, device), torch.tensor(colour, dtype=torch.float32, device=device))
    targets = torch.tensor(_move_boxes(frames, gain, shift), dtype=torch.float32, device=device)
    return Batch(_move_pixels(images, gain, shift).contiguous(memory_format=torch.channels_last), targets)


def _recolour(images: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    brightness, contrast, saturation = factors
    images = images.contiguous()
    grey = images.mean(1, keepdim=True)
    level = grey.mean((2, 3), keepdim=True)
    return torch.lerp(level, torch.lerp(grey, images, saturation), contrast).mul_(brightness).clamp_(0, 1)


def _move_pixels(images: torch.Tensor, gain: np.ndarray, shift: np.ndarray) -> torch.Tensor:
    inverse = np.zeros((len(images), 2, 3), np.float32)
    inverse[:, [0, 1], [0, 1]] = 1 / gain
    inverse[:, :, 2] = -shift / gain
    grid = functional.affine_grid(torch.from_numpy(inverse).to(images.device), list(images.shape), align_corners=False)
    pad = PAD_GREY / 255
    return functional.grid_sample(images - pad, grid, align_corners=False).add_(pad)


def _move_boxes(frames: Sequence[Frame], gain: np.ndarray, shift: np.ndarray) -> np.ndarray:
    boxes = np.concatenate([frame.boxes for frame in frames])
    image = np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames])
    half = np.array(frames[0].image.shape[1::-1]) / 2
    corners = (boxes[:, 1:5].reshape(-1, 2, 2) / half - 1) * gain[image, None] + shift[image, None]
    moved = (np.sort(corners, axis=1) + 1) * half
    seen = moved.clip(0, 2 * half)
    whole_area, seen_area = ((box[:, 1] - box[:, 0]).prod(axis=1) for box in (moved, seen))
    keep = seen_area > _LEAST_SHARE_IN_VIEW * whole_area
    return np.column_stack([image, boxes[:, 0], seen.reshape(-1, 4)])[keep]
