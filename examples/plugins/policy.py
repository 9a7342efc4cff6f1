"""A policy from any library as a selector. This one is linear, with a weight for each feature.

fedcav-sim run urban_rush federation.selection=examples/plugins/policy.py:Linear --no-train
"""

import numpy as np
from pydantic import Field

from fedcav_sim.environment import Policy


class Linear(Policy):
    weights: list[float] = Field([0.9, -1, -1, -1, 0.5, 0, 0, 0, 0], min_length=2)
    """One for each column of the observation. The first column is 1 for every candidate, so its weight is the bias."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        return np.tanh(observation @ self.weights)
