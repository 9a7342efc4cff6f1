"""Robust aggregation: median and trimmed mean (Yin et al., 2018), Krum (Blanchard et al., 2017), and norm clipping
(Sun et al., 2019).

Each combines the changes Δᵢ from the versions that the clients downloaded: x ← x + mean(sᵢ) · rule(Δ₁ … Δₘ), where sᵢ
is FedBuff's discount for staleness. It comes after the rule, or Krum would prefer the stalest updates for being short.
BatchNorm statistics are combined as they are, and not as changes.
"""

from abc import abstractmethod
from collections.abc import Iterator
from statistics import fmean

import numpy as np
from pydantic import Field
lazy from scipy.spatial.distance import pdist, squareform

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update, stepped
from fedcav.layout import Layout

_VALUES_AT_ONCE = 1 << 21


def _columns(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the matrix in blocks of whole columns that fit in memory."""
    width = max(1, _VALUES_AT_ONCE // len(rows))
    return (rows[:, start : start + width] for start in range(0, rows.shape[1], width))


class RobustRule(Algorithm):
    """A rule that compares the updates of a round or a buffer with each other. A subclass defines `combine`."""

    timings = ("sync", "buffered")
    needs_each_update = True
    needs_full_buffer = True

    exponent: float = Field(0.5, ge=0, le=10)
    """In buffered mode this exponent discounts the step, by the mean of (k + 1)^−exponent over the updates' staleness
    k."""

    @abstractmethod
    def combine(self, rows: np.ndarray, images: list[int], current: np.ndarray, layout: Layout) -> np.ndarray:
        """Return one model, given a row for each update: the `current` model with that update's change added."""

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        images = []
        discounts = []

        def read(update: Update) -> np.ndarray:
            images.append(update.images)
            discounts.append(update.discount(self.exponent))
            if not update.staleness:
                return update.weights
            moved = stepped(current, np.subtract(update.weights, update.base, dtype=float), update.weights, server.card)
            return moved.clip(-(most := np.finfo(np.float32).max), most)

        rows = server.stack(map(read, updates))
        if len(rows) < self.least_updates:  # some failed the server's check
            return current
        combined = self.combine(rows, images, current, server.card)
        if (discount := fmean(discounts)) == 1:
            return combined
        return stepped(current, discount * (combined - current), combined, server.card)


class Median(RobustRule):
    """Takes each value's median over the updates."""

    def dropped(self, updates: int) -> int:
        """Return how many of the highest values, and of the lowest, are dropped from so many updates."""
        return (updates - 1) // 2

    def combine(self, rows: np.ndarray, images: list[int], current: np.ndarray, layout: Layout) -> np.ndarray:
        cut = self.dropped(len(rows))
        kept = slice(cut, len(rows) - cut)
        return np.concatenate([np.sort(part.T.copy())[:, kept].mean(1, np.float64) for part in _columns(rows)])


class TrimmedMean(Median):
    """Takes each value's mean, without the highest and the lowest."""

    trim: float = Field(0.2, ge=0, lt=0.5)
    """This share of the updates, rounded down, is dropped from each end before a value's mean is taken."""

    def dropped(self, updates: int) -> int:
        return int(self.trim * updates)


class Krum(RobustRule):
    """Takes the update that lies closest to its neighbours, or the mean of the best few."""

    faulty: int = Field(1, ge=0, le=100_000)
    """The rule withstands this many faulty updates, f. A round or a buffer then needs 2 f + 3 updates."""
    keep: int = Field(1, ge=1, le=100_000)
    """The rule averages this many of the best updates. More than one makes it Multi-Krum, weighted by images."""

    @property
    def least_updates(self) -> int:
        return 2 * self.faulty + 3

    def combine(self, rows: np.ndarray, images: list[int], current: np.ndarray, layout: Layout) -> np.ndarray:
        squared = squareform(sum(pdist(part, "sqeuclidean") for part in _columns(rows[:, : layout.parameters])))
        scores = np.sort(squared)[:, 1 : len(rows) - self.faulty - 1].sum(1)
        best = np.argsort(scores, kind="stable")[: self.keep]
        return np.concatenate([np.average(part[best], 0, np.take(images, best)) for part in _columns(rows)])


class NormClip(RobustRule):
    """Shortens each change that is too long, then averages as FedAvg does."""

    clip: float | None = Field(None, gt=0, le=1e9)
    """A change whose norm is greater than this number is scaled down to it. The default is the median of the norms in
    the round or the buffer."""

    def combine(self, rows: np.ndarray, images: list[int], current: np.ndarray, layout: Layout) -> np.ndarray:
        start = current.astype(float)
        norms = [np.sqrt(np.square(row - start)[: layout.parameters].sum()) for row in rows]
        clip = self.clip or np.median(norms)
        average = RunningMean()
        for row, norm, weight in zip(rows, norms, images, strict=True):
            average.add(row if norm <= clip else stepped(start, clip / norm * (row - start), row, layout), weight)
        return average.result()
