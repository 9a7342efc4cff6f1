"""MOON (Li, He and Song, 2021): the client adds μ log(1 + exp((cos(z, z_previous) − cos(z, z_global)) / T)).

An image's z is what a classifier's last layer reads, or the mean of each feature map that a detector's head reads,
joined. There is no projection head.
"""

from typing import Any

from pydantic import Field
lazy import torch
lazy from torch import Tensor
lazy from torch.nn.functional import cosine_similarity, softplus

from fedcav.algorithms.fedavg import FedAvg
lazy from fedcav.training.local import LocalJob


class Moon(FedAvg):
    """Draws a client's features towards the global model's, and away from those of its own previous one."""

    keeps_state = True
    needs_features = True
    extra_passes = 2

    mu: float = Field(1, ge=0, le=1000)
    """The contrastive term has this weight, μ, in a client's loss."""
    temperature: float = Field(0.5, gt=0, le=1000)
    """The contrastive term divides its similarities by this number, the temperature T."""

    def term(self, own: Tensor, shared: Tensor, previous: Tensor) -> Tensor:
        """Return the contrastive term for a batch's features under the local, the global and the previous model."""
        gap = cosine_similarity(own, previous) - cosine_similarity(own, shared)
        return self.mu * softplus(gap / self.temperature).mean()

    def train(self, job: LocalJob) -> None:
        def embed(output: Any) -> Tensor:
            return torch.cat([features.float().mean((2, 3)) for features in output.maps], dim=1)

        def penalty(output: Any, batch: Any) -> Tensor:
            with torch.no_grad():
                shared, previous = (embed(twin.network.forward(batch.images)) for twin in twins)
            return self.term(embed(output), shared, previous)

        if "previous" in job.state and self.mu:
            twins = job.trainer.twin("global", job.base), job.trainer.twin("previous", job.state["previous"])
            job.fit(penalty=penalty)
        else:  # the two references are one, so the term has no gradient
            job.fit()
        job.state["previous"] = job.trainer.weights()
