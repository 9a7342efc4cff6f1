"""Detectors behind one interface. Their settings import without torch."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from fedcav.components import one_of
from fedcav.detectors.base import Model
from fedcav.detectors.detr import DeformableDetr
from fedcav.detectors.yolo import YOLO_CONFIGS, Yolo

MODELS: dict[str, type[Model]] = {**dict.fromkeys(YOLO_CONFIGS, Yolo), "deformable-detr": DeformableDetr}
USUAL_MODEL = "yolov8n"


def _named(value: Any) -> Any:
    return {"name": USUAL_MODEL, **value} if isinstance(value, Mapping) else value


AnyModel = Annotated[SerializeAsAny[Model], one_of(Model, MODELS), BeforeValidator(_named)]
