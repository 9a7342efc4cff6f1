"""Detectors behind one interface. Their settings import without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import SerializeAsAny, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from fedcav.components import one_of
from fedcav.detectors.architectures import is_architecture_file
from fedcav.detectors.base import Model
from fedcav.detectors.detr import DeformableDetr
from fedcav.detectors.yolo import PICO, YOLO_CONFIGS, Yolo

MODELS: dict[str, type[Model]] = {**dict.fromkeys([*YOLO_CONFIGS, PICO], Yolo), "deformable-detr": DeformableDetr}
USUAL_MODEL = "yolov8n"


def detector_of(value: Any, by_name: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """The usual model if only options are given, and a YOLO if the name is that of an architecture file."""
    if isinstance(value, Model):
        return value if type(value) is Yolo and is_architecture_file(value.name) else by_name(value)
    options = {"name": USUAL_MODEL, **value} if isinstance(value, Mapping) else {"name": value}
    name = str(options["name"]) if isinstance(options["name"], Path) else options["name"]
    if is_architecture_file(name):
        return Yolo.model_validate(options | {"name": name}, context=info.context)
    return by_name(options if isinstance(value, Mapping) else value)


AnyModel = Annotated[SerializeAsAny[Model], one_of(Model, MODELS), WrapValidator(detector_of)]
