"""Roadside units. A unit and its uploaders take turns packet by packet, so a slow one slows them all."""

from collections.abc import Sequence

import numpy as np

from fedcav_sim.radio.coverage import Coverage
from fedcav_sim.radio.dot11 import PHYS, Channel
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_SITE, Flow, Link, band_shares, linear
from fedcav_sim.radio.settings import RsuSettings
from fedcav_sim.radio.sites import find_sites

_HEARD_SITES = 6


class Roadside(Link):
    """The link through roadside units, over 802.11p or Wi-Fi."""

    def __init__(self, settings: RsuSettings, environment: RadioEnvironment) -> None:
        super().__init__("rsu", settings, find_sites("rsu", settings.sites, environment))
        self._settings = settings
        self.top_power_dbm = settings.power_dbm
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
        self._gains = vehicles, gain
        self._steps = self.by_vehicle(vehicles, step)
        self._rate_steps = self._steps.tolist()
        self._is_strong = self.by_vehicle(vehicles, gain >= least_gain * linear(self._settings.join_margin_db))
        self._bits_per_turn = self._channel.bits_per_turn(beaconing)
        self.site.fill(NO_SITE)
        self.site[vehicles] = np.where(step >= 0, site, NO_SITE)
        self.usable_from_s[vehicles[site != before]] = scene.time_s + self._settings.association_s

    def fade(self, gains: np.ndarray) -> np.ndarray:
        """Both directions use one channel, so both have the uplink's gain."""
        steps = self._channel.rate_steps(self.by_vehicle(*self._gains) * gains[1])
        self._rate_steps = steps.tolist()
        return np.tile(self._alone_bps(np.arange(len(steps)), steps), (2, 1))

    def upload_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_share: np.ndarray, fading: np.ndarray
    ) -> np.ndarray:
        return band_share * self._alone_bps(vehicles, self._steps_at(vehicles, power_share * fading))

    def takes_over(self, holds: np.ndarray, step_ends_s: float) -> np.ndarray:
        """A vehicle also keeps its other link through the steps that association fills."""
        return (holds | self._is_strong) & (self.usable_from_s < step_ends_s)

    def queue_of(self, flow: Flow) -> None:
        """Both directions use one channel."""

    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        return self._bits_per_turn[self.site[vehicles]] / np.array(self._channel.turn_s(1))[self._steps[vehicles]]

    def share(self, flows: Sequence[Flow]) -> list[float]:
        return self._contend(flows, self._rate_steps)

    def share_as_allocated(self, flows: Sequence[Flow]) -> list[float]:
        """A share of the band is one of the uploads' airtime. The unit then polls, and keeps one station's part."""
        vehicles = np.array([flow.vehicle for flow in flows])
        steps = self._steps_at(vehicles, self.power_shares(flows) * self.fading_of(vehicles, True))
        if not any(flow.band_share for flow in flows):  # one that is too weak still takes its turns
            up_steps = self._rate_steps.copy()
            for flow, step in zip(flows, steps.clip(0).tolist(), strict=True):
                if flow.upward:
                    up_steps[flow.vehicle] = step
            return (self._contend(flows, up_steps) * (steps >= 0)).tolist()
        uploads = [flow for flow in flows if flow.upward]
        upward = np.array([flow.upward for flow in flows])
        rates_bps = self._alone_bps(vehicles, steps)
        unit_share = 0 if upward.all() else 1 / (len(uploads) + 1)
        rates_bps[upward] *= (1 - unit_share) * band_shares(uploads)
        if unit_share:
            rates_bps[~upward] = unit_share / (1 / rates_bps[~upward]).sum()
        return rates_bps.tolist()

    def _steps_at(self, vehicles: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The rate steps of these vehicles, with their signals so many times as strong."""
        return self._channel.rate_steps(self.by_vehicle(*self._gains)[vehicles] * factors)

    def _alone_bps(self, vehicles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self._bits_per_turn[self.site[vehicles]] / np.array(self._channel.turn_s(1))[steps] * (steps >= 0)

    def _contend(self, flows: Sequence[Flow], up_steps: list[int]) -> list[float]:
        """Each uploader has one turn in a round, and so has the unit, which serves its downloads one after another."""
        bits = self._bits_per_turn.item(self.site.item(flows[0].vehicle))
        downloads = [flow for flow in flows if not flow.upward]
        turn_s = self._channel.turn_s(len(flows) - len(downloads) + bool(downloads))
        down_turns_s = [turn_s[self._rate_steps[flow.vehicle]] for flow in downloads]
        up_s = sum([turn_s[up_steps[flow.vehicle]] for flow in flows if flow.upward])
        down_bps = bits / (len(downloads) * up_s + sum(down_turns_s)) if downloads else 0
        # The unit's slowest turn, not its mean: that would fall when a fast download joins, and speed the uploads up.
        up_bps = bits / (up_s + max(down_turns_s, default=0))
        return [up_bps if flow.upward else down_bps for flow in flows]
