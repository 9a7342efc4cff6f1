"""The base of a selector that runs a policy, on the observations and actions of the Gymnasium environment."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from fedcav_sim.engine.selectors.base import Candidates, Selector
from fedcav_sim.engine.selectors.learned.encoding import Encoding
from fedcav_sim.fleet.work import Work


class Policy(Selector, Encoding):
    """A selector that maps observations to actions. Define `act`, and give it the options that it was trained with."""

    @abstractmethod
    def act(self, observation: np.ndarray) -> ArrayLike:
        """Return the action for this observation. A run repeats only if that depends on nothing else."""

    def rows(self, fleet_size: int) -> int:
        """How many vehicles its observations have room for."""
        return fleet_size

    def select(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        rows = self.rows(candidates.fleet_size)
        return self.choice(self.act(self.observe(candidates, count, rows)), candidates, count, rows)
