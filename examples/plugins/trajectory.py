"""Trajectory prediction on the traffic's own positions: each vehicle learns from what it has driven so far.

fedcav-sim run urban_rush task=examples/plugins/trajectory.py:Trajectory duration_s=600 federation.period_s=5
"""

import numpy as np
import torch

from fedcav_sim.fleet.tracks import TrackTask

AHEAD = 3  # a window's last positions, which are predicted from those before them
SCALE_M = 10


class Trajectory(TrackTask):
    """Predict the next three seconds, in a frame that starts at the vehicle and points the way that it came."""

    metrics = {"ade_m": "Average displacement error (m)", "fde_m": "Final displacement error (m)"}
    lower_is_better = ("ade_m", "fde_m")

    def examples(self, windows_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = windows_m[..., 0] + 1j * windows_m[..., 1]
        places -= places[:, [-AHEAD - 1]]
        places *= np.exp(-1j * np.angle(0 - places[:, :1]))
        rows_m = np.stack([places.real, places.imag], axis=2).reshape(len(places), -1)
        return rows_m[:, : -2 * AHEAD] / SCALE_M, rows_m[:, -2 * AHEAD :] / SCALE_M

    def build(self) -> torch.nn.Module:
        hidden = torch.nn.Linear(2 * (self.window - AHEAD), 64)
        return torch.nn.Sequential(hidden, torch.nn.ReLU(), torch.nn.Linear(64, 2 * AHEAD))

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.smooth_l1_loss(outputs, targets, beta=0.1)

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        errors_m = SCALE_M * np.linalg.norm((outputs - targets).reshape(-1, AHEAD, 2), axis=2)
        return {"ade_m": float(errors_m.mean()), "fde_m": float(errors_m[:, -1].mean())}
