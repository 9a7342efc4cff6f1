"""The computers on board, and what a training job costs on them. The host's own speed never enters."""

from typing import Literal, NamedTuple

from pydantic import Field

from fedcav.detectors.base import ModelCard
from fedcav.settings import Settings, TrainSettings

_PASSES = 3  # a backward pass costs two forward ones
_WEIGHT_COPIES = 4  # weights, gradients and two optimiser moments
_RUNTIME_BYTES = 1e9
_ACTIVATION_FACTOR = 0.75  # mixed precision halves the kept tensors; the backward pass and workspaces add some back


class Device(Settings):
    """A computer that trains."""

    tflops: float = Field(ge=1e-6, le=1e6)
    """Sustained over a training step, not the peak."""
    step_overhead_s: float = Field(0.05, ge=1e-6, le=3600)
    """Added to each step, whatever its size."""
    memory_gb: float = Field(8, gt=0, le=1e6)
    """A job that needs more is lost."""
    power_w: float = Field(15, ge=0, le=1e6)
    """Drawn while it trains."""
    throttle_after_s: float | None = Field(None, ge=0, le=1e9)
    """It slows down once it has trained this long. A second of rest takes a second off. Default: never."""
    throttled_speed: float = Field(0.7, gt=0, le=1)
    """Its speed then, as a share of the full one. Its power falls in proportion."""
    basis: Literal["measured", "estimated"] = "estimated"
    """Whether `tflops` comes from a timed training run on this device."""


# docs/vehicles.md gives the source of each figure.
DEVICES: dict[str, dict[str, float | str]] = {
    "pi4": {"tflops": 0.015, "step_overhead_s": 0.1, "memory_gb": 4, "power_w": 7.2},
    "pi5": {"tflops": 0.039, "step_overhead_s": 0.05, "memory_gb": 8, "power_w": 11},
    "orin_nano": {"tflops": 0.19, "step_overhead_s": 0.05, "memory_gb": 8, "power_w": 15},
    "orin_nx": {"tflops": 0.28, "step_overhead_s": 0.05, "memory_gb": 16, "power_w": 25},
    "agx_orin": {"tflops": 0.8, "step_overhead_s": 0.05, "memory_gb": 64, "power_w": 30, "basis": "measured"},
    "drive_orin": {"tflops": 0.8, "step_overhead_s": 0.05, "memory_gb": 32, "power_w": 45},
    "a100": {"tflops": 35, "step_overhead_s": 0.02, "memory_gb": 40, "power_w": 400, "basis": "measured"},
    "h100": {"tflops": 79, "step_overhead_s": 0.02, "memory_gb": 94, "power_w": 325, "basis": "measured"},
}


class JobCost(NamedTuple):
    duration_s: float
    power_w: float
    fits: bool


def memory_bytes(card: ModelCard, batch: int) -> float:
    return _RUNTIME_BYTES + 4 * _WEIGHT_COPIES * card.values + _ACTIVATION_FACTOR * card.activation_bytes * batch


def job_cost(
    device: Device, compute_share: float, card: ModelCard, train: TrainSettings, images: int, extra_passes: float = 0, warm_s: float = 0
) -> JobCost:
    """A job that does not fit in memory fails in its first step.

    `extra_passes` counts forward passes over one image, beyond those of training. `warm_s` is the device's heat, as
    seconds of training.
    """
    fits = memory_bytes(card, min(images, train.batch)) <= device.memory_gb * 2**30
    flops = card.forward_flops * (_PASSES * images * train.epochs + extra_passes)
    busy_s = train.steps(images) * device.step_overhead_s + flops / (device.tflops * 1e12)
    duration_s = cool_s = (busy_s if fits else device.step_overhead_s) / compute_share
    if device.throttle_after_s is not None:
        duration_s += max(0, cool_s - max(0, device.throttle_after_s - warm_s)) * (1 / device.throttled_speed - 1)
    return JobCost(duration_s, device.power_w * compute_share * (cool_s / duration_s if duration_s else 1), fits)
