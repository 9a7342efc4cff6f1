"""FedBuff (Nguyen et al., 2022): x ← x + (η / K) Σ sᵢ Δᵢ, each Δᵢ from the version that its client downloaded."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped


class FedBuff(Algorithm):
    """Adds the mean of a buffer of changes to the global model, with less weight for stale ones."""

    timings = ("buffered", "async", "sync")

    lr: float = Field(1, gt=0, le=100)
    """The server multiplies the buffer's mean change by this learning rate, η."""
    exponent: float = Field(0.5, ge=0, le=10)
    """This exponent discounts an update that is k versions stale by (k + 1)^−exponent."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = RunningMean()
        change = np.zeros(len(current))
        for update in updates:
            average.add(update.weights)
            change += update.discount(self.exponent) * (update.weights - update.base)
        return stepped(current, self.lr / average.weight * change, average.result(), server.card)
