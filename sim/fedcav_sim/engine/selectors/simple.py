"""Selectors that rank by one thing."""

from collections.abc import Iterable

import numpy as np

from fedcav_sim.engine.selectors.base import Candidates, Selector, first_in_order


class Random(Selector):
    """Every candidate is as likely as another."""

    def select(self, candidates: Candidates, count: int) -> Iterable[int]:
        if count >= len(candidates.vehicles):
            return candidates.vehicles
        if count == 1:
            return [candidates.draw_one()]
        return candidates.vehicles[candidates.luck.argpartition(count)[:count]]


class RoundRobin(Selector):
    """Those that were asked longest ago, whatever came of it."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.vehicles[first_in_order(count, candidates.last_asked_s, candidates.vehicles)]


class LeastRecent(Selector):
    """Those whose last update was aggregated longest ago."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(-candidates.last_heard_s, count)


class BestChannel(Selector):
    """Those with the highest upload rate now."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(candidates.up_bps, count)
