"""Uniform quantisation to one byte a value, with a scale for each tensor."""

import numpy as np

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class Int8(Codec):
    """Rounds each change to one of 255 levels, scaled to the largest change in its tensor."""

    def change_bytes(self, layout: Layout) -> int:
        return layout.parameters + 4 * len(layout.without_statistics().tensors)

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        sizes = layout.without_statistics().sizes
        scale = np.repeat(np.maximum.reduceat(np.abs(change), sizes.cumsum() - sizes).clip(1e-30) / 127, sizes)
        return np.rint(change / scale) * scale
