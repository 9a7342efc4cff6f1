"""The base of all settings, and the settings of the model and of local training."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from fedcav.errors import suggest


class Settings(BaseModel):
    """A section of a scenario. Unknown keys and non-finite numbers are refused; a field's docstring is its help."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        kinds = (annotation, *get_args(annotation))
        if isinstance(value, bool) and bool not in kinds and (int in kinds or float in kinds):
            raise ValueError("should be a number, not true or false")
        if isinstance(value, str) and any(get_origin(kind) is Literal for kind in kinds):
            return value.strip().lower()
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate({} if data is None else data)  # a heading with nothing under it
        except ValidationError as failure:
            errors: list[InitErrorDetails] = []
            for error in failure.errors():
                kind = error["type"]
                text = error["msg"]
                if kind == "extra_forbidden":
                    kind = "unknown_key"
                    text = f"unknown key. {suggest(str(error['loc'][0]), cls.model_fields)}"
                custom = PydanticCustomError(kind, "{text}", {"text": text})
                errors.append({"type": custom, "loc": error["loc"], "input": error["input"]})
            raise ValidationError.from_exception_data(cls.__name__, errors) from None


def section() -> Any:
    """A section that may be left out, and is then built as if it were empty."""
    return Field(default_factory=dict, validate_default=True)


def folder_of(path: Path, info: ValidationInfo) -> Path:
    """The folder that a typed path is relative to, which the scenario loader knows."""
    return (info.context or {}).get("folder_of", lambda _: Path.cwd())(path)


def locate(path: Path, info: ValidationInfo) -> Path:
    """An existing `path` made absolute."""
    if str(path) == "???":
        raise ValueError("is needed. Give the path on the command line, as key=PATH, or in a copy of the file.")
    folder = folder_of(path, info)
    try:
        exists = (found := (folder / path.expanduser()).resolve()).exists()
    except (OSError, RuntimeError) as error:  # too long, not allowed, a loop of links, or a ~name that is nobody's
        raise ValueError(str(error)) from None
    if not exists:
        beside = [other.name for other in found.parent.iterdir()] if found.parent.is_dir() else []
        hint = suggest(found.name, beside)
        raise ValueError(f"{found} does not exist. {hint if hint.startswith('Did') else ''}".strip())
    return found


InputPath = Annotated[Path, AfterValidator(locate)]


class TrainSettings(Settings):
    """What one client does with the global model."""

    epochs: int = Field(1, ge=1, le=10_000)
    """Passes over the client's images in one attempt."""
    batch: int = Field(8, ge=1, le=4096)
    """Most images in a step. An epoch's images are split evenly over its steps, so no batch is left short."""
    imgsz: int = Field(192, ge=8, le=4096)
    """Long side of a frame, in pixels; a multiple of 32 for a detector. To classify, the default is the images' own."""
    charged_imgsz: int | None = Field(None, ge=8, le=8192)
    """Long side at which the vehicles' training time, memory and energy are charged. Default: `imgsz`."""
    charged_model: str | None = None
    """A model whose FLOPs, memory and bytes the vehicles are charged for, while a smaller one trains in its place."""
    charged_square: bool = False
    """Charge for frames padded to a square, as Ultralytics' own trainer pads them."""
    max_images: int | None = Field(None, ge=1, le=10_000_000)
    """A client that has more images trains on this many. Default: 128 with the camera, else all."""
    min_images: int | None = Field(None, ge=1, le=10_000_000)
    """A client with fewer is not asked. Default: 32 with the camera, else 1."""
    pick: Literal["random", "newest", "hardest"] = "random"
    """Which, if it has more than `max_images`. `hardest` first pays for a pass over up to four times as many."""
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    """`muon` orthogonalises the steps of kernels and uses AdamW for the rest. Some methods default to `sgd`."""
    lr0: float | None = Field(None, ge=0, le=10)
    """Learning rate. Default: 0.012 for `muon`, or 0.008 if it is annealed; 0.002 for `adamw`, 0.01 for `sgd`."""
    lrf: float | None = Field(None, ge=0, le=1)
    """Anneal the rate over the last 60 % of the run, to this share of `lr0`. A score then depends on the run's length.
    Default: the rate stays at `lr0`."""
    momentum: float | None = Field(None, ge=0, lt=1)
    """Nesterov's, or AdamW's β₁. Default: 0.937 for `sgd`, else 0.9."""
    clip_norm: float | None = Field(10, gt=0, le=1e9)
    """A longer gradient is scaled down to this; `null` for no limit."""
    weight_decay: float = Field(0.0005, ge=0, le=1)
    """Decay of convolution kernels."""
    scale: float = Field(0.2, ge=0, le=0.9)
    """Augmentation: random zoom by up to this share."""
    translate: float = Field(0.04, ge=0, le=0.5)
    """Augmentation: random shift by up to this share of the frame."""
    border_px: int = Field(20, ge=0, le=1024)
    """Augmentation: the widest letterbox border that half of the images are shifted by; none with `translate: 0`.
    With the camera the default is 0."""
    fliplr: float = Field(0.5, ge=0, le=1)
    """Augmentation: chance of a left-right flip."""
    colour: float = Field(0.3, ge=0, le=0.9)
    """Augmentation: random change of brightness, contrast and saturation by up to this share."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The precision of training's arithmetic; weights stay in fp32. `auto` is `bf16` where the hardware has it."""
    threads: int = Field(1, ge=1, le=256)
    """CPU threads per job. It changes rounding, so it is a setting and does not follow the number of workers."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Varies only the training: first weights, each job's images, their order and augmentation. The timeline stays."""
    _typed: dict[str, Any] = {}

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        self._typed = {key: getattr(self, key) for key in self.model_fields_set}
        if self.lr0 is None:
            self.lr0 = {"muon": 0.012 if self.lrf is None else 0.008, "adamw": 0.002, "sgd": 0.01}[self.optimizer]
        if self.momentum is None:
            self.momentum = 0.937 if self.optimizer == "sgd" else 0.9
        return self

    @property
    def typed(self) -> dict[str, Any]:
        """The keys that were given, as against filled in."""
        return self._typed

    def steps(self, images: int) -> int:
        """Optimiser steps in a job on this many images."""
        return self.epochs * -(-images // self.batch)
