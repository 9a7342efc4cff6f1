"""A model: YOLOv8n with ReLU for SiLU, as some accelerators want."""

from fedcav.detectors.base import Detector, Model
from fedcav.detectors.yolo import Yolo


class ReluYolo(Model):
    def build(self, classes: list[str]) -> Detector:
        from torch import nn

        detector = Yolo(name="yolov8n").build(classes)
        for layer in list(detector.module.modules()):
            if isinstance(getattr(layer, "act", None), nn.SiLU):
                layer.act = nn.ReLU()
        return detector
