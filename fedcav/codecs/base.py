"""The interface of a codec, and the one that changes nothing."""

from abc import abstractmethod

import numpy as np

from fedcav.components import Component
from fedcav.detectors.base import ModelCard


class Codec(Component):
    @abstractmethod
    def size_bytes(self, card: ModelCard) -> int:
        """The size on the air. It follows from shapes alone, so an update that is lost never has to be trained."""

    @abstractmethod
    def transmit(self, weights: np.ndarray, base: np.ndarray, card: ModelCard) -> np.ndarray:
        """What a receiver that holds `base` decodes when `weights` are sent."""


class Fp32(Codec):
    """Four bytes a value, without loss."""

    def size_bytes(self, card: ModelCard) -> int:
        return 4 * card.values

    def transmit(self, weights: np.ndarray, base: np.ndarray, card: ModelCard) -> np.ndarray:
        return weights
