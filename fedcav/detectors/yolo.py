"""The YOLO models that a scenario can name."""

from pydantic import Field

from fedcav.detectors.base import Detector, Model
lazy from fedcav.detectors.offline import import_ultralytics
lazy from fedcav.detectors.yolo_network import YoloNetwork

# Our name, then that of Ultralytics' architecture file. Its v3 and v5 are the anchor-free variants.
YOLO_CONFIGS = {
    **{name: name for name in ("yolov3", "yolov3-spp", "yolov3-tiny")},
    **{family + scale: family + scale for family in ("yolov5", "yolov8", "yolo11", "yolo26") for scale in "nsmlx"},
    **{f"yolov5{scale}6u": f"yolov5{scale}-p6" for scale in "nsmlx"},
}
RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


class Yolo(Model):
    """One of Ultralytics' YOLO architectures."""

    libraries = ("ultralytics",)

    box_gain: float = Field(7.5, ge=0, le=1000)
    """Weight of the box loss."""
    cls_gain: float = Field(1.5, ge=0, le=1000)
    """Weight of the class loss. Ultralytics uses 0.5, which suits longer runs."""
    dfl_gain: float = Field(1.5, ge=0, le=1000)
    """Weight of the distribution focal loss."""

    @classmethod
    def published(cls) -> dict[str, str]:
        """Trained on COCO."""
        return {file: f"{RELEASE}/{file}" for file in map(cls.own_published, YOLO_CONFIGS)}

    @classmethod
    def own_published(cls, name: str) -> str:
        """Ultralytics marks its anchor-free v3 and v5 with a `u`."""
        return f"{name.removesuffix('u')}u.pt" if name.startswith(("yolov3", "yolov5")) else f"{name}.pt"

    @property
    def stride_px(self) -> int:
        return 64 if YOLO_CONFIGS[self.name].endswith("-p6") else 32

    def build(self, classes: list[str]) -> Detector:
        import_ultralytics()
        return YoloNetwork(YOLO_CONFIGS[self.name], classes, (self.box_gain, self.cls_gain, self.dfl_gain))
