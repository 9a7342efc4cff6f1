"""SCAFFOLD (Karimireddy et al., 2020): the client steps along g − cᵢ + c; the server keeps c the mean of all cᵢ.

The new cᵢ is the job's mean gradient. The paper's cheaper form, from the change in weights, assumes SGD with no
momentum.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped
from fedcav.training.network import ModelCard
lazy from fedcav.training.local import LocalJob


class Scaffold(Algorithm):
    """Corrects each client's drift with control variates, which double the traffic both ways."""

    keeps_state = True
    needs_clients_directly = True

    lr: float = Field(1, gt=0, le=100)
    """The server multiplies the mean change by this learning rate."""

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        return 4 * card.parameters, 4 * card.parameters

    def train(self, job: LocalJob) -> None:
        own = job.state.get("control", np.zeros(job.layout.parameters, np.float32))
        gradient = job.fit(offset=job.broadcast.get("control", 0) - own, sums_gradients=True).mean_gradient
        assert gradient is not None
        job.state["control"] = gradient
        job.extras["control"] = gradient - own

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = RunningMean()
        for update in updates:
            average.add(update.weights)
            server.broadcast["control"] = server.broadcast.get("control", 0) + update.extras["control"] / server.clients
        return stepped(current, self.lr * (average.result() - current), average.result(), server.card)
