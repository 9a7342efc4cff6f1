"""Updates in half precision."""

import numpy as np

from fedcav.codecs.base import Codec
from fedcav.layout import Arrays, Layout


class Fp16(Codec):
    """Sends each parameter's change in two bytes."""

    def change_bytes(self, layout: Layout) -> int:
        return 2 * layout.parameters

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        return change.astype(np.float16)
