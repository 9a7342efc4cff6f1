"""Clients that misbehave, to try the robust rules on."""

from typing import Literal

import numpy as np
from pydantic import Field

from fedcav.settings import Settings


class Faults(Settings):
    """Some vehicles are faulty for the whole run."""

    share: float = Field(0, ge=0, le=1)
    """Their share of the fleet, rounded to whole vehicles."""
    kind: Literal["labels", "reversed", "noise", "nan"] = "labels"
    """Wrong class labels; or an update that is reversed, or replaced by noise of its size, or not finite."""
    strength: float = Field(1, gt=0, le=1e6)
    """For `labels`, the chance that a label is wrong. For `reversed` and `noise`, the factor on the update's size."""

    def corrupt(self, change: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the change of the parameters that a faulty vehicle sends in place of its true one."""
        if self.kind == "noise":
            return self.strength * np.sqrt(np.square(change).mean()) * rng.standard_normal(len(change), np.float32)
        return change * {"labels": 1, "reversed": -self.strength, "nan": np.nan}[self.kind]
