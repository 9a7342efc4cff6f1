"""Block fading: the power gain of a link holds for a while, and is then drawn anew."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, SerializeAsAny
lazy from scipy.special import gammaincinv

from fedcav.components import Component, none_or_one_of
from fedcav.errors import InputError
from fedcav.seeds import stream, uniform
from fedcav_sim.radio.returned import checked_numbers


class Fading(Component):
    """A law of small-scale fading. Define `gains`."""

    coherence_s: float | None = Field(None, gt=0, le=1e9)
    """Each draw of the fading holds for this many seconds. The default is one step of the traffic, which is also the
    least."""

    @abstractmethod
    def gains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Turn two arrays of independent uniform numbers, from 0 up to 1, into power gains whose mean is 1."""


class Rayleigh(Fading):
    """Many scattered paths and no direct one: the power gain is exponential."""

    def gains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return -np.log1p(-first)


class Rician(Fading):
    """A direct path among scattered ones."""

    k: float = Field(3, ge=0, le=1e6)
    """The direct path's power has this ratio to that of the scattered ones. It is not in dB, and 0 gives Rayleigh
    fading."""

    def gains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scattered = np.sqrt(-np.log1p(-first)) * np.exp(2j * np.pi * second)
        return np.abs(np.sqrt(self.k) + scattered) ** 2 / (self.k + 1)


class Nakagami(Fading):
    """Nakagami-m fading: the power gain has a gamma distribution."""

    m: float = Field(2, ge=0.5, le=1e4)
    """This number is the distribution's shape. 1 gives Rayleigh fading, and a higher one is milder."""

    def gains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return gammaincinv(self.m, first) / self.m


FADINGS: dict[str, type[Fading]] = {"rayleigh": Rayleigh, "rician": Rician, "nakagami": Nakagami}
AnyFading = Annotated[SerializeAsAny[Fading] | None, none_or_one_of(Fading, FADINGS)]


class Fades:
    """The fading of one seed. A gain depends only on its link, its vehicles' numbers and its block of time."""

    def __init__(self, law: Fading, seed: int, step_s: float) -> None:
        self._law = law
        self._seed = seed
        self._block_s = law.coherence_s or step_s
        if self._block_s < step_s - 1e-9:
            raise InputError(
                f"network.fading.coherence_s: links change once a step, so it cannot be below the traffic's step of "
                f"{step_s:g} s"
            )

    def of_fleet(self, link: str, vehicles: int, time_s: float) -> np.ndarray:
        """Each vehicle's gain on this link, in a row for downloads and one for uploads."""
        draws = stream(self._seed, "fading", link, self._block(time_s)).random((2 * vehicles, 2))
        return self._gains(draws).reshape(vehicles, 2).T

    def of_pairs(self, pairs: Sequence[Sequence[int]], time_s: float) -> np.ndarray:
        """The gain between each pair of vehicles, which is the same both ways."""
        key = self._seed, "fading", "v2v", self._block(time_s)
        draws = [uniform(*key, *sorted(pair), part) for pair in pairs for part in range(2)]
        return self._gains(np.reshape(draws, (-1, 2)))

    def _block(self, time_s: float) -> int:
        return int(time_s / self._block_s + 1e-6)

    def _gains(self, draws: np.ndarray) -> np.ndarray:
        rule = f"network.fading: gains() of '{self._law.name}'"
        return checked_numbers(self._law.gains(*draws.T), len(draws), rule)
