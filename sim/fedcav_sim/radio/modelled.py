"""The link of `network.link`: it gives each vehicle its nearest site, and asks a `LinkModel` for the rates."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_SITE, Flow, Link, band_shares, linear
from fedcav_sim.radio.link_model import LinkModel, Transmissions
from fedcav_sim.radio.returned import checked_numbers
from fedcav_sim.radio.settings import LinkSettings
from fedcav_sim.radio.sites import find_sites

_NOBODY = (*[np.empty(0, int)] * 2, *[np.empty((0, 2))] * 2, *[np.empty(0)] * 3)
"""The arrays of `Transmissions` when there are none."""


class Modelled(Link):
    """A link whose rates come from a formula: Shannon's, or the user's own."""

    def __init__(self, model: LinkModel, environment: RadioEnvironment) -> None:
        self._powers_w = linear(model.site_power_dbm - 30), linear(model.vehicle_power_dbm - 30)
        costs = LinkSettings.model_construct(
            latency_s=model.latency_s,
            startup_s=model.startup_s,
            send_w=model.circuit_w + self._powers_w[True],
            receive_w=model.circuit_w,
        )
        super().__init__("link", costs, find_sites("link", model.sites, environment))
        self._model = model
        self.metered = model.metered
        self.top_power_dbm = model.vehicle_power_dbm
        self.couples_sites = model.hears_others
        numbers = {name: number for number, name in enumerate(self.sites.names)}
        self._outages = [(numbers[one.site], one) for one in environment.settings.outages if one.site in numbers]
        self._tree = KDTree(self.sites.positions_m)

    def update(self, scene: Scene, busy: np.ndarray) -> None:
        self._scene = scene
        self._silence = [Transmissions(scene.time_s, upward, *_NOBODY) for upward in (False, True)]
        self.site.fill(NO_SITE)
        self.site[scene.listening] = self._nearest_sites(scene.fleet_m[scene.listening], scene.time_s)
        self._mean_bps = self._lone_rates_bps(np.ones((2, len(self.site))))
        self.site[~self._mean_bps.all(axis=0)] = NO_SITE

    def fade(self, gains: np.ndarray) -> np.ndarray:
        return self._lone_rates_bps(gains)

    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        return self._mean_bps[int(upward), vehicles]

    def upload_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_share: np.ndarray, fading: np.ndarray
    ) -> np.ndarray:
        return self._rates_bps(self._on_air(vehicles, True, band_share, power_share, fading), self._silence[True])

    def share(self, flows: Sequence[Flow]) -> list[float]:
        """The flows go one way, and are those of one site or, if sites disturb each other, of all."""
        upward = flows[0].upward
        vehicles = np.array([flow.vehicle for flow in flows])
        sites = self.site[vehicles]
        groups: dict[int, list[int]] = defaultdict(list)
        for index, site in enumerate(sites.tolist()):
            groups[site].append(index)
        band = np.empty(len(flows))
        for group in groups.values():
            band[group] = band_shares([flows[index] for index in group])
        power = self.power_shares(flows) if upward else band
        fading = self.fading_of(vehicles, upward)

        def on_air(some: np.ndarray | slice) -> Transmissions:
            return self._on_air(vehicles[some], upward, band[some], power[some], fading[some])

        sends = band > 0
        if len(groups) == 1 and sends.all():  # the usual case, which needs no copies
            return self._rates_bps(on_air(slice(None)), self._silence[upward]).tolist()
        rates_bps = np.zeros(len(flows))
        for site in groups:
            own = np.flatnonzero(sends & (sites == site))
            others = on_air(sends & (sites != site))
            rates_bps[own] = self._rates_bps(on_air(own), others)
        return rates_bps.tolist()

    def share_as_allocated(self, flows: Sequence[Flow]) -> list[float]:
        return self.share(flows)

    def _nearest_sites(self, points_m: np.ndarray, time_s: float) -> np.ndarray:
        """The nearest site to each point, of those that are in range and not down."""
        down = [site for site, outage in self._outages if outage.holds_at(time_s)]
        distance_m, near = self._tree.query(points_m, range(1, min(len(down) + 1, self._tree.n) + 1))
        serves = distance_m <= (self._model.range_m or np.inf)
        for site in down:
            serves &= near != site
        return np.where(serves.any(axis=1), near[np.arange(len(near)), serves.argmax(axis=1)], NO_SITE)

    def _lone_rates_bps(self, gains: np.ndarray) -> np.ndarray:
        served = np.flatnonzero(self.site != NO_SITE)
        rates_bps = np.zeros(gains.shape)
        for row, upward in enumerate((False, True)):
            alone = self._on_air(served, upward, 1.0, 1.0, gains[row, served])
            rates_bps[row, served] = self._rates_bps(alone, self._silence[row])
        return rates_bps

    def _on_air(
        self,
        vehicles: np.ndarray,
        upward: bool,
        band_share: np.ndarray | float,
        power_share: np.ndarray | float,
        fading: np.ndarray | float,
    ) -> Transmissions:
        sites = self.site[vehicles]
        ends_m = self.sites.positions_m.take(sites, axis=0), self._scene.fleet_m.take(vehicles, axis=0)
        each = np.ones(len(vehicles))
        return Transmissions(
            time_s=self._scene.time_s,
            upward=upward,
            vehicle=vehicles.copy(),
            site=sites,
            sender_m=ends_m[upward],
            receiver_m=ends_m[not upward],
            band_hz=each * (band_share * self._model.bandwidth_hz),
            power_w=each * (power_share * self._powers_w[upward]),
            fading=each * fading,
        )

    def _rates_bps(self, own: Transmissions, others: Transmissions) -> np.ndarray:
        if not len(own):
            return np.empty(0)
        rule = f"network.link: rates_bps() of '{self._model.name}'"
        return checked_numbers(self._model.rates_bps(own, others), len(own), rule)
