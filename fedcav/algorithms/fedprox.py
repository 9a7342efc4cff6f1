"""FedProx (Li et al., 2020): the client adds (μ / 2) ‖w − x‖² to its loss per image."""

from typing import TYPE_CHECKING

from pydantic import Field

from fedcav.algorithms.fedavg import FedAvg

if TYPE_CHECKING:
    from fedcav.training.local import LocalJob


class FedProx(FedAvg):
    """FedAvg, with clients pulled towards the global model."""

    mu: float = Field(0.01, ge=0, le=1000)
    """Strength of the pull."""

    def train(self, job: LocalJob) -> None:
        job.fit(pull=self.mu)
