"""What an attempt sends each way, and how many bytes that is."""

from functools import partial
from typing import NamedTuple

from fedcav.algorithms import Algorithm
from fedcav.codecs import Codec
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError, is_count
from fedcav.training.specs import is_sent


class Payload(NamedTuple):
    codec: Codec
    parts: tuple[str, ...] | None
    """Of the model, that are trained and uploaded. None is all."""
    is_half: bool
    """Whether the parameters are downloaded in 16 bits."""
    down_bytes: int = 0
    up_bytes: int = 0

    def sized(self, card: ModelCard, algorithm: Algorithm) -> Payload:
        shared, extra_bytes = card.only(algorithm.shares), algorithm.extra_bytes(card)
        if not (isinstance(extra_bytes, tuple | list) and len(extra_bytes) == 2 and all(map(is_count, extra_bytes))):
            raise InputError(
                f"federation.algorithm: extra_bytes() of '{algorithm.name}' should return two whole numbers, "
                f"0 or more, not {extra_bytes!r}"
            )
        down_bytes, up_bytes = extra_bytes
        return self._replace(
            down_bytes=down_bytes + 4 * shared.values - 2 * shared.parameters * self.is_half,
            up_bytes=up_bytes + self.codec.size_bytes(card.only(partial(is_sent, algorithm, self.parts))),
        )
