"""A task of one's own: where will a vehicle be in three seconds?

fedcav-sim run urban_rush task=examples/plugins/task.py:NextPosition
"""

import numpy as np
import torch
from pydantic import Field

from fedcav.tasks import ArrayDataset, SupervisedTask


class NextPosition(SupervisedTask):
    """Predict a position three seconds ahead from the last five, on made-up tracks of steady speed and turning."""

    metrics = {"error_m": "Mean error (m)"}
    lower_is_better = ("error_m",)

    tracks: int = Field(8000, ge=10)
    """How many there are. A fifth of them are for testing."""

    def load(self) -> ArrayDataset:
        rng = np.random.default_rng(0)
        speed_mps = rng.uniform(3, 15, (self.tracks, 1))
        heading_rad = rng.normal(0, 0.1, (self.tracks, 1)) * np.arange(-4, 4)
        steps_m = np.stack([speed_mps * np.cos(heading_rad), speed_mps * np.sin(heading_rad)], axis=2)
        past_m = steps_m[:, :5].reshape(self.tracks, -1)
        ahead_m = steps_m[:, 5:].sum(axis=1)
        tests = self.tracks // 5
        return ArrayDataset(past_m[tests:], ahead_m[tests:], past_m[:tests], ahead_m[:tests])

    def build(self) -> torch.nn.Module:
        return torch.nn.Sequential(torch.nn.Linear(10, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.smooth_l1_loss(outputs, targets)

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"error_m": float(np.linalg.norm(outputs - targets, axis=1).mean())}
