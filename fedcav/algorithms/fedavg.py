"""FedAvg (McMahan et al., 2017): x ← Σ nᵢ wᵢ / Σ nᵢ over the clients that reported."""

from collections.abc import Iterator

import numpy as np

from fedcav.algorithms.base import Algorithm, Update
from fedcav.detectors.base import ModelCard


class FedAvg(Algorithm):
    """The mean of the clients' weights, weighted by their image counts."""

    timings = ("sync",)

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], card: ModelCard) -> np.ndarray:
        total, images = np.zeros(len(current)), 0  # float64, so a mean of equal weights returns them exactly
        for update in updates:
            total += np.multiply(update.weights, update.images, dtype=np.float64)
            images += update.images
        return total / images
