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
    """A client makes this many passes over its images in one attempt."""
    batch: int = Field(8, ge=1, le=4096)
    """A step takes at most this many images. An epoch's images are split evenly over its steps, so no batch is left
    short."""
    imgsz: int = Field(192, ge=8, le=4096)
    """The long side of a frame has this many pixels. A detector needs a multiple of 32. In classification, the default
    is the images' own size."""
    charged_imgsz: int | None = Field(None, ge=8, le=8192)
    """The vehicles' training time, memory and energy are charged as if a frame's long side had this many pixels. The
    default is `imgsz`."""
    charged_model: str | None = None
    """The vehicles are charged for the FLOPs, memory and bytes of this model, while a smaller one trains in its
    place."""
    charged_square: bool = False
    """If true, the vehicles are charged for frames padded to a square, as Ultralytics' own trainer pads them."""
    max_images: int | None = Field(None, ge=1, le=10_000_000)
    """A client trains on at most this many images in one attempt. The default is 128 with the camera, and all of them
    with a dataset."""
    min_images: int | None = Field(None, ge=1, le=10_000_000)
    """A client is asked only once it holds this many images. The default is 32 with the camera, and 1 with a
    dataset."""
    pick: Literal["random", "newest", "hardest"] = "random"
    """This chooses which images a client trains on if it has more than `max_images`. `hardest` first pays for a pass
    over up to four times as many."""
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    """This chooses the clients' optimiser. `muon` orthogonalises the steps of kernels and uses AdamW for the rest. Some
    methods default to `sgd`."""
    lr0: float | None = Field(None, ge=0, le=10)
    """The clients train at this learning rate. The default is 0.012 for `muon` (0.008 if it is annealed), 0.002 for
    `adamw` and 0.01 for `sgd`."""
    lrf: float | None = Field(None, ge=0, le=1)
    """Over the last 60 % of the run, the learning rate is annealed to this share of `lr0`. A score then depends on the
    run's length. By default the rate stays at `lr0`."""
    momentum: float | None = Field(None, ge=0, lt=1)
    """The optimiser has this momentum factor, which is Nesterov's, or β₁ for AdamW. The default is 0.937 for `sgd`, and
    otherwise 0.9."""
    clip_norm: float | None = Field(10, gt=0, le=1e9)
    """A gradient whose norm is greater than this number is scaled down to it. With `null` there is no limit."""
    weight_decay: float = Field(0.0005, ge=0, le=1)
    """The convolution kernels decay with this factor."""
    scale: float = Field(0.2, ge=0, le=0.9)
    """Augmentation zooms an image in or out at random by up to this share."""
    translate: float = Field(0.04, ge=0, le=0.5)
    """Augmentation shifts an image at random by up to this share of the frame."""
    border_px: int = Field(20, ge=0, le=1024)
    """Augmentation shifts half of the images by a letterbox border of up to this many pixels. There is none with
    `translate: 0`. With the camera the default is 0."""
    fliplr: float = Field(0.5, ge=0, le=1)
    """Augmentation flips an image from left to right with this chance."""
    colour: float = Field(0.3, ge=0, le=0.9)
    """Augmentation changes brightness, contrast and saturation at random by up to this share."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """This sets the precision of training's arithmetic, while the weights stay in fp32. `auto` means `bf16` where the
    hardware has it."""
    threads: int = Field(1, ge=1, le=256)
    """Each job uses this many CPU threads. The number changes the rounding, so it is a setting and does not follow the
    number of workers."""
    seed: int = Field(0, ge=0, lt=2**63)
    """This seed varies only the training: the first weights, each job's images, their order and augmentation. The
    timeline stays as it is."""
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
