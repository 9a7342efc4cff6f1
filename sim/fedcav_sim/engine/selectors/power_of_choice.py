"""Power of choice (Cho, Wang and Joshi, 2022)."""

import numpy as np
from pydantic import Field

from fedcav_sim.engine.selectors.base import Candidates, Selector


class PowerOfChoice(Selector):
    """Tries out more vehicles than it needs, and keeps those on which the model does worst.

    Each that is tried pays for a download, a forward pass over its job's images and a report.
    `protocols/trial.py` has that part.
    """

    runs_trials = True

    factor: float = Field(2, ge=1, le=1000)
    """The selector tries this many vehicles for each place, drawn in proportion to their images."""
    patience: float = Field(0.25, ge=0, le=1)
    """Once half of the vehicles have reported, the rest have this share of the deadline to do so. With no deadline, all
    are waited for."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(np.log(candidates.luck) / candidates.images, count)
