"""An algorithm: clients are pulled towards the model, and the server trusts a low loss more."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedcav.algorithms import Algorithm, Server, Update, mean

if TYPE_CHECKING:
    from fedcav.training.local import LocalJob


class LowLoss(Algorithm):
    pull: float = 0.01

    def train(self, job: "LocalJob") -> None:
        job.fit(pull=self.pull)

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        return mean(updates, lambda update: update.images / update.loss)
