"""Byzantine-robust aggregation: median and trimmed mean (Yin et al., 2018), and Krum (Blanchard et al., 2017)."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field
lazy from scipy.spatial.distance import pdist, squareform

from fedcav.algorithms.base import Algorithm, Server, Update

_VALUES_AT_ONCE = 1 << 21


def _columns(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the matrix in blocks of whole columns that fit in memory."""
    width = max(1, _VALUES_AT_ONCE // len(rows))
    return (rows[:, start : start + width] for start in range(0, rows.shape[1], width))


class Median(Algorithm):
    """Takes each value's median over the updates."""

    needs_each_update = True

    def dropped(self, updates: int) -> int:
        """Return how many of the highest values, and of the lowest, are dropped from so many updates."""
        return (updates - 1) // 2

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        rows = server.stack(update.weights for update in updates)
        cut = self.dropped(len(rows))
        kept = slice(cut, len(rows) - cut)
        return np.concatenate([np.sort(part.T.copy())[:, kept].mean(1, np.float64) for part in _columns(rows)])


class TrimmedMean(Median):
    """Takes each value's mean, without the highest and the lowest."""

    trim: float = Field(0.2, ge=0, lt=0.5)
    """The share dropped from each end, rounded down."""

    def dropped(self, updates: int) -> int:
        return int(self.trim * updates)


class Krum(Algorithm):
    """Takes the update that lies closest to its neighbours, or the mean of the best few."""

    needs_each_update = True

    faulty: int = Field(1, ge=0, le=100_000)
    """f: the number of faulty clients that it withstands. A round needs 2 f + 3 updates."""
    keep: int = Field(1, ge=1, le=100_000)
    """The number of updates that are averaged. More than one is Multi-Krum, weighted by images."""

    @property
    def least_updates(self) -> int:
        return 2 * self.faulty + 3

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        images = []

        def read(update: Update) -> np.ndarray:
            images.append(update.images)
            return update.weights

        rows = server.stack(map(read, updates))
        if len(rows) < self.least_updates:  # some failed the server's check
            return current
        squared = squareform(sum(pdist(part, "sqeuclidean") for part in _columns(rows[:, : server.card.parameters])))
        scores = np.sort(squared)[:, 1 : len(rows) - self.faulty - 1].sum(1)
        best = np.argsort(scores, kind="stable")[: self.keep]
        return np.concatenate([np.average(part[best], 0, np.take(images, best)) for part in _columns(rows)])
