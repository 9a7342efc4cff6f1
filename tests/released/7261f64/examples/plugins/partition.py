"""A partition: the first client gets the emptiest images, and the last the most crowded."""

import numpy as np

from fedcav.data.dataset import Dataset
from fedcav.data.partition import Partition


class ByCrowding(Partition):
    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(np.argsort([len(image.boxes) for image in dataset.train], kind="stable"), clients)
