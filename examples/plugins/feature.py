"""A column of the Gymnasium environment's observation: how much of its trip each candidate has left.

gymnasium.make("fedcav_sim:FedCav-v0", features=["upload_time", "examples/plugins/feature.py:RouteLeft"])
"""

import numpy as np

from fedcav_sim.engine.selectors import Candidates
from fedcav_sim.environment import Feature


class RouteLeft(Feature):
    most_m: float = 1000

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        left_m = np.array([10 * len(points) for points in candidates.route_m])
        return np.minimum(left_m / self.most_m, 1)
