"""The interface of an aggregation rule."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedcav.components import Component
from fedcav.detectors.base import ModelCard


@dataclass(frozen=True)
class Update:
    """One client's result, after it has passed the server's check. The arrays are read-only."""

    client: int
    weights: np.ndarray
    base: np.ndarray
    """The version that the client started from."""
    images: int
    staleness: int
    """Versions made since `base`."""
    loss: float
    """Mean training loss per image."""


class Algorithm(Component):
    timings: ClassVar[tuple[str, ...]] = ("sync", "async")
    """Whether the rule suits rounds of updates that share a base version, updates taken as they come, or both."""

    @abstractmethod
    def aggregate(self, current: np.ndarray, updates: Iterator[Update], card: ModelCard) -> np.ndarray:
        """The next version. `updates` yields one or more, in order of arrival, each as its training ends.

        Values from `card.parameters` on are BatchNorm statistics: average them, never extrapolate, or a variance can
        turn negative.
        """
