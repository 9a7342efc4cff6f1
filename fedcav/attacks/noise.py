"""The Gaussian attack: an attacker sends random numbers in place of its change."""

import numpy as np
from pydantic import Field

from fedcav.attacks.base import Attack
from fedcav.attacks.scaling import MOST_FACTOR


class Noise(Attack):
    """Replaces the update by Gaussian noise."""

    factor: float = Field(1, gt=0, le=MOST_FACTOR)
    """The noise has the size of the true change, multiplied by this factor."""

    def corrupt(self, change: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.factor * np.sqrt(np.square(change).mean()) * rng.standard_normal(len(change), np.float32)
