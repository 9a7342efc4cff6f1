"""Detectors behind one interface. Only `yolo_network` and `offline` import torch."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.components import one_of
from fedcav.detectors.base import Model
from fedcav.detectors.yolo import YOLO_CONFIGS, Yolo

MODELS: dict[str, type[Model]] = dict.fromkeys(YOLO_CONFIGS, Yolo)
AnyModel = Annotated[SerializeAsAny[Model], one_of(Model, MODELS)]
