"""FedNova (Wang et al., 2020): x ← x + (Σ pᵢ aᵢ) Σ pᵢ Δᵢ / aᵢ, where aᵢ sums the weights of client i's gradients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedcav.algorithms.base import Algorithm, Server, Update, mean, stepped
from fedcav.detectors.base import ModelCard

if TYPE_CHECKING:
    from fedcav.settings import TrainSettings
    from fedcav.training.local import LocalJob


class FedNova(Algorithm):
    """Divides each change by its number of steps, so that a client that takes more does not pull harder."""

    train_defaults = {"optimizer": "sgd"}
    needs_clients_directly = True

    def objection(self, train: TrainSettings) -> str | None:
        return None if train.optimizer == "sgd" else "its normaliser holds only for train.optimizer: sgd"

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        return 0, 4

    def train(self, job: LocalJob) -> None:
        job.extras["work"] = np.array([nesterov_work(job.fit().steps, job.settings.momentum or 0)])

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        count, images, work = server.card.parameters, 0, 0.0
        direction = np.zeros(count)

        def weigh(update: Update) -> float:
            nonlocal images, work, direction
            own = update.extras["work"].item()
            images, work = images + update.images, work + update.images * own
            direction += update.images / own * (update.weights[:count] - current[:count])
            return update.images

        average = mean(updates, weigh)
        return stepped(current, work / images**2 * direction, average, server.card)


def nesterov_work(steps: int, momentum: float) -> float:
    heavy_ball = (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)
    return steps + momentum * heavy_ball
