"""The interface of a codec, and the lossless default."""

from abc import abstractmethod

import numpy as np

from fedcav.components import Component
from fedcav.errors import InputError, is_count
from fedcav.layout import Arrays, Layout


class Codec(Component):
    """A compression scheme for updates: the bytes that one takes, and what the receiver decodes.

    A subclass defines `change_bytes` and `decoded`, and its pydantic fields are its options. Only the change of the
    trainable parameters is encoded. BatchNorm statistics are sent in four bytes each, so that variances stay positive.
    """

    @property
    def keeps_state(self) -> bool:
        """Whether a client keeps the `state` of `decoded` from one delivered update to the next."""
        return False

    @property
    def sent_parts(self) -> tuple[str, ...] | None:
        """The parts of the model that are trained and sent, such as `head`, or None for all."""
        return None

    @property
    def hides_updates(self) -> bool:
        """Whether the server learns only the sum of a round's updates, as under secure aggregation."""
        return False

    @abstractmethod
    def change_bytes(self, layout: Layout) -> int:
        """Return the size in bytes of the encoded change of the parameters.

        It depends on shapes alone, so that an update which is lost on the way never has to be trained.

        Args:
            layout: The tensors that are sent. `layout.parameters` is the number of values to encode.
        """

    @abstractmethod
    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        """Return the change as the receiver decodes it: an array of the same length.

        Args:
            change: The trained parameters minus those of the global model, as a float32 vector.
            layout: The tensors that are sent.
            rng: The generator for any random rounding. It is seeded for this update.
            state: The client's own arrays, to be changed in place. They persist if the codec `keeps_state`.
        """

    def size_bytes(self, layout: Layout) -> int:
        """Return the size in bytes of a whole update with this `layout`: the encoded change and the statistics."""
        change_bytes = self.change_bytes(layout)
        if not is_count(change_bytes):
            raise InputError(
                f"federation.codec: change_bytes() of '{self.name}' should return a whole number, 0 or more, "
                f"not {change_bytes!r}"
            )
        return int(change_bytes) + 4 * layout.statistics

    def transmit(
        self, weights: np.ndarray, base: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays
    ) -> np.ndarray:
        """Return the weights as a receiver that holds `base` reconstructs them.

        `weights` and `base` are whole vectors, with their statistics. The other arguments are those of `decoded`.
        """
        count = layout.parameters
        change = self.decoded(weights[:count] - base[:count], layout, rng, state)
        if np.shape(change) != (count,):
            raise InputError(
                f"federation.codec: decoded() of '{self.name}' should return an array of {count:,} values, "
                f"not {change!r:.80}"
            )
        return np.concatenate([base[:count] + change, weights[count:]], dtype=weights.dtype)


class Fp32(Codec):
    """No compression: four bytes a value."""

    def change_bytes(self, layout: Layout) -> int:
        return 4 * layout.parameters

    def decoded(self, change: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays) -> np.ndarray:
        return change

    def transmit(
        self, weights: np.ndarray, base: np.ndarray, layout: Layout, rng: np.random.Generator, state: Arrays
    ) -> np.ndarray:
        return weights
