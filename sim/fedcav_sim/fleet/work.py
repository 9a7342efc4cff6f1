"""Local work that differs from vehicle to vehicle."""

from typing import Literal

from pydantic import Field

from fedcav.codecs import AnyCodec
from fedcav.settings import Settings
from fedcav_sim.fleet.allocation import Allocation


class Work(Settings):
    """What a job does otherwise than the scenario says. What is left out stays as it is."""

    images: int | None = Field(None, ge=1, le=10_000_000)
    """Instead of `train.max_images`."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """Instead of `train.epochs`."""
    batch: int | None = Field(None, ge=1, le=4096)
    """Instead of `train.batch`."""
    imgsz: int | None = Field(None, ge=8, le=4096)
    """Instead of `train.imgsz`. `train.charged_imgsz` follows in proportion."""
    codec: AnyCodec | None = None
    """Instead of `federation.codec`."""
    download: Literal["fp32", "fp16"] | None = None
    """Instead of `federation.download`."""
    allocation: Allocation | None = None
    """Its share of the band, transmit power, processor frequency and time of upload."""

    def then(self, other: Work | None) -> Work:
        """With whatever `other` sets laid over it."""
        if other is None:
            return self
        changes = {key: value for key, value in other if value is not None}
        if self.allocation:
            changes["allocation"] = self.allocation.then(other.allocation)
        return self.model_copy(update=changes)
