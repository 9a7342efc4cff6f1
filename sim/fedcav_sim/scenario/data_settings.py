"""The `data` section of a scenario."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_serializer, field_validator

from fedcav.data.partition import AnyPartition
from fedcav.settings import Settings, locate, section
from fedcav_sim.camera.settings import CameraSettings


class DataSettings(Settings):
    """What the vehicles learn from."""

    source: str | Path = "camera"
    """`camera` draws synthetic frames from the traffic. Otherwise, the path of a dataset."""
    partition: AnyPartition = Field("iid", validate_default=True)
    """How a dataset is split among the vehicles: `iid`, or such as `{shares: [0.5, 0.25, 0.25]}`."""
    camera: CameraSettings = section()
    """The camera."""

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
        if self.source == "camera" and self.partition.name != "iid":
            raise ValueError("partition is for datasets; with the camera each vehicle has the frames that it took")
