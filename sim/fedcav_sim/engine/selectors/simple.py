"""Selectors that rank by one thing."""

import numpy as np

from fedcav_sim.engine.selectors.base import Candidates, Selector


class Random(Selector):
    """Every candidate is as likely as another."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        if count >= len(candidates.vehicles):
            return candidates.vehicles
        return candidates.vehicles[np.argsort(candidates.luck)[:count]]


class RoundRobin(Selector):
    """Those that were asked longest ago, whatever came of it."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.vehicles[np.argsort(candidates.last_asked_s, kind="stable")[:count]]


class LeastRecent(Selector):
    """Those whose last update was aggregated longest ago."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(-candidates.last_heard_s, count)


class BestChannel(Selector):
    """Those with the highest upload rate now."""

    def select(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.best(candidates.up_bps, count)
