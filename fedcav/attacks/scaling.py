"""Scaling, or model replacement (Bagdasaryan et al., 2020): an attacker sends γ Δ in place of its change Δ.

A mean of m equal updates gives each the weight 1 / m, so with γ = m the attacker's change enters the model whole.
"""

import numpy as np
from pydantic import Field

from fedcav.attacks.base import Attack

MOST_FACTOR = 1e6


class Scaling(Attack):
    """Multiplies the update. A negative factor reverses it."""

    factor: float = Field(10, ge=-MOST_FACTOR, le=MOST_FACTOR)
    """An attacker multiplies the change that it sends by this factor, γ."""

    def corrupt(self, change: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return change if self.factor == 1 else change * self.factor
