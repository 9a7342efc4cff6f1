"""The YOLO models that a scenario can name."""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator
lazy import loky
lazy import torch

from fedcav.cache import cached, source_sha256
from fedcav.detectors.architectures import architecture_file, is_architecture_file, read_architecture
from fedcav.detectors.base import Detector, Model
from fedcav.detectors.card_table import tabulated_card
from fedcav.errors import InputError
from fedcav.installed import can_train, needs_training_libraries
from fedcav.settings import folder_of, locate
from fedcav.training.network import ModelCard
lazy from fedcav.detectors.offline import import_ultralytics
lazy from fedcav.detectors.yolo_network import YoloNetwork

# Our name, then that of Ultralytics' architecture file. Its v3 and v5 are the anchor-free variants.
YOLO_CONFIGS = {
    **{name: name for name in ("yolov3", "yolov3-spp", "yolov3-tiny")},
    **{family + scale: family + scale for family in ("yolov5", "yolov8", "yolo11", "yolo26") for scale in "nsmlx"},
    **{f"yolov5{scale}6u": f"yolov5{scale}-p6" for scale in "nsmlx"},
}
PICO = "yolov8p"
"""YOLOv8n at half its width and with half its box bins, for studies that need many runs."""
_PICO_CHANGES = {"scale": "p", "scales": {"p": [0.33, 0.125, 1024]}, "reg_max": 8}
RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


class Yolo(Model):
    """One of Ultralytics' YOLO architectures, or that of a .yaml file in their form."""

    libraries = ("ultralytics",)

    box_gain: float = Field(7.5, ge=0, le=1000)
    """The box loss has this weight in the total loss."""
    cls_gain: float = Field(1.5, ge=0, le=1000)
    """The class loss has this weight in the total loss. Ultralytics uses 0.5, which suits longer runs."""
    dfl_gain: float = Field(1.5, ge=0, le=1000)
    """The distribution focal loss has this weight in the total loss."""

    @field_validator("name")
    @classmethod
    def _find_file(cls, name: str, info: ValidationInfo) -> str:
        """A file of the user's goes before one of Ultralytics' of the same name."""
        if not is_architecture_file(name):
            return name
        if not can_train():
            raise ValueError(needs_training_libraries("an architecture file", "Name a built-in YOLO"))
        typed = Path(name.strip())
        try:
            own = locate(typed, info)
        except ValueError as error:
            own = folder_of(typed, info) / typed
            if not architecture_file(own):
                if architecture_file(typed):
                    return str(typed)
                raise ValueError(f"{error} Nor is it one of Ultralytics' architecture files.") from None
        return str(own)

    def model_post_init(self, _: Any) -> None:
        if is_architecture_file(self.name):
            try:
                _measured_stride_px(self._architecture)  # so that a faulty file is refused with the other settings
            except InputError as error:
                raise ValueError(str(error)) from None

    @classmethod
    def published(cls) -> dict[str, str]:
        """Trained on COCO."""
        return {file: f"{RELEASE}/{file}" for file in map(_published_name, YOLO_CONFIGS)}

    @classmethod
    def own_published(cls, name: str) -> str | None:
        stem = name.removesuffix(".yaml")
        return next((_published_name(ours) for ours, theirs in YOLO_CONFIGS.items() if stem in (ours, theirs)), None)

    @property
    def stride_px(self) -> int:
        if is_architecture_file(self.name):
            return max(32, _measured_stride_px(self._architecture))
        return 64 if self._architecture.stem.endswith("-p6") else 32

    @property
    def input_files(self) -> list[Path]:
        file = architecture_file(self._architecture) if is_architecture_file(self.name) else None
        return [*([file] if file else []), *super().input_files]

    @property
    def _architecture(self) -> Path:
        name = "yolov8n" if self.name == PICO else self.name
        return Path(f"{YOLO_CONFIGS[name]}.yaml" if name in YOLO_CONFIGS else name)

    def card_without_torch(self, classes: int, height_px: int, width_px: int) -> ModelCard:
        if type(self) is not Yolo:
            return super().card_without_torch(classes, height_px, width_px)
        if self.weights:
            raise InputError(
                needs_training_libraries("model.weights: a checkpoint", "Set it to null, which changes no timeline")
            )
        if self.freeze:
            raise InputError(needs_training_libraries("model.freeze: measuring a partly frozen model"))
        if height_px % self.stride_px or width_px % self.stride_px:  # a stand-in's stride shapes the frames
            raise InputError(f"{self.name} needs multiples of {self.stride_px} px, not {width_px}×{height_px}")
        return tabulated_card(self.name, classes, height_px // self.stride_px, width_px // self.stride_px)

    def build(self, classes: list[str]) -> Detector:
        import_ultralytics()
        gains = (self.box_gain, self.cls_gain, self.dfl_gain)
        architecture = read_architecture(self._architecture) | (_PICO_CHANGES if self.name == PICO else {})
        return YoloNetwork(architecture, classes, gains)


def _published_name(model: str) -> str:
    """Ultralytics marks its anchor-free v3 and v5 with a `u`."""
    return f"{model.removesuffix('u')}u.pt" if model.startswith(("yolov3", "yolov5")) else f"{model}.pt"


def _measured_stride_px(name: Path) -> int:
    """The network is built once to find it, by a worker unless this process has torch already."""
    architecture = read_architecture(name)

    def build(folder: Path) -> None:
        if "torch" in sys.modules:
            stride_px = _build_for_stride_px(name, architecture)
        else:
            with loky.ProcessPoolExecutor(1, env={"PYTHONSAFEPATH": "1"}) as pool:
                stride_px = pool.submit(_build_for_stride_px, name, architecture).result()
        (folder / "stride_px").write_text(str(stride_px))

    inputs = [repr(architecture), version("ultralytics"), source_sha256(__file__)]
    return int((cached("strides", inputs, build) / "stride_px").read_text())


def _build_for_stride_px(name: Path, architecture: dict[str, Any]) -> int:
    import_ultralytics()
    try:
        with torch.random.fork_rng([]):
            return YoloNetwork(architecture, ["object"], (1, 1, 1)).coarsest_stride_px()
    except Exception as error:  # Ultralytics checks nothing, so a wrong row can raise anything
        cause = f"it has no module {error}" if isinstance(error, KeyError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{architecture_file(name)}: Ultralytics cannot build this network: {cause}") from None
