"""Partial updates, which leave some parts of the model out."""

from pydantic import Field

from fedcav.codecs.base import Fp32
from fedcav.layout import Part


class Partial(Fp32):
    """Trains and uploads only some parts, in four bytes a value. The whole model is still downloaded."""

    parts: list[Part] = Field(["backbone"], min_length=1)
    """Only these parts are trained and sent, out of `backbone`, `neck`, `head` and `classifier`."""

    @property
    def sent_parts(self) -> tuple[str, ...]:
        return tuple(self.parts)
