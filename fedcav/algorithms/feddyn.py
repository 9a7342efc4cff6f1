"""FedDyn (Acar et al., 2021).

The client minimises L(w) − ⟨gᵢ, w⟩ + (α / 2) ‖w − x‖², then gᵢ ← gᵢ − α Δᵢ. The server keeps h, the mean of all gᵢ,
and sets x ← mean(wᵢ) − h / α. Every client has the same α.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped

if TYPE_CHECKING:
    from fedcav.training.local import LocalJob


class FedDyn(Algorithm):
    """Tilts each client's loss so that its minimum moves to the global one."""

    train_defaults = {"optimizer": "sgd"}
    keeps_state = True
    needs_clients_directly = True

    alpha: float = Field(0.01, gt=0, le=1000)
    """Strength of the pull."""

    def train(self, job: LocalJob) -> None:
        tilt = job.state.get("tilt", np.zeros(job.layout.parameters, np.float32))
        job.fit(pull=self.alpha, offset=-tilt)
        job.state["tilt"] = tilt - self.alpha * job.change

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        reporters = []

        def weigh(update: Update) -> float:
            reporters.append(update.client)
            return 1

        average = mean(updates, weigh)
        change = average - current
        drift = server.state["drift"] = (
            server.state.get("drift", 0) + len(reporters) / server.clients * change
        )  # −h / α
        return stepped(current, change + drift, average, server.card)
