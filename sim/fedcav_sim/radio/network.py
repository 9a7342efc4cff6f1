"""All the links together: which site serves each vehicle now, and the rate of every transfer."""

from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely

from fedcav.errors import InputError, each_or_refuse, suggest
from fedcav_sim.radio.cellular import Cellular
from fedcav_sim.radio.link import NO_SITE, Link, fair_shares
from fedcav_sim.radio.measured import Measured
from fedcav_sim.radio.roadside import Roadside
from fedcav_sim.radio.terrain import Scene, Terrain
from fedcav_sim.radio.v2v import V2v

NO_PEER = -1


class Network:
    """Sites are numbered across the links. One more number, `v2v_site`, stands for the air between vehicles."""

    def __init__(self, terrain: Terrain) -> None:
        """The sites alone; `for_fleet_of` adds vehicles."""
        self.settings, self.terrain = terrain.settings, terrain
        settings = self.settings
        links: list[Link] = each_or_refuse(
            [
                *[lambda: Roadside(settings.rsu, terrain)] * settings.rsu.enabled,
                *[lambda: Cellular(settings.cell, terrain)] * settings.cell.enabled,
                *([partial(Measured, settings.measured, terrain)] if settings.measured else []),
            ]
        )
        self.links = [link for link in links if link.sites.names]
        self.site_names = [name for link in self.links for name in link.sites.names]
        self.site_positions_m = np.concatenate([np.empty((0, 2)), *(link.sites.positions_m for link in self.links)])
        self.v2v_site = len(self.site_names)
        self._first_sites = np.cumsum([0, *(len(link.sites.names) for link in self.links)]).tolist()
        self._backhaul_bps = np.array([link.backhaul_bps for link in self.site_links] + [np.inf])
        self._has_backhaul_limit = bool(np.isfinite(self._backhaul_bps).any())
        checks = [partial(self._check_outage, index) for index in range(len(settings.outages))]
        zones = [partial(self._dead_zone, index) for index in range(len(settings.dead_zones))]
        self._dead_zones = each_or_refuse([*zones, *checks])[: len(zones)]

    @property
    def site_links(self) -> list[Link]:
        return [link for link in self.links for _ in link.sites.names]

    def _dead_zone(self, index: int) -> Any:
        zone = self.settings.dead_zones[index]
        return zone, self.terrain.streets.region(zone.area, f"network.dead_zones.{index}.area")

    def _check_outage(self, index: int) -> None:
        if (site := self.settings.outages[index].site) not in self.site_names:
            raise InputError(
                f"network.outages.{index}.site: there is no site '{site}'. {suggest(site, self.site_names)}"
            )

    def for_fleet_of(self, vehicles: int) -> "Network":
        """The same sites and coverage, for this many vehicles."""
        other = copy(self)
        other.links = [copy(link) for link in self.links]
        other._seat(vehicles)
        return other

    def _seat(self, vehicles: int) -> None:
        for link in self.links:
            link.seat(vehicles)
        self.site = np.full(vehicles, NO_SITE)
        """The site through which each vehicle reaches the server."""
        self.usable_from_s = np.zeros(vehicles)
        nobody = np.empty(0, np.intp)
        self.scene = Scene(0, np.empty((0, 2)), nobody, np.zeros((vehicles, 2)), nobody, nobody)

    @cached_property
    def v2v(self) -> V2v:
        return V2v(self.settings.v2v, self.terrain)

    def update(self, time_s: float, traffic_m: np.ndarray, fleet_m: np.ndarray, radio_on: np.ndarray) -> None:
        listening = np.flatnonzero(radio_on)
        for zone, region in self._dead_zones:
            if zone.holds_at(time_s):
                traffic_m = traffic_m[~shapely.intersects_xy(region, traffic_m)]
                listening = listening[~shapely.intersects_xy(region, fleet_m[listening])]
        places = self.terrain.places.of(np.concatenate([traffic_m, fleet_m[listening]]))
        self.scene = Scene(time_s, traffic_m, places[: len(traffic_m)], fleet_m, listening, places[len(traffic_m) :])
        self.site = np.full(len(self.site), NO_SITE)
        best = np.full(len(self.site), -np.inf)
        for rank, (link, first_site) in enumerate(zip(self.links, self._first_sites, strict=False)):
            link.update(self.scene)
            served = np.flatnonzero(link.site != NO_SITE)
            if self.settings.policy == "fastest":
                merit = link.share(served, np.ones(len(served), bool), np.arange(len(served)))
            else:
                merit = np.full(len(served), -rank if self.settings.policy == "rsu_first" else rank)
            # A vehicle keeps using another link while it associates with a unit.
            merit = merit - 1e15 * ((link.name == "rsu") & (link.usable_from_s[served] > time_s))
            won = served[merit > best[served]]
            best[served] = np.maximum(best[served], merit)
            self.site[won], self.usable_from_s[won] = first_site + link.site[won], link.usable_from_s[won]

    def sites_of(self, vehicles: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """The site of each transfer between a vehicle and its peer, or the server where the peer is `NO_PEER`."""
        sites = self.site[vehicles]
        if (direct := peers != NO_PEER).any():
            linked = self.v2v.rate_steps(self.scene, vehicles[direct], peers[direct]) >= 0
            sites[direct] = np.where(linked, self.v2v_site, NO_SITE)
        return sites

    def rates_bps(self, sites: np.ndarray, vehicles: np.ndarray, peers: np.ndarray, upward: np.ndarray) -> np.ndarray:
        """The rates of these transfers. They must be all that use their sites; under a server limit, all there are."""
        rates_bps = self._by_link(sites, vehicles, upward, sites)
        if (direct := sites == self.v2v_site).any():
            rates_bps[direct] = self.v2v.share(self.scene, vehicles[direct], peers[direct])
        if self._has_backhaul_limit:
            rates_bps = fair_shares(2 * sites + upward, rates_bps, np.minimum(self._backhaul_bps[sites], 1e18))
        if self.settings.server_mbps is not None:
            limit_bps = self.settings.server_mbps * 1e6
            rates_bps[~direct] = fair_shares(upward[~direct].astype(np.intp), rates_bps[~direct], limit_bps)
        return rates_bps

    def lone_rates_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        """What each vehicle's link to the server would give it, were it the only one transferring."""
        sites = self.site[vehicles]
        rates_bps = self._by_link(sites, vehicles, np.full(len(vehicles), upward), np.arange(len(vehicles)))
        return np.minimum(rates_bps, np.minimum(self._backhaul_bps[sites], (self.settings.server_mbps or np.inf) * 1e6))

    def _by_link(self, sites: np.ndarray, vehicles: np.ndarray, upward: np.ndarray, groups: np.ndarray) -> np.ndarray:
        rates_bps = np.zeros(len(sites))
        for link, first, after in zip(self.links, self._first_sites, self._first_sites[1:], strict=False):
            if len(mine := ((sites >= first) & (sites < after)).nonzero()[0]):
                rates_bps[mine] = link.share(vehicles[mine], upward[mine], groups[mine])
        return rates_bps
