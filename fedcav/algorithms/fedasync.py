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
    """An update that is not stale is mixed into the global model with this weight, α."""
    discount: Literal["constant", "polynomial", "hinge"] = "polynomial"
    """This chooses the factor on the weight of an update that is k versions stale. The constant discount is 1, the
    polynomial one is (k + 1)^−exponent, and the hinge is 1 / (slope · max(0, k − grace) + 1)."""
    exponent: float = Field(0.5, ge=0, le=10)
    """With the polynomial discount, a stale update's weight falls with this exponent."""
    slope: float = Field(10, ge=0, le=1000)
    """With the hinge discount, a stale update's weight falls with this slope."""
    grace: int = Field(4, ge=0, le=1_000_000)
    """With the hinge discount, an update may be this many versions stale and keep its whole weight."""
    mu: float = Field(0, ge=0, le=1000)
    """The client's loss has a proximal term of this weight, as in FedProx."""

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
