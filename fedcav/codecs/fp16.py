"""Half precision on the air."""

import numpy as np

from fedcav.codecs.base import Codec
from fedcav.detectors.base import ModelCard


class Fp16(Codec):
    """Each parameter's change in two bytes. BatchNorm statistics stay in four, so variances stay positive."""

    def size_bytes(self, card: ModelCard) -> int:
        return 2 * card.parameters + 4 * card.statistics

    def transmit(self, weights: np.ndarray, base: np.ndarray, card: ModelCard) -> np.ndarray:
        trained = slice(card.parameters)
        decoded = np.array(weights)
        decoded[trained] = base[trained] + (weights[trained] - base[trained]).astype(np.float16)
        return decoded
