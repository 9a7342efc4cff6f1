"""The interface of a codec, and the one that changes nothing."""

from abc import abstractmethod

import numpy as np

from fedcav.components import Component
from fedcav.errors import InputError, is_count
from fedcav.layout import Arrays, Layout


class Codec(Component):
    """It encodes the parameters' change. BatchNorm statistics go in four bytes each, so variances stay positive."""

    @property
    def keeps_state(self) -> bool:
        """Whether a client keeps `state` from one arrived update to the next."""
        return False

    @property
    def sent_parts(self) -> tuple[str, ...] | None:
        """Only these parts of the model are trained and sent. Default: all."""
        return None

    @property
    def hides_updates(self) -> bool:
        """Whether the server learns only a round's sum."""
        return False

    @abstractmethod
    def change_bytes(self, layout: Layout) -> int:
        """It follows from shapes alone, so an update that is lost never has to be trained."""

    @abstractmethod
    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        """What the receiver makes of this change to the parameters."""

    def size_bytes(self, layout: Layout) -> int:
        if not is_count(change_bytes := self.change_bytes(layout)):
            raise InputError(
                f"federation.codec: change_bytes() of '{self.name}' should return a whole number, 0 or more, "
                f"not {change_bytes!r}"
            )
        return int(change_bytes) + 4 * layout.statistics

    def transmit(
        self, weights: np.ndarray, base: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays
    ) -> np.ndarray:
        """What a receiver that holds `base` has, after `weights` were sent."""
        count, received = layout.parameters, weights.copy()
        change = self.decoded(weights[:count] - base[:count], layout, rng, state)
        if np.shape(change) != (count,):
            raise InputError(
                f"federation.codec: decoded() of '{self.name}' should return an array of {count:,} values, "
                f"not {change!r:.80}"
            )
        received[:count] = base[:count] + change
        return received


class Fp32(Codec):
    """Four bytes a value, without loss."""

    def change_bytes(self, layout: Layout) -> int:
        return 4 * layout.parameters

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        return change

    def transmit(
        self, weights: np.ndarray, base: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays
    ) -> np.ndarray:
        return weights
