"""FedNova (Wang et al., 2020): x ← x + (Σ pᵢ aᵢ) Σ pᵢ Δᵢ / aᵢ, where aᵢ sums the weights of client i's gradients."""

from collections.abc import Iterator

import numpy as np

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped
from fedcav.training.network import ModelCard
lazy from fedcav.settings import TrainSettings
lazy from fedcav.training.local import LocalJob


class FedNova(Algorithm):
    """Normalises each change by its steps, so that a client that takes more steps does not count for more."""

    train_defaults = {"optimizer": "sgd"}
    needs_clients_directly = True

    def objection(self, train: TrainSettings) -> str | None:
        return None if train.optimizer == "sgd" else "its normaliser holds only for train.optimizer: sgd"

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        return 0, 4

    def train(self, job: LocalJob) -> None:
        job.extras["work"] = np.array([nesterov_work(job.fit().steps, job.settings.momentum or 0)])

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        count = server.card.parameters
        average = RunningMean()
        direction = np.zeros(count)
        total_work = 0.0
        for update in updates:
            work = update.extras["work"].item()
            average.add(update.weights, update.images)
            direction += update.images / work * (update.weights[:count] - current[:count])
            total_work += update.images * work
        return stepped(current, total_work / average.weight**2 * direction, average.result(), server.card)


def nesterov_work(steps: int, momentum: float) -> float:
    """Return aᵢ, the sum of the weights that SGD with Nesterov momentum gives to the gradients of `steps` steps."""
    heavy_ball = (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)
    return steps + momentum * heavy_ball
