"""Local work that differs from vehicle to vehicle."""

from typing import Literal

from pydantic import Field

from fedcav.codecs import AnyCodec
from fedcav.settings import Settings


class Work(Settings):
    """What a job does otherwise than the scenario says. What is left out stays as it is."""

    images: int | None = Field(None, ge=1, le=10_000_000)
    """Instead of `train.max_images`."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """Instead of `train.epochs`."""
    batch: int | None = Field(None, ge=1, le=4096)
    """Instead of `train.batch`."""
    imgsz: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """Instead of `train.imgsz`. `train.charged_imgsz` follows in proportion."""
    codec: AnyCodec | None = None
    """Instead of `federation.codec`."""
    download: Literal["fp32", "fp16"] | None = None
    """Instead of `federation.download`."""

    def then(self, other: Work | None) -> Work:
        """With whatever `other` sets laid over it."""
        return self.model_copy(update={key: value for key, value in other if value is not None}) if other else self
