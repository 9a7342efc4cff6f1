"""The interface of an allocator, and what it may know."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedcav.components import Component
from fedcav.errors import InputError
from fedcav_sim.engine.forecast import IDEAL_BPS
from fedcav_sim.engine.selectors.base import Candidates
from fedcav_sim.engine.server import Payload
from fedcav_sim.fleet.allocation import LEAST_BAND_SHARE, Allocation
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.fleet.work import Work
from fedcav_sim.radio.link import NO_SITE


@dataclass(frozen=True, kw_only=True)
class Chosen(Candidates):
    """The vehicles that the selector has chosen. It has all that `Candidates` has, for the work that each was given."""

    works: list[Work]
    """The work that the scenario and the selector have set for each chosen vehicle."""
    at_work: np.ndarray
    """The vehicles whose earlier attempts are still under way."""

    @cached_property
    def jobs(self) -> list[JobPlan]:
        """What each vehicle will train on, and at what cost, unless it is allocated otherwise."""
        each = zip(self.vehicles.tolist(), self.images.tolist(), self.works, strict=True)
        return [self._testbed.compute.plan(vehicle, held, work, self.time_s) for vehicle, held, work in each]

    @property
    def down_bytes(self) -> np.ndarray:
        """The size of each vehicle's download."""
        return np.array([payload.down_bytes for payload in self._payloads])

    @property
    def up_bytes(self) -> np.ndarray:
        """The size of each vehicle's upload."""
        return np.array([payload.up_bytes for payload in self._payloads])

    @property
    def site(self) -> np.ndarray:
        """The number of the site that serves each vehicle now; −1 if none does."""
        return self._sites_of(self.vehicles)

    @property
    def equal_share(self) -> np.ndarray:
        """Each vehicle's share if its site's band were split equally among those that are chosen or still at work."""
        sites = self.site - NO_SITE
        return 1 / np.bincount(np.r_[sites, self._sites_of(self.at_work) - NO_SITE])[sites]

    @property
    def overhead_s(self) -> np.ndarray:
        """The time that each vehicle's link adds to a transfer: its start-up and its latency."""
        network = self._testbed.air.network
        delays_s = [link.settings.startup_s + link.settings.latency_s for link in network.site_links] if network else []
        return np.array([*delays_s, 0.0])[self.site]

    def download_s(self, faded: bool = False) -> np.ndarray:
        """Return how long each download would take at present rates, if a site's downloads shared it equally."""
        network = self._testbed.air.network
        if network is None:
            return np.zeros(len(self.vehicles))
        with np.errstate(divide="ignore"):
            alone_s = 8 * self.down_bytes / network.lone_rates_bps(self.vehicles, False, faded)
        ends_s = alone_s.copy()
        sites = self.site
        for site in set(sites.tolist()) - {NO_SITE}:
            if network.site_links[site].shares_band:
                here_s = alone_s[sites == site]
                ends_s[sites == site] = np.minimum(here_s[:, None], here_s).sum(axis=1)
        return ends_s + self.overhead_s

    def upload_bps(
        self, band_share: ArrayLike = 1, power_dbm: ArrayLike | None = None, faded: bool = False
    ) -> np.ndarray:
        """The rate at which each would upload now, if no other site interfered.

        Args:
            band_share, power_dbm: A number, one for each vehicle, or several rows of those; the result has that shape.
                The power defaults to what the vehicle's work says, or else to the link's own.
            faded: Whether under the fading of this moment, or with none.
        """
        if power_dbm is None:
            given_dbm = [work.allocation.power_dbm if work.allocation else None for work in self.works]
            power_dbm = [np.inf if one is None else one for one in given_dbm]
        band_share = np.clip(band_share, LEAST_BAND_SHARE, 1)
        vehicles, shares, powers_dbm = np.broadcast_arrays(self.vehicles, band_share, power_dbm)
        if (network := self._testbed.air.network) is None:
            return IDEAL_BPS * shares
        rates_bps = network.upload_rates_bps(vehicles.ravel(), shares.ravel(), powers_dbm.ravel(), faded)
        return rates_bps.reshape(vehicles.shape)

    @cached_property
    def _payloads(self) -> list[Payload]:
        return [self._testbed.server.payload(work) for work in self.works]

    def _rates_bps(self, upward: bool) -> np.ndarray:
        """Finite even with no radio, so that a policy that divides rates also runs under a control."""
        return np.minimum(super()._rates_bps(upward), IDEAL_BPS)

    def _sites_of(self, vehicles: np.ndarray) -> np.ndarray:
        network = self._testbed.air.network
        return network.site[vehicles] if network else np.full(len(vehicles), NO_SITE)


class Allocator(Component):
    """A policy for the resources of the chosen vehicles. Define `allocate`.

    It may keep notes in private attributes. Each run has its own copy, and a resume rebuilds them.
    """

    @abstractmethod
    def allocate(self, chosen: Chosen) -> Iterable[Allocation | Work | None]:
        """Return an `Allocation` for each of `chosen.vehicles`, in order; or a `Work`, to change its job as well."""


def allocated(
    allocator: Allocator, candidates: Candidates, choice: Mapping[int, Work | None], at_work: Iterable[int]
) -> dict[int, Work | None]:
    """The choice, with the allocator's answer beneath whatever the selector has set."""
    testbed = candidates._testbed
    chosen = Chosen(
        np.array(list(choice)),
        testbed,
        candidates._luck_key,
        works=[testbed.compute.work_of(vehicle, work) or Work() for vehicle, work in choice.items()],
        at_work=np.fromiter(at_work, int),
    )
    answer = allocator.allocate(chosen)
    grants = list(answer) if isinstance(answer, Iterable) else []
    if len(grants) != len(choice) or not all(isinstance(grant, Allocation | Work | None) for grant in grants):
        raise InputError(
            f"federation.allocation: '{allocator.name}' should return an Allocation, a Work or None for each of the "
            f"{len(choice)} chosen vehicles, not {grants or answer!r:.200}"
        )
    works = [grant if isinstance(grant, Work) else Work(allocation=grant) for grant in grants]
    return {vehicle: work.then(asked) for (vehicle, asked), work in zip(choice.items(), works, strict=True)}
