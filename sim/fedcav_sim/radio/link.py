"""The interface of a link between vehicles and the server, and the arithmetic that links have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from fedcav_sim.radio.settings import LinkSettings
lazy from fedcav_sim.radio.environment import Scene
lazy from fedcav_sim.radio.sites import Sites

NO_SITE = NO_PEER = -1


class Flow(Protocol):
    """What a link needs to know of a transfer."""

    @property
    def vehicle(self) -> int: ...

    @property
    def upward(self) -> bool: ...

    @property
    def peer(self) -> int:
        """The receiver, if that is another vehicle."""


class Link(ABC):
    """One way to reach the server, such as the cells. It gives each vehicle a site, and each transfer a rate."""

    metered = False
    """Whether its bytes count as paid for."""

    def __init__(self, name: str, settings: LinkSettings, sites: Sites) -> None:
        self.name = name
        self.settings = settings
        self.sites = sites
        self.backhaul_bps = (getattr(settings, "backhaul_mbps", None) or 0) * 1e6
        """The most that each site passes, each way; 0 for no limit."""

    def reset(self, vehicles: int) -> None:
        """Start afresh with a fleet of this size."""
        self.site = np.full(vehicles, NO_SITE)
        """The site that serves each vehicle."""
        self.usable_from_s = np.zeros(vehicles)
        """When each vehicle's association or handover is over."""

    @abstractmethod
    def update(self, scene: Scene, busy: np.ndarray) -> None:
        """Set `site`, `usable_from_s` and whatever `share` needs, for this step.

        `busy` has a row for downloads and one for uploads: whether each site is carrying any as the step begins.
        """

    @abstractmethod
    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        """The rate that each of these vehicles, all of which have a site, would get if it were alone there."""

    def turn_bps(self, upward: bool) -> list[float] | None:
        """If the transfers of a queue simply take equal turns: every vehicle's rate while it is its turn."""
        return None

    def share(self, flows: Sequence[Flow]) -> list[float]:
        """The rate in bit/s of each transfer of one queue. By default they take equal turns."""
        turn_bps = self.turn_bps(flows[0].upward)
        assert turn_bps is not None
        return [turn_bps[flow.vehicle] / len(flows) for flow in flows]

    def by_vehicle(self, vehicles: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The `values` of some vehicles, among zeros for the rest."""
        spread = np.zeros((len(self.site), *values.shape[1:]), values.dtype)
        spread[vehicles] = values
        return spread

    def takes_over(self, holds: np.ndarray, step_ends_s: float) -> np.ndarray | bool:
        """Which vehicles would use this link although they have another. `holds` marks those that used it last step."""
        return True

    def use_mean_rates(self) -> None:  # noqa: B027  (most links have nothing to do)
        """From now on, give the mean of any rate that varies with time alone. A map of rates is made this way."""

    def has_no_rate(self) -> np.ndarray | None:
        """If a vehicle can have a site but nothing passing: where that is so, in a row for each direction."""
        return None

    def queue_of(self, flow: Flow) -> Hashable:
        """Transfers on one site compete when this is the same for them. By default each direction is a queue."""
        return flow.upward


def noise_mw(bandwidth_hz: float, noise_figure_db: float) -> float:
    return bandwidth_hz * linear(-174 + noise_figure_db)


def linear(decibels: float) -> float:
    return 10 ** (decibels / 10)


def fair_shares(wants: list[float], capacity: float) -> list[float]:
    """Max-min fair shares: none gets more than it wants, and the others split the rest equally."""
    for waiting, want in zip(range(len(wants), 0, -1), sorted(wants), strict=True):
        if want >= (level := capacity / waiting):
            return [want if want < level else level for want in wants]
        capacity -= want
    return wants


def limit_each_way(flows: Sequence[Flow], rates_bps: list[float], limit_bps: float) -> None:
    """Lower `rates_bps` until the flows to the server, and those from it, each fit within a limit that they share."""
    for upward in (False, True):
        going = [index for index, flow in enumerate(flows) if flow.upward == upward and flow.peer == NO_PEER]
        limited_bps = fair_shares([rates_bps[index] for index in going], limit_bps)
        for index, rate_bps in zip(going, limited_bps, strict=True):
            rates_bps[index] = rate_bps
