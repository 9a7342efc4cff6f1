"""FedAvgM (Hsu, Qi and Brown, 2019): v ← β v + Δ; x ← x + η v, where Δ is the mean change."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped


class FedAvgM(Algorithm):
    """FedAvg with heavy-ball momentum on the server."""

    momentum: float = Field(0.25, ge=0, lt=1)
    """The server's step keeps this share, β, of the previous step. It compounds the clients' own momentum, so the
    default is lower than the paper's 0.9."""
    lr: float = Field(1, gt=0, le=100)
    """The server multiplies its step by this learning rate, η."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = mean(updates)
        change = (average - current).astype(np.float32)
        server.state["velocity"] = self.momentum * server.state.get("velocity", 0) + change
        return stepped(current, self.lr * server.state["velocity"], average, server.card)
