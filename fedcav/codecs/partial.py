"""Part of the model only."""

from pydantic import Field

from fedcav.codecs.base import Fp32
from fedcav.layout import Part


class Partial(Fp32):
    """Only some parts are trained and uploaded, in four bytes a value. The whole model is still downloaded."""

    parts: list[Part] = Field(["neck", "head", "classifier"], min_length=1)
    """Of `backbone`, `neck`, `head` and `classifier`."""

    @property
    def sent_parts(self) -> tuple[str, ...]:
        return tuple(self.parts)
