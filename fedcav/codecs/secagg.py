"""The traffic and rounding of secure aggregation (Bonawitz et al., 2017).

Masks cancel exactly in the sum, so none are drawn. Its four rounds of messages are charged as bytes in the upload, and
their round trips are not. Set `federation.mode.quorum` for its least number of survivors.
"""

import math

import numpy as np
from pydantic import Field

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class SecAgg(Codec):
    """Sends fixed-point changes in a field wide enough for the round's sum, and the keys and shares that mask them."""

    clients: int | None = Field(None, ge=2, le=100_000)
    """This many clients mask their updates together. The default is `federation.clients_per_round`."""
    bits: int = Field(16, ge=2, le=24)
    """Each change is rounded to this many bits, before the field is widened to hold the sum."""
    limit: float = Field(8, gt=0, le=1e6)
    """A change of greater magnitude than this number is clipped to it."""

    @property
    def hides_updates(self) -> bool:
        return True

    def change_bytes(self, layout: Layout) -> int:
        assert self.clients is not None
        field_bits = (self.clients * (2**self.bits - 1)).bit_length()
        return 32 * (7 * self.clients - 4) + math.ceil(layout.parameters * field_bits / 8)

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        unit = self.limit / (2 ** (self.bits - 1) - 1)
        return np.floor(change.clip(-self.limit, self.limit) / unit + rng.random(len(change))) * unit
