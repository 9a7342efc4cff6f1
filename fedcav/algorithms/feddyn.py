"""FedDyn (Acar et al., 2021).

The client minimises L(w) − ⟨gᵢ, w⟩ + (α / 2) ‖w − x‖², then gᵢ ← gᵢ − α Δᵢ. The server keeps h, the mean of all gᵢ,
and sets x ← mean(wᵢ) − h / α. Every client has the same α.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped
lazy from fedcav.training.local import LocalJob


class FedDyn(Algorithm):
    """Adds a dynamic regulariser to each client's loss, which moves its minimum to the global one."""

    keeps_state = True
    needs_clients_directly = True

    alpha: float = Field(0.01, gt=0, le=1000)
    """The dynamic regulariser has this weight, α, in each client's loss."""

    def train(self, job: LocalJob) -> None:
        gradient = job.state.get("gradient", np.zeros(job.layout.parameters, np.float32))
        job.fit(pull=self.alpha, offset=-gradient)
        job.state["gradient"] = gradient - self.alpha * job.change

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = RunningMean()
        for update in updates:
            average.add(update.weights)
        change = average.result() - current
        server.state["drift"] = server.state.get("drift", 0) + average.weight / server.clients * change  # −h / α
        return stepped(current, change + server.state["drift"], average.result(), server.card)
