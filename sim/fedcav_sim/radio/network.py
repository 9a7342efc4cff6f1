"""All the links together: which site serves each vehicle now, and the rate of every transfer."""

from collections.abc import Callable, Collection, Iterable
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from fedcav.errors import InputError, call_collecting_errors, suggest
from fedcav_sim.radio.cellular import Cellular
from fedcav_sim.radio.direct_links import DirectLinks
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_PEER, NO_SITE, Flow, Link, limit_each_way, power_share
from fedcav_sim.radio.measured import Measured
from fedcav_sim.radio.modelled import Modelled
from fedcav_sim.radio.roadside import Roadside
from fedcav_sim.radio.v2v import V2v

type Shares[F] = tuple[Collection[F], list[float], int]
"""The transfers whose rates are new, those rates in bit/s, and among how many the time is split: each has its rate
for that part of the time. So where they take equal turns, one that joins or leaves changes only the last number."""


class Network:
    """The links of a scenario, and the site through which each vehicle of a fleet reaches the server.

    Sites are numbered across the links. One more number, `v2v_site`, stands for the links between vehicles.
    """

    def __init__(self, environment: RadioEnvironment) -> None:
        """The sites alone; `for_fleet_of` adds vehicles."""
        self.environment = environment
        self.settings = settings = environment.settings
        wanted: list[Callable[[], Link]] = [partial(Roadside, settings.rsu, environment)] * settings.rsu.enabled
        wanted += [partial(Cellular, settings.cell, environment)] * settings.cell.enabled
        wanted += [partial(Measured, settings.measured, environment)] if settings.measured else []
        wanted += [partial(Modelled, settings.link, environment)] if settings.link else []
        self._fades = environment.fades
        self.has_allocations = False
        """Whether any transfer has been allocated a share of the band or a power. Until then none is looked for."""
        self.links = [link for link in call_collecting_errors(wanted) if link.sites.names]
        self.site_names = [name for link in self.links for name in link.sites.names]
        self.site_positions_m = np.concatenate([np.empty((0, 2)), *(link.sites.positions_m for link in self.links)])
        self.v2v_site = len(self.site_names)
        self._first_sites = np.cumsum([0, *(len(link.sites.names) for link in self.links)]).tolist()
        checks = [partial(self._check_outage, index) for index in range(len(settings.outages))]
        zones = [partial(self._dead_zone, index) for index in range(len(settings.dead_zones))]
        self._dead_zones = call_collecting_errors([*zones, *checks])[: len(zones)]

    def _dead_zone(self, index: int) -> Any:
        zone = self.settings.dead_zones[index]
        return zone, self.environment.streets.region(zone.area, f"network.dead_zones.{index}.area")

    def _check_outage(self, index: int) -> None:
        names = [name for name in self.site_names if name != "measured"]
        if (site := self.settings.outages[index].site) not in names:
            raise InputError(f"network.outages.{index}.site: there is no site '{site}'. {suggest(site, names)}")

    def for_fleet_of(self, vehicles: int) -> Network:
        """The same sites and coverage, for this many vehicles."""
        other = copy(self)
        other.links = [copy(link) for link in self.links]
        other._reset(vehicles)
        return other

    def with_probes_at(self, points_m: np.ndarray, time_s: float = 0.0) -> Network:
        """The same sites with no traffic and no fading, and a vehicle standing at each point."""
        probe = self.for_fleet_of(len(points_m))
        probe._fades = None
        for link in probe.links:
            link.use_mean_rates()
        for delay_s in (0.0, 1e-3):  # the second finds every association made
            probe.update(time_s + delay_s, np.empty((0, 2)), points_m, np.ones(len(points_m), bool))
            for link in probe.links:
                link.usable_from_s.fill(0)
        return probe

    def _reset(self, vehicles: int) -> None:
        for link in self.links:
            link.reset(vehicles)
        order = ["measured", "link", *(["rsu", "cell"] if self.settings.policy == "cell_first" else ["cell", "rsu"])]
        spans = [(link, *span) for link, span in zip(self.links, pairwise(self._first_sites), strict=True)]
        # Each link, least wanted first, with the number of its first site and the one after its last.
        self._spans = sorted(spans, key=lambda span: order.index(span[0].name))
        self.site_links = [link for link in self.links for _ in link.sites.names]
        self.queue_sites = [
            first if link.couples_sites else site for link, first, after in spans for site in range(first, after)
        ] + [self.v2v_site]
        """For each site, the one in whose queues its transfers are shared: itself, unless its link couples them."""
        self.site_by_direction = np.full((2, vehicles), NO_SITE)
        """The site that carries each vehicle's downloads, and below that its uploads."""
        self.site = np.full(vehicles, NO_SITE)
        """The site through which each vehicle reaches the server."""
        self.usable_from_s = np.zeros(vehicles)
        nobody = np.empty(0, np.intp)
        self._direct: DirectLinks | None = None
        self.scene = Scene(0, np.empty((0, 2)), nobody, np.zeros((vehicles, 2)), nobody, nobody)

    @cached_property
    def v2v(self) -> V2v:
        return V2v(self.settings.v2v, self.environment)

    @property
    def direct(self) -> DirectLinks:
        """The links between vehicles at this step."""
        if self._direct is None or self._direct.scene is not self.scene:
            self._direct = DirectLinks(self.v2v, self.scene)
        return self._direct

    def update(
        self,
        time_s: float,
        traffic_m: np.ndarray,
        fleet_m: np.ndarray,
        radio_on: np.ndarray,
        busy: Iterable[tuple[int, bool]] = (),
    ) -> None:
        """Move to a new step, and choose each vehicle's site.

        Args:
            traffic_m: Where every motor vehicle is, connected or not.
            fleet_m: Where each vehicle of the fleet is, or was last.
            radio_on: Which of those have their radios on.
            busy: The sites that are carrying a transfer, each with whether that is an upload.
        """
        listening = radio_on.nonzero()[0]
        for zone, region in self._dead_zones:
            if zone.holds_at(time_s):
                traffic_m = traffic_m[~shapely.intersects_xy(region, traffic_m)]
                listening = listening[~shapely.intersects_xy(region, fleet_m[listening])]
        squares = self.environment.squares.of(np.concatenate([traffic_m, fleet_m.take(listening, axis=0)]))
        self.scene = Scene(time_s, traffic_m, squares[: len(traffic_m)], fleet_m, listening, squares[len(traffic_m) :])
        carrying = np.zeros((2, self.v2v_site + 1), bool)
        for site, upward in busy:
            carrying[int(upward), site] = True
        for link, first, after in self._spans:
            link.update(self.scene, carrying[:, first:after])
            if self._fades:
                link.fading = self._fades.of_fleet(link.name, len(fleet_m), time_s)
                link.faded_bps = link.fade(link.fading)
        self._choose_links(time_s + self.environment.trace.step_s)
        self.site_by_direction = np.array([self.site, self.site])
        for link, first, after in self._spans:
            if (has_no_rate := link.has_no_rate()) is not None:
                self.site_by_direction[has_no_rate & (self.site >= first) & (self.site < after)] = NO_SITE

    def site_of(self, flow: Flow) -> int:
        """The site that carries this transfer now, or `NO_SITE`."""
        if flow.peer == NO_PEER:
            site = self.site_by_direction.item(int(flow.upward), flow.vehicle)
            return self.site.item(flow.vehicle) if site == NO_SITE and self._outlasts_fade(flow) else site
        return self.v2v_site if self.direct.rate_steps([(flow.vehicle, flow.peer)])[0] >= 0 else NO_SITE

    def _outlasts_fade(self, flow: Flow) -> bool:
        """Whether an upload has a rate in its allocated share of the band, which holds less noise than the whole."""
        if not (flow.band_share and self._fades):
            return False
        power_dbm = np.inf if flow.power_dbm is None else flow.power_dbm
        vehicles, shares, powers_dbm = (np.array([one]) for one in (flow.vehicle, flow.band_share, power_dbm))
        return self.upload_rates_bps(vehicles, shares, powers_dbm, faded=True).item() > 0

    def share[F: Flow](self, site: int, flows: Collection[F], changed: Collection[F]) -> Shares[F]:
        """Share one queue's air anew, before any limit at the server.

        Args:
            changed: The transfers that have joined or left the queue since it was last shared. At a new step, all.
        """
        if site == self.v2v_site:
            return *self.direct.share(flows, changed), 1
        link = self.site_links[site]
        may_be_allocated = self.has_allocations and any(flow.upward for flow in flows)
        is_limited = link.backhaul_bps or self.settings.server_mbps or may_be_allocated
        if not is_limited and (turn_bps := link.turn_bps(next(iter(flows)).upward)):
            joined = flows if changed is flows else [flow for flow in changed if flow in flows]
            return joined, [turn_bps[flow.vehicle] for flow in joined], len(flows)
        listed = list(flows)
        is_allocated = may_be_allocated and any(flow.band_share or flow.power_dbm is not None for flow in listed)
        rates_bps = link.share_as_allocated(listed) if is_allocated else link.share(listed)
        if link.backhaul_bps:
            limit_each_way(listed, rates_bps, link.backhaul_bps)
        return listed, rates_bps, 1

    def lone_rates_bps(self, vehicles: np.ndarray, upward: bool, faded: bool = True) -> np.ndarray:
        """What each vehicle's link to the server would give it, were it the only one transferring.

        Args:
            faded: Whether under the fading of this moment, or with none.
        """
        return self._rates_bps(vehicles, lambda link, some: _lone_bps(link, vehicles[some], upward, faded))

    def upload_rates_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_dbm: np.ndarray, faded: bool
    ) -> np.ndarray:
        """As `lone_rates_bps` for uploads, with these shares of the band and at most these powers."""

        def rates_bps(link: Link, some: np.ndarray) -> np.ndarray:
            top_dbm = link.top_power_dbm
            power = np.ones(len(some)) if top_dbm is None else 10 ** (np.minimum(0, power_dbm[some] - top_dbm) / 10)
            fading = link.fading_of(vehicles[some], True) if faded else np.ones(len(some))
            unlimited_bps = link.upload_bps(vehicles[some], band_share[some], power, fading)
            return np.minimum(unlimited_bps, link.backhaul_bps or np.inf)

        return self._rates_bps(vehicles, rates_bps)

    def _rates_bps(self, vehicles: np.ndarray, rates_on: Callable[[Link, np.ndarray], np.ndarray]) -> np.ndarray:
        """The rates that `rates_on` gives for each link and the indices of the vehicles that it serves."""
        sites = self.site[vehicles]
        rates_bps = np.zeros(len(vehicles))
        for link, first, after in self._spans:
            if len(served := ((sites >= first) & (sites < after)).nonzero()[0]):
                rates_bps[served] = rates_on(link, served)
        return np.minimum(rates_bps, (self.settings.server_mbps or np.inf) * 1e6)

    @property
    def top_power_dbm(self) -> float | None:
        """The highest power at which a vehicle uploads to any site; None if no link knows a power."""
        return max((link.top_power_dbm for link in self.links if link.top_power_dbm is not None), default=None)

    def saved_w(self, site: int, power_dbm: float) -> float:
        """How much less a radio draws at this power. What sending adds to receiving follows the power sent."""
        is_v2v = site == self.v2v_site
        costs = self.settings.v2v if is_v2v else self.site_links[site].settings
        top_dbm = self.settings.v2v.power_dbm if is_v2v else self.site_links[site].top_power_dbm
        return max(0, costs.send_w - costs.receive_w) * (1 - power_share(power_dbm, top_dbm))

    def _choose_links(self, step_ends_s: float) -> None:
        """Each link in turn, least wanted first, takes the vehicles for which it is the best so far."""
        before = self.site
        self.site = np.full(len(before), NO_SITE)
        self.usable_from_s = np.zeros(len(before))
        for rank, (link, first, after) in enumerate(self._spans):
            takes = link.site != NO_SITE
            if rank:
                has_other = self.site != NO_SITE
                takes &= ~has_other | link.takes_over((before >= first) & (before < after), step_ends_s)
                if self.settings.policy == "fastest" and len(both := (takes & has_other).nonzero()[0]):
                    takes[both] = _lone_bps(link, both, True) > self.lone_rates_bps(both, True, faded=False)
            np.copyto(self.site, first + link.site, where=takes)
            np.copyto(self.usable_from_s, link.usable_from_s, where=takes)


def _lone_bps(link: Link, vehicles: np.ndarray, upward: bool, faded: bool = False) -> np.ndarray:
    if faded and link.faded_bps is not None:
        return np.minimum(link.faded_bps[int(upward), vehicles], link.backhaul_bps or np.inf)
    return np.minimum(link.lone_bps(vehicles, upward), link.backhaul_bps or np.inf)
