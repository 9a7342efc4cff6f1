"""A codec: one bit for each change's sign, and their mean size."""

import numpy as np

from fedcav.codecs import Codec
from fedcav.layout import Arrays, Layout


class Signs(Codec):
    def change_bytes(self, layout: Layout) -> int:
        return -(-layout.parameters // 8) + 4

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        return np.copysign(np.abs(change).mean(), change)
