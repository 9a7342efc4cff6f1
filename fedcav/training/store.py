"""Versions and updates, as files that every process maps.

The operating system keeps them in memory while it has room and on disk when it has not, so no process grows with the
number of versions or updates alive.
"""

import weakref
from pathlib import Path

import numpy as np


class Slot:
    """The place of one weight vector. Its file is removed when nothing refers to the slot any more."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, path.unlink, missing_ok=True)


def write_weights(path: Path, weights: np.ndarray) -> None:
    path.write_bytes(np.ascontiguousarray(weights, np.float32).data)


def read_weights(path: Path, writable: bool = False) -> np.ndarray:
    """The vector in `path`. Writing to a `writable` one changes only this process's copy."""
    return np.asarray(np.memmap(path, np.float32, "c" if writable else "r"))
