"""FedProx (Li et al., 2020): the client adds (μ / 2) ‖w − x‖² to its loss per image."""

from pydantic import Field

from fedcav.algorithms.fedavg import FedAvg
lazy from fedcav.training.local import LocalJob


class FedProx(FedAvg):
    """FedAvg with a proximal term, which keeps clients near the global model."""

    mu: float = Field(0.01, ge=0, le=1000)
    """The proximal term, which keeps a client near the global model, has this weight, μ, in its loss."""

    def train(self, job: LocalJob) -> None:
        job.fit(pull=self.mu)
