"""FedBN (Li et al., 2021): BatchNorm's scale, shift and statistics never leave the client.

No global model is complete, so the score is the mean over the models of the four clients heard last. A newcomer starts
from the first scale and shift, and its first job measures its statistics.
"""

import numpy as np

from fedcav.algorithms.fedavg import FedAvg
from fedcav.layout import Arrays, Layout, TensorInfo
lazy from fedcav.training.local import LocalJob


class FedBn(FedAvg):
    """FedAvg of everything but the BatchNorm layers."""

    keeps_state = True
    needs_clients_directly = True

    def shares(self, tensor: TensorInfo) -> bool:
        return tensor.kind not in ("norm", "statistic")

    def personalise(
        self, weights: np.ndarray, client: int, state: Arrays, broadcast: Arrays, layout: Layout
    ) -> np.ndarray:
        own = weights.copy()
        if "private" in state:
            own[~layout.mask(self.shares)] = state["private"]
        return own

    def train(self, job: LocalJob) -> None:
        job.fit()
        job.state["private"] = job.trainer.weights()[~job.layout.mask(self.shares)]
