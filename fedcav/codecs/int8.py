"""One byte a value, and a scale for each tensor."""

import numpy as np

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class Int8(Codec):
    """Each change rounded to one of 255 levels, which span its tensor's greatest."""

    def change_bytes(self, layout: Layout) -> int:
        return layout.parameters + 4 * len(_sizes(layout))

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        sizes = _sizes(layout)
        scale = np.repeat(np.maximum.reduceat(np.abs(change), sizes.cumsum() - sizes).clip(1e-30) / 127, sizes)
        return np.rint(change / scale) * scale


def _sizes(layout: Layout) -> np.ndarray:
    return layout.only(lambda tensor: tensor.kind != "statistic").sizes
