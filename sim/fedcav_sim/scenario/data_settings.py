"""The `data` section of a scenario."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_serializer, field_validator

from fedcav.data.partition import AnyPartition, Route
from fedcav.data.settings import ClassSettings, EvaluationImages, ServerImages, TrainImages
from fedcav.errors import suggest
from fedcav.settings import Settings, locate, section
from fedcav_sim.camera.settings import LIGHTS, WEATHERS, CameraSettings
lazy from fedcav.data.classification.layouts import is_for_classification


class DataSettings(Settings):
    """What the vehicles learn from."""

    source: str | Path = "camera"
    """This is the path of a dataset, or `camera` for synthetic frames that are drawn from the traffic. Class folders,
    or torchvision's files of CIFAR, MNIST or GTSRB, make the task classification."""
    classes: ClassSettings = section()
    """This section merges, keeps, drops or ignores a dataset's classes."""
    train: TrainImages = section()
    """This section chooses which of a dataset's training images are used."""
    test: EvaluationImages = section()
    """This section chooses the images that the model is scored on."""
    server: ServerImages | None = None
    """This section gives the server labelled images that no client holds. By default it has none."""
    partition: AnyPartition = Field("iid", validate_default=True)
    """This rule splits a dataset among the vehicles. Give a name, or a map such as `{shares: [2, 1]}` or `{by:
    light}`."""
    camera: CameraSettings = section()
    """This section describes the camera that draws the synthetic frames."""

    @property
    def follows_traffic(self) -> bool:
        """Whether vehicles gather their images as they drive."""
        return self.source == "camera" or isinstance(self.partition, Route)

    @property
    def has_class_labels(self) -> bool:
        """Whether the source looks like a dataset whose images each have one class."""
        return isinstance(self.source, Path) and is_for_classification(self.source)

    @field_validator("source", mode="plain", json_schema_input_type=str)
    @classmethod
    def _camera_or_path(cls, source: object, info: ValidationInfo) -> str | Path:
        if not isinstance(source, str | Path):
            raise ValueError("should be 'camera' or a path")
        return "camera" if str(source).strip().lower() == "camera" else locate(Path(source), info)

    @field_serializer("source")
    def _as_text(self, source: str | Path) -> str:
        return str(source)

    def model_post_init(self, _: Any) -> None:
        if self.source == "camera":
            self._suit_the_camera()
        elif self.server == ServerImages():
            raise ValueError("server should give a share, a number of frames, or where its images are from")

    def _suit_the_camera(self) -> None:
        server = self.server or ServerImages(frames=1)
        for is_set, key, instead in (
            (self.classes != ClassSettings(), "classes", "the classes are fixed"),
            (self.train != TrainImages(), "train", "zones and data.camera decide what a vehicle sees"),
            (self.test.share or self.test.max_images, "the size of test", "set data.camera.test_frames"),
            (self.test.split, "test.split", "the frames come from trips that are set aside"),
            (server.share, "server.share", "set data.server.frames"),
        ):
            if is_set:
                raise ValueError(f"{key} is for datasets; with the camera {instead}")
        if server.frames is None:
            raise ValueError("server.frames is needed with the camera")
        for key, where in (("test.where", self.test.where), ("server.where", server.where)):
            if reason := unknown_condition(where):
                raise ValueError(f"{key} {reason}")


def unknown_condition(where: dict[str, list[str]]) -> str | None:
    """Why the camera cannot draw frames in these conditions, or None if it can."""
    known: dict[str, tuple[str, ...]] = {"weather": WEATHERS, "light": LIGHTS}
    for attribute, values in where.items():
        if attribute not in known:
            return f"names '{attribute}', but the camera has only weather and light"
        if absent := [value for value in values if value not in known[attribute]]:
            hint = suggest(absent[0], known[attribute])
            return f"names '{absent[0]}', which is no {attribute} of the camera's. {hint}"
    return None
