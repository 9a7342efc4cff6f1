"""QSGD (Alistarh et al., 2017), with levels of fixed width and no entropy coding."""

import math

import numpy as np
from pydantic import Field

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class Qsgd(Codec):
    """Sends each change as a sign and a share of its bucket's norm, rounded at random so that it is unbiased."""

    levels: int = Field(127, ge=1, le=65_535)
    """A value is rounded to one of this many levels, s. It then takes 1 + ⌈log₂(s + 1)⌉ bits."""
    bucket: int = Field(512, ge=1, le=10_000_000)
    """This many successive values share one norm."""

    def change_bytes(self, layout: Layout) -> int:
        bits = layout.parameters * (1 + self.levels.bit_length())
        return math.ceil(bits / 8) + 4 * math.ceil(layout.parameters / self.bucket)

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        buckets = np.pad(change, (0, -len(change) % self.bucket)).reshape(-1, self.bucket)
        unit = np.sqrt(np.square(buckets).sum(1, keepdims=True)).clip(1e-30) / self.levels
        levels = np.floor(np.abs(buckets) / unit + rng.random(buckets.shape, np.float32)).clip(max=self.levels)
        return (np.sign(buckets) * levels * unit).ravel()[: len(change)]
