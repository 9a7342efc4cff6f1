"""Roadside units. A unit and its uploaders take turns packet by packet, so a slow one slows them all."""

from collections.abc import Sequence

import numpy as np

from fedcav_sim.radio.coverage import Coverage
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_SITE, Flow, Link, linear
from fedcav_sim.radio.settings import RsuSettings
from fedcav_sim.radio.sites import find_sites

_HEARD_SITES = 6


class Roadside(Link):
    """The link through roadside units, over 802.11p or Wi-Fi."""

    def __init__(self, settings: RsuSettings, environment: RadioEnvironment) -> None:
        super().__init__("rsu", settings, find_sites("rsu", settings.sites, environment))
        self._settings = settings
        self._channel = Channel(settings, PHYS[settings.preset])
        self._coverage = Coverage(settings, self.sites, environment, _HEARD_SITES, self._channel.least_gains[0])

    def update(self, scene: Scene, busy: np.ndarray) -> None:
        vehicles = scene.listening
        least_gain = self._channel.least_gains[0]
        beaconing = self._coverage.count_in_range(scene.traffic_squares)
        heard = self._coverage.at(scene.listening_squares, scene.time_s)
        before = self.site[vehicles]
        serving = heard.serving(before, self._settings.hysteresis_db, least_gain)
        site, gain = heard.near.take(serving), heard.gains.take(serving)
        step = self._channel.rate_steps(gain)
        self._steps = self.by_vehicle(vehicles, step)
        self._rate_steps = self._steps.tolist()
        self._is_strong = self.by_vehicle(vehicles, gain >= least_gain * linear(self._settings.join_margin_db))
        self._bits_per_turn = self._channel.bits_per_turn(beaconing)
        self.site.fill(NO_SITE)
        self.site[vehicles] = np.where(step >= 0, site, NO_SITE)
        self.usable_from_s[vehicles[site != before]] = scene.time_s + self._settings.association_s

    def takes_over(self, holds: np.ndarray, step_ends_s: float) -> np.ndarray:
        """A vehicle also keeps its other link through the steps that association fills."""
        return (holds | self._is_strong) & (self.usable_from_s < step_ends_s)

    def queue_of(self, flow: Flow) -> None:
        """Both directions use one channel."""

    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        return self._bits_per_turn[self.site[vehicles]] / np.array(self._channel.turn_s(1))[self._steps[vehicles]]

    def share(self, flows: Sequence[Flow]) -> list[float]:
        """Each uploader has one turn in a round, and so has the unit, which serves its downloads one after another."""
        bits = self._bits_per_turn.item(self.site.item(flows[0].vehicle))
        downloads = [flow for flow in flows if not flow.upward]
        turn_s = self._channel.turn_s(len(flows) - len(downloads) + bool(downloads))
        down_turns_s = [turn_s[self._rate_steps[flow.vehicle]] for flow in downloads]
        up_s = sum([turn_s[self._rate_steps[flow.vehicle]] for flow in flows if flow.upward])
        down_bps = bits / (len(downloads) * up_s + sum(down_turns_s)) if downloads else 0
        # The unit's slowest turn, not its mean: that would fall when a fast download joins, and speed the uploads up.
        up_bps = bits / (up_s + max(down_turns_s, default=0))
        return [up_bps if flow.upward else down_bps for flow in flows]
