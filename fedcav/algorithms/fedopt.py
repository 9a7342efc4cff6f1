"""FedAdam, FedYogi and FedAdagrad (Reddi et al., 2021): u ← β₁ u + (1 − β₁) Δ; x ← x + η u / (√v + ε).

They differ only in how the second moment v follows Δ², the square of the mean change. It starts at zero, as in
Flower.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped


class FedAdagrad(Algorithm):
    """Adagrad on the server."""

    lr: float = Field(0.02, gt=0, le=100)
    """The server steps at this learning rate, η, which is about how far a weight can move in a round."""
    beta1: float = Field(0, ge=0, lt=1)
    """The server's momentum keeps this share, β₁, of its value from one round to the next."""
    epsilon: float = Field(0.001, gt=0, le=1000)
    """This number, ε, is added to the step's denominator. A smaller one makes the step more adaptive."""

    def second_moment(self, squares: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the next v from the present one, `squares`, and the `new` squared change."""
        return squares + new

    def rate(self, version: int) -> float:
        """Return the learning rate of the step that makes this version."""
        return self.lr

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = mean(updates)
        state = server.state
        change = (average - current).astype(np.float32)
        state["momentum"] = self.beta1 * state.get("momentum", 0) + (1 - self.beta1) * change
        state["squares"] = self.second_moment(state.get("squares", np.zeros_like(change)), change**2)
        step = self.rate(server.version) * state["momentum"] / (np.sqrt(state["squares"]) + self.epsilon)
        return stepped(current, step, average, server.card)


class FedYogi(FedAdagrad):
    """Yogi on the server."""

    lr: float = Field(0.003, gt=0, le=100)
    """The server steps at this learning rate, η, which is about how far a weight can move in a round."""
    beta1: float = Field(0.5, ge=0, lt=1)
    """The server's momentum keeps this share, β₁, of its value from one round to the next. It compounds the
    clients' own, so it is lower than the paper's 0.9."""
    beta2: float = Field(0.99, ge=0, lt=1)
    """The running mean of the squared changes decays with this factor, β₂."""

    def second_moment(self, squares: np.ndarray, new: np.ndarray) -> np.ndarray:
        return squares - (1 - self.beta2) * new * np.sign(squares - new)


class FedAdam(FedYogi):
    """Adam on the server."""

    bias_correction: bool = False
    """If true, the server corrects the bias of its learning rate, as Flower does. The paper does not."""

    def second_moment(self, squares: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.beta2 * squares + (1 - self.beta2) * new

    def rate(self, version: int) -> float:
        if not self.bias_correction:
            return self.lr
        return float(self.lr * (1 - self.beta2 ** (version + 1)) ** 0.5 / (1 - self.beta1 ** (version + 1)))
