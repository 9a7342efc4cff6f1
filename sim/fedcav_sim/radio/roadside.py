"""Roadside units. A unit's transfers, in both directions, take turns packet by packet, so a slow one slows them all."""

import numpy as np

from fedcav_sim.radio.coverage import Coverage, serving
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.link import NO_SITE, Link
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

    def seat(self, vehicles: int) -> None:
        super().seat(vehicles)
        self._rate_step = np.zeros(vehicles, np.intp)
        self._bits_per_turn = np.zeros(vehicles)

    def update(self, scene: Scene) -> None:
        vehicles, least_gain = scene.listening, self._channel.least_gains[0]
        near, gains = self._coverage.at(scene.traffic_places, scene.time_s)
        beaconing = np.bincount(near[gains >= least_gain], minlength=len(self.sites.names))

        near, gains = self._coverage.at(scene.listening_places, scene.time_s)
        before = self.site[vehicles]
        site, gain = serving(near, gains, before, self._settings.hysteresis_db, least_gain)
        self._rate_step[vehicles] = step = self._channel.rate_steps(gain)
        self._bits_per_turn[vehicles] = self._channel.bits_per_turn(beaconing)[site]
        self.site.fill(NO_SITE)
        self.site[vehicles] = np.where(step >= 0, site, NO_SITE)
        self.usable_from_s[vehicles[site != before]] = scene.time_s + self._settings.association_s

    def share(self, vehicles: np.ndarray, upward: np.ndarray, groups: np.ndarray) -> np.ndarray:
        stations = np.bincount(groups, upward) + (np.bincount(groups, ~upward) > 0)  # all downloads come from the unit
        turns_s = self._channel.turn_s(stations[groups], self._rate_step[vehicles])
        return self._bits_per_turn[vehicles] / np.bincount(groups, turns_s)[groups]
