"""FedAvg (McMahan et al., 2017): x ← Σ nᵢ wᵢ / Σ nᵢ over the clients that reported."""

from collections.abc import Iterator

import numpy as np

from fedcav.algorithms.base import Algorithm, Server, Update, mean


class FedAvg(Algorithm):
    """Averages the clients' models, weighted by their image counts."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        return mean(updates)
