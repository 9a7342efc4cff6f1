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

    @property
    def band_share(self) -> float | None:
        """The share of its site's uplink that it was allocated, if any."""

    @property
    def power_dbm(self) -> float | None:
        """The transmit power that it was allocated, if any."""


class Link(ABC):
    """One way to reach the server, such as the cells. It gives each vehicle a site, and each transfer a rate."""

    metered = False
    """Whether its bytes count as paid for."""
    couples_sites = False
    """Whether a transfer at one site changes the rates at the others, so that all are shared together."""
    shares_band = True
    """Whether a site's uploads have a band in common, of which each can be allocated a share."""
    top_power_dbm: float | None = None
    """A vehicle's transmit power unless it is allocated less; None if the link knows no power."""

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
        self.fading: np.ndarray | None = None
        """Each vehicle's power gain at this step, in a row for each direction; None with no fading."""
        self.faded_bps: np.ndarray | None = None
        """As `fading`, but the rate that each would then get alone."""

    @abstractmethod
    def update(self, scene: Scene, busy: np.ndarray) -> None:
        """Set `site`, `usable_from_s` and whatever `share` needs, for this step.

        `busy` has a row for downloads and one for uploads: whether each site is carrying any as the step begins.
        """

    @abstractmethod
    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        """The rate that each of these vehicles, all of which have a site, would get alone there with no fading."""

    @abstractmethod
    def upload_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_share: np.ndarray, fading: np.ndarray
    ) -> np.ndarray:
        """The upload rate of each of these vehicles, with these shares of the band and of its power, and this gain."""

    def fade(self, gains: np.ndarray) -> np.ndarray:
        """After `update`, have `share` follow these gains. Returns `faded_bps`. Sites stay as they were chosen."""
        raise NotImplementedError

    def fading_of(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        return np.ones(len(vehicles)) if self.fading is None else self.fading[int(upward), vehicles]

    def power_shares(self, flows: Sequence[Flow]) -> np.ndarray:
        return np.array([power_share(flow.power_dbm, self.top_power_dbm) for flow in flows])

    def turn_bps(self, upward: bool) -> list[float] | None:
        """If the transfers of a queue simply take equal turns: every vehicle's rate while it is its turn."""
        return None

    def share(self, flows: Sequence[Flow]) -> list[float]:
        """The rate in bit/s of each transfer of one queue. By default they take equal turns."""
        turn_bps = self.turn_bps(flows[0].upward)
        assert turn_bps is not None
        return [turn_bps[flow.vehicle] / len(flows) for flow in flows]

    def share_as_allocated(self, flows: Sequence[Flow]) -> list[float]:
        """As `share`, where some of the transfers were allocated a share of the band or a power."""
        vehicles = np.array([flow.vehicle for flow in flows])
        fading = self.fading_of(vehicles, True)
        return self.upload_bps(vehicles, band_shares(flows), self.power_shares(flows), fading).tolist()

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
        return None if self.faded_bps is None else self.faded_bps == 0

    def queue_of(self, flow: Flow) -> Hashable:
        """Transfers on one site compete when this is the same for them. By default each direction is a queue."""
        return flow.upward


def noise_mw(bandwidth_hz: float, noise_figure_db: float) -> float:
    return bandwidth_hz * linear(-174 + noise_figure_db)


def linear(decibels: float) -> float:
    return 10 ** (decibels / 10)


def power_share(power_dbm: float | None, top_dbm: float | None) -> float:
    """An allocated power as a share of the top one, which it cannot pass."""
    return 1.0 if power_dbm is None or top_dbm is None else linear(min(0, power_dbm - top_dbm))


def band_shares(flows: Sequence[Flow]) -> np.ndarray:
    """The share of one band that each transfer has. Those that were allocated none split what the others leave."""
    allocated = [flow.band_share for flow in flows if flow.band_share]
    taken = sum(allocated)
    rest = max(0, 1 - taken) / max(1, len(flows) - len(allocated))
    return np.array([flow.band_share or rest for flow in flows]) / max(1, taken)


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
