"""Which vehicles the server asks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import SerializeAsAny

from fedcav.components import Component, one_of
from fedcav.seeds import stream

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine


@dataclass(frozen=True)
class Candidates:
    """The vehicles that can be asked now, and what the server may know of them: the present and the past."""

    vehicles: np.ndarray
    _engine: Engine

    @property
    def time_s(self) -> float:
        return self._engine.time_s

    @property
    def luck(self) -> np.ndarray:
        """A number from 0 to 1 for each, set by the seed, the time and the vehicle alone."""
        return stream(self._engine.seed, "selection", self._engine.now).random(self.vehicles.max() + 1)[self.vehicles]

    @property
    def position_m(self) -> np.ndarray:
        return self._engine.world.position_m[self.vehicles]

    @property
    def speed_mps(self) -> np.ndarray:
        return self._engine.world.speed_mps[self.vehicles]

    @property
    def up_bps(self) -> np.ndarray:
        """The upload rate that each would get now, alone."""
        network = self._engine.network
        return network.lone_rates_bps(self.vehicles, True) if network else np.full(len(self.vehicles), np.inf)

    @property
    def images(self) -> np.ndarray:
        return self._engine.holdings.counts[self.vehicles]

    @property
    def device(self) -> list[str]:
        return [self._engine.device_names[vehicle] for vehicle in self.vehicles]

    @property
    def last_heard_s(self) -> np.ndarray:
        """When each one's latest update was aggregated; minus infinity if none was."""
        return self._engine.last_heard_s[self.vehicles]


class Selector(Component):
    @abstractmethod
    def select(self, candidates: Candidates, count: int) -> Sequence[int] | np.ndarray:
        """At most `count` of `candidates.vehicles`."""


class Random(Selector):
    """Every candidate is as likely as another."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        if count >= len(candidates.vehicles):
            return candidates.vehicles
        return candidates.vehicles[np.argsort(candidates.luck)[:count]]


SELECTORS: dict[str, type[Selector]] = {"random": Random}
AnySelector = Annotated[SerializeAsAny[Selector], one_of(Selector, SELECTORS)]
