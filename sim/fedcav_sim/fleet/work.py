"""Local work that differs from vehicle to vehicle."""

from typing import Literal

from pydantic import Field

from fedcav.codecs import AnyCodec
from fedcav.settings import Settings
from fedcav_sim.fleet.allocation import Allocation


class Work(Settings):
    """The settings of one vehicle's job that differ from the scenario's, such as `Work(epochs=2, codec="int8")`.

    Whatever is left out stays as the scenario says.
    """

    images: int | None = Field(None, ge=1, le=10_000_000)
    """The vehicle trains on at most this many images, in place of `train.max_images`."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """The vehicle makes this many passes over its images, in place of `train.epochs`."""
    batch: int | None = Field(None, ge=1, le=4096)
    """A step takes at most this many images, in place of `train.batch`."""
    imgsz: int | None = Field(None, ge=8, le=4096)
    """A frame's long side has this many pixels, in place of `train.imgsz`. `train.charged_imgsz` follows in
    proportion."""
    codec: AnyCodec | None = None
    """The vehicle compresses its update with this codec, in place of `federation.codec`."""
    download: Literal["fp32", "fp16"] | None = None
    """The vehicle downloads the model in this precision, in place of `federation.download`."""
    allocation: Allocation | None = None
    """This section sets the vehicle's share of the band, transmit power, processor frequency and time of upload."""

    def then(self, other: Work | None) -> Work:
        """With whatever `other` sets laid over it."""
        if other is None:
            return self
        changes = {key: value for key, value in other if value is not None}
        if self.allocation:
            changes["allocation"] = self.allocation.then(other.allocation)
        return self.model_copy(update=changes)
