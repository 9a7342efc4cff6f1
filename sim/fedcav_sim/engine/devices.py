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


def job_cost(device: Device, compute_share: float, card: ModelCard, train: TrainSettings, images: int) -> JobCost:
    """A job that does not fit in memory fails in its first step."""
    memory_bytes = _RUNTIME_BYTES + 4 * _WEIGHT_COPIES * card.values
    memory_bytes += _ACTIVATION_FACTOR * card.activation_bytes * min(images, train.batch)
    fits = memory_bytes <= device.memory_gb * 2**30
    flops = _PASSES * card.forward_flops * images * train.epochs
    busy_s = (
        train.steps(images) * device.step_overhead_s + flops / (device.tflops * 1e12)
        if fits
        else device.step_overhead_s
    )
    return JobCost(busy_s / compute_share, device.power_w * compute_share, fits)
