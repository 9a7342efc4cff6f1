"""The variance of the clients' models, mean ‖Δᵢ‖² − ‖mean Δᵢ‖², and what a server can tell of it from short reports."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fedcav.runtime.jobs import resident
from fedcav.runtime.specs import TrainingConfig
from fedcav.store import read_weights

_ROWS = 3
_COLUMNS = 500
REPORT_BYTES = {"sketch": 4 + 4 * _ROWS * _COLUMNS, "linear": 8}


def measure_variance(
    config: TrainingConfig, how: tuple[str, int], base: Path, before: Path, *models: Path
) -> dict[str, float]:
    """Return `variance` of the models' changes from `base`. `how` is the estimator and its seed."""
    count = resident(config).layout.parameters
    start = read_weights(base)[:count].astype(float)
    return variance((read_weights(path)[:count] - start for path in models), *how, start - read_weights(before)[:count])


def variance(changes: Iterable[np.ndarray], estimator: str, seed: int, last_step: np.ndarray) -> dict[str, float]:
    """Return the true `variance`, and the server's `estimate`. Reports are linear, so it is made from the mean Δ."""
    total = np.zeros(len(last_step))
    squares = []
    for change in changes:
        total += change
        squares.append(np.square(change).sum())
    average = total / len(squares)
    rng = np.random.default_rng(seed)
    if estimator == "linear":
        seen = (average * last_step).sum() ** 2 / max(np.square(last_step).sum(), 1e-300)
    else:
        halves = (
            np.bincount(rng.integers(2 * _COLUMNS, size=len(average)), average, 2 * _COLUMNS) for _ in range(_ROWS)
        )
        seen = np.median([np.square(half[::2] - half[1::2]).sum() for half in halves]) / (1 + _COLUMNS**-0.5)
    return {"variance": float(np.mean(squares) - np.square(average).sum()), "estimate": float(np.mean(squares) - seen)}
