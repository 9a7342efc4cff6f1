"""The interface of a link between vehicles and the server, and the arithmetic that links have in common."""

from abc import ABC, abstractmethod

import numpy as np

from fedcav_sim.radio.settings import LinkSettings
from fedcav_sim.radio.sites import Sites
from fedcav_sim.radio.terrain import Scene

NO_SITE = -1


class Link(ABC):
    metered = False
    backhaul_bps = np.inf
    """Of each site, each way."""

    def __init__(self, name: str, settings: LinkSettings, sites: Sites) -> None:
        self.name, self.costs, self.sites = name, settings, sites

    def seat(self, vehicles: int) -> None:
        """Start afresh with a fleet of this size. All that is kept per vehicle is made here."""
        self.site = np.full(vehicles, NO_SITE)
        """The site that serves each vehicle."""
        self.usable_from_s = np.zeros(vehicles)
        """When each vehicle's association or handover is over."""

    @abstractmethod
    def update(self, scene: Scene) -> None:
        """Set `site`, `usable_from_s` and whatever `share` needs, for this step."""

    @abstractmethod
    def share(self, vehicles: np.ndarray, upward: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The rate in bit/s of each of these transfers, when those of one group compete. A group is on one site."""


def noise_mw(bandwidth_hz: float, noise_figure_db: float) -> float:
    return bandwidth_hz * linear(-174 + noise_figure_db)


def linear(decibels: float) -> float:
    return 10 ** (decibels / 10)


def fair_shares(groups: np.ndarray, wants: np.ndarray, capacity: np.ndarray | float) -> np.ndarray:
    """Max-min fair shares of each group's capacity: none gets more than it wants, and the others split the rest."""
    if not len(groups):
        return wants
    shares = capacity / np.bincount(groups)[groups]
    content = np.zeros(len(groups), bool)
    while (newly := (wants < shares) & ~content).any():
        content |= newly
        left = capacity - np.bincount(groups, np.where(content, wants, 0))[groups]
        shares = left / np.maximum(np.bincount(groups, ~content)[groups], 1)
    return np.where(content, wants, shares)
