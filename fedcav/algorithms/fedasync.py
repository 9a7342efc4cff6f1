"""FedAsync (Xie, Koyejo and Gupta, 2019): on each arrival, x ← (1 − α s) x + α s w, where s falls with staleness."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update
lazy from fedcav.training.local import LocalJob


class FedAsync(Algorithm):
    """Mixes each update into the global model as it arrives, with less weight if it is stale."""

    timings = ("async",)

    mixing: float = Field(0.9, gt=0, le=1)
    """α: the weight of an update that is not stale."""
    discount: Literal["constant", "polynomial", "hinge"] = "polynomial"
    """s at staleness k: 1; or (k + 1)^−exponent; or 1 / (slope · max(0, k − grace) + 1)."""
    exponent: float = Field(0.5, ge=0, le=10)
    """The exponent of the polynomial discount."""
    slope: float = Field(10, ge=0, le=1000)
    """The slope of the hinge discount."""
    grace: int = Field(4, ge=0, le=1_000_000)
    """The staleness up to which the hinge discount is 1."""
    mu: float = Field(0, ge=0, le=1000)
    """The weight of the client's proximal term, as in FedProx."""

    def train(self, job: LocalJob) -> None:
        job.fit(pull=self.mu)

    def weight(self, staleness: int) -> float:
        """Return α s, the weight of an update with this staleness."""
        if self.discount == "polynomial":
            return self.mixing * (staleness + 1) ** -self.exponent
        if self.discount == "hinge":
            return self.mixing / (self.slope * max(0, staleness - self.grace) + 1)
        return self.mixing

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        for update in updates:
            current = current + self.weight(update.staleness) * (update.weights - current)
        return current
