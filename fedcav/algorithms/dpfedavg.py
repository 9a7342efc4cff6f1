"""Clipping with Gaussian noise (McMahan et al., 2018): x ← x + mean(Δᵢ min(1, C / ‖Δᵢ‖)) + N(0, (z C / m)²).

It gives no ε. Accounting needs clients sampled at random and a fixed denominator, and here mobility decides both.
BatchNorm statistics would leak unnoised, so they stay on the client, as in FedBN.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from fedcav.algorithms.base import Server, Update, stepped
from fedcav.algorithms.fedbn import FedBn
from fedcav.layout import TensorInfo


class DpFedAvg(FedBn):
    """Clips each change and adds noise to their plain mean. It claims no privacy guarantee."""

    needs_each_update = True

    clip: float = Field(20, gt=0, le=1e9)
    """C: the greatest norm of a change."""
    noise: float = Field(0.0005, ge=0, le=1000)
    """z: the noise multiplier. The noise has norm z C √d / m for d weights and m updates, so for YOLOv8n z = 1
    drowns a small round."""

    def shares(self, tensor: TensorInfo) -> bool:
        return tensor.kind != "statistic"

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        count = server.card.parameters
        total = np.zeros(count)
        sent = []
        for update in updates:
            change = np.subtract(update.weights[:count], current[:count], dtype=np.float64)
            total += change * (self.clip / max(self.clip, np.sqrt(np.square(change).sum())))
            sent.append(update.parts)
        is_sent = server.card.mask(lambda tensor: any(parts is None or tensor.part in parts for parts in sent))
        total += self.noise * self.clip * server.rng.standard_normal(count) * is_sent[:count]
        return stepped(current, total / len(sent), current, server.card)
