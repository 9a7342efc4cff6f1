"""FedBuff (Nguyen et al., 2022): x ← x + (η / K) Σ sᵢ Δᵢ, each Δᵢ from the version that its client downloaded."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped


class FedBuff(Algorithm):
    """Adds the mean of a buffer of changes, a stale one less."""

    timings = ("buffered", "async", "sync")

    lr: float = Field(1, gt=0, le=100)
    """η."""
    exponent: float = Field(0.5, ge=0, le=10)
    """s at staleness k is (k + 1)^−exponent."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        total, discounts = np.zeros(len(current)), []

        def weigh(update: Update) -> float:
            nonlocal total
            discounts.append((update.staleness + 1) ** -self.exponent)
            total += discounts[-1] * (update.weights - update.base)
            return 1

        average = mean(updates, weigh)
        return stepped(current, self.lr / len(discounts) * total, average, server.card)
