"""Roadside units. A unit's transfers, in both directions, take turns packet by packet, so a slow one slows them all."""

from collections.abc import Sequence

import numpy as np

from fedcav_sim.radio.coverage import Coverage, serving
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.link import NO_SITE, Flow, Link
from fedcav_sim.radio.settings import RsuSettings
from fedcav_sim.radio.sites import find_sites
from fedcav_sim.radio.terrain import Scene, Terrain

_HEARD_SITES = 6


class Roadside(Link):
    def __init__(self, settings: RsuSettings, terrain: Terrain) -> None:
        super().__init__("rsu", settings, find_sites("rsu", settings.sites, terrain))
        self.backhaul_bps = (settings.backhaul_mbps or np.inf) * 1e6
        self._settings = settings
        self._coverage = Coverage(settings, self.sites, terrain, _HEARD_SITES)
        self._channel = Channel(settings, PHYS[settings.preset])

    def update(self, scene: Scene) -> None:
        vehicles, least_gain = scene.listening, self._channel.least_gains[0]
        near, gains = self._coverage.at(scene.traffic_places, scene.time_s)
        beaconing = np.bincount(near[gains >= least_gain], minlength=len(self.sites.names))

        near, gains = self._coverage.at(scene.listening_places, scene.time_s)
        before = self.site[vehicles]
        site, gain = serving(near, gains, before, self._settings.hysteresis_db, least_gain)
        step = self._channel.rate_steps(gain)
        self._rate_steps = self.by_vehicle(vehicles, step).tolist()
        self._bits_per_turn = self._channel.bits_per_turn(beaconing).tolist()
        self.site.fill(NO_SITE)
        self.site[vehicles] = np.where(step >= 0, site, NO_SITE)
        self.usable_from_s[vehicles[site != before]] = scene.time_s + self._settings.association_s

    def queue_of(self, flow: Flow) -> None:
        """Both directions use one channel."""

    def share(self, flows: Sequence[Flow]) -> list[float]:
        uploads, steps = sum([flow.upward for flow in flows]), self._rate_steps
        turn_s = self._channel.turn_s(uploads + (uploads < len(flows)))  # all downloads come from one station, the unit
        round_s = sum([turn_s[steps[flow.vehicle]] for flow in flows])
        return [self._bits_per_turn[self.site[flows[0].vehicle]] / round_s] * len(flows)
