"""The computers on board, and what a training job costs on them. The host's own speed never enters."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError, ValidationInfo, model_validator

from fedcav.errors import InputError
from fedcav.settings import Settings, TrainSettings, locate
from fedcav.training.network import ModelCard
from fedcav.yamlfile import read_yaml

PROFILE_FILE = "device.yaml"
_WEIGHT_COPIES = 4  # weights, gradients and two optimiser moments
# Both are fitted to YOLOv8x's published use at three resolutions: see docs/explanation/vehicles.md.
_RUNTIME_BYTES = 1.3e9
_ACTIVATION_COPIES = 1.125  # the backward pass and the workspaces add to what the forward pass keeps
_USUAL_POWER_W = 15.0


class Device(Settings):
    """A computer that trains. A file that `fedcav-sim profile` wrote stands for one: its path, or `file` among keys."""

    tflops: float = Field(ge=1e-6, le=1e6)
    """The device sustains this many TFLOP/s over a training step. That is far less than its peak."""
    step_overhead_s: float = Field(0.05, ge=1e-6, le=3600)
    """Each step takes this many seconds more, whatever its size."""
    memory_gb: float = Field(8, gt=0, le=1e6)
    """The device has this many GB of memory. A job that needs more is lost."""
    mixed_precision: bool = True
    """If true, the device keeps activations in 16 bits, which halves their memory."""
    power_w: float | None = Field(None, ge=0, le=1e6)
    """The device draws this many watts while it trains. The default is 15, and the run then says so."""
    compute_share: float | None = Field(None, ge=0.001, le=1)
    """This share of the device is left for training, in place of `fleet.compute_share`."""
    energy_budget_j: float | None = Field(None, gt=0, le=1e15)
    """A vehicle with the device may spend this many joules, in place of `fleet.energy_budget_j`."""
    throttle_after_s: float | None = Field(None, ge=0, le=1e9)
    """The device slows down once it has trained for this many seconds. A second of rest takes a second off the count.
    By default it never slows down."""
    throttled_speed: float = Field(0.7, gt=0, le=1)
    """A throttled device runs at this share of its full speed. Its power falls in proportion."""
    basis: Literal["measured", "estimated"] = "estimated"
    """This says whether `tflops` was measured in a timed training run on the device, or estimated."""

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, given: Any, info: ValidationInfo) -> Any:
        keys = {"file": given} if isinstance(given, str | Path) else given
        if not isinstance(keys, dict) or "file" not in keys:
            return given
        path = locate(Path(str(keys["file"])), info)
        try:
            figures, lines = read_yaml(path / PROFILE_FILE if path.is_dir() else path)
            if "file" in figures:
                raise InputError(f"{path}, line {lines['file',]}: a profile cannot name another")
            cls.model_validate(figures)
        except InputError as error:
            raise ValueError(str(error)) from None
        except ValidationError as failure:
            mistake = failure.errors()[-1]
            key = str(mistake["loc"][0])
            line = f", line {lines[key,]}" if (key,) in lines else ""
            raise ValueError(f"{path}{line}: {key}: {mistake['msg']}") from None
        return figures | {key: value for key, value in keys.items() if key != "file"}

    @property
    def drawn_w(self) -> float:
        return _USUAL_POWER_W if self.power_w is None else self.power_w


# docs/explanation/vehicles.md gives the source of each figure.
_PI: dict[str, float | str] = {"mixed_precision": False, "throttle_after_s": 180, "throttled_speed": 0.65}
DEVICES: dict[str, dict[str, float | str]] = {
    "pi4": {"tflops": 0.015, "step_overhead_s": 0.1, "memory_gb": 4, "power_w": 7.2, **_PI},
    "pi5": {"tflops": 0.039, "step_overhead_s": 0.05, "memory_gb": 8, "power_w": 11, **_PI},
    "orin_nano": {"tflops": 0.19, "step_overhead_s": 0.05, "memory_gb": 8, "power_w": 15},
    "orin_nano_super": {"tflops": 0.32, "step_overhead_s": 0.05, "memory_gb": 8, "power_w": 25},
    "orin_nx": {"tflops": 0.28, "step_overhead_s": 0.05, "memory_gb": 16, "power_w": 25},
    "agx_orin": {"tflops": 0.8, "step_overhead_s": 0.05, "memory_gb": 64, "power_w": 30, "basis": "measured"},
    "drive_orin": {"tflops": 0.8, "step_overhead_s": 0.05, "memory_gb": 32, "power_w": 45},
    "a100": {"tflops": 35, "step_overhead_s": 0.02, "memory_gb": 40, "power_w": 400, "basis": "measured"},
    "h100": {"tflops": 79, "step_overhead_s": 0.02, "memory_gb": 94, "power_w": 325, "basis": "measured"},
}


class JobCost(NamedTuple):
    """How long a job keeps a computer busy, at what power, and whether it fits in memory."""

    duration_s: float
    power_w: float
    fits: bool


def memory_bytes(card: ModelCard, batch: int, mixed_precision: bool = True) -> float:
    """The peak memory of a training step."""
    activation_bytes = _ACTIVATION_COPIES * card.activation_bytes * batch / (2 if mixed_precision else 1)
    return _RUNTIME_BYTES + 4 * (_WEIGHT_COPIES * card.values + card.frozen_values) + activation_bytes


def job_cost(
    device: Device,
    compute_share: float,
    card: ModelCard,
    train: TrainSettings,
    images: int,
    extra_passes: float = 0,
    warm_s: float = 0,
    frequency_share: float = 1,
) -> JobCost:
    """The cost of a job on a device. One that does not fit in memory fails in its first step.

    `extra_passes` counts forward passes over one image, beyond those of training. `warm_s` is the device's heat, as
    seconds of training. At `frequency_share` of its top frequency, time follows the inverse of that and power its cube.
    """
    compute_share = device.compute_share or compute_share
    fits = memory_bytes(card, min(images, train.batch), device.mixed_precision) <= device.memory_gb * 2**30
    flops = card.forward_flops * ((1 + card.backward_passes) * images * train.epochs + extra_passes)
    busy_s = train.steps(images) * device.step_overhead_s + flops / (device.tflops * 1e12)
    duration_s = cool_s = (busy_s if fits else device.step_overhead_s) / compute_share / frequency_share
    if device.throttle_after_s is not None:
        duration_s += max(0, cool_s - max(0, device.throttle_after_s - warm_s)) * (1 / device.throttled_speed - 1)
    power_w = device.drawn_w * compute_share * frequency_share**3
    return JobCost(duration_s, power_w * (cool_s / duration_s if duration_s else 1), fits)
