"""LTE and 5G NR cells: attenuated Shannon rates on resource blocks that the transfers of a cell share."""

from collections.abc import Iterable, Sequence
from math import log2

import numpy as np
from scipy.spatial import KDTree

from fedcav_sim.radio.coverage import Coverage
from fedcav_sim.radio.environment import RadioEnvironment, Scene
from fedcav_sim.radio.link import NO_SITE, Flow, Link, fair_shares, linear, noise_mw
from fedcav_sim.radio.pathloss import site_loss_db
from fedcav_sim.radio.settings import CellSettings
from fedcav_sim.radio.sites import find_sites

_LEAST_SINR = linear(-10)
_UP_ATTENUATION = 0.4
_DOWN_ATTENUATION = 0.6
_HEARD_SITES = 10


def uplink_sinr(settings: CellSettings, gain: np.ndarray, neighbour_load: np.ndarray | float) -> np.ndarray:
    """Two rows: the SINR with all of a vehicle's power in one block, and with the power that power control allows one.

    `neighbour_load` is how full the cells around are.
    """
    rise = 1 + (linear(settings.up_noise_rise_db) - 1) * neighbour_load
    noise = noise_mw(settings.block_hz, settings.site_noise_figure_db - settings.combining_gain_db) * rise
    full = gain * linear(settings.vehicle_power_dbm) / noise
    if settings.power_control_dbm is None:
        return np.array([full, full])
    allowed = linear(settings.power_control_dbm) * gain ** (1 - settings.power_control_slope) / noise
    return np.array([full, np.minimum(full, allowed)])


def uplink_bps(settings: CellSettings, sinrs: Sequence[Sequence[float]], free_blocks: float) -> list[float]:
    """The rates of vehicles that upload to one cell, given each one's pair from `uplink_sinr`.

    A vehicle spreads its power over its blocks, so a far one takes only as many as keep it above the least SINR.
    """
    wanted = [full / _LEAST_SINR if allowed >= _LEAST_SINR else 0 for full, allowed in sinrs]
    block_hz = settings.block_hz * settings.up_share
    return [
        count * block_hz * min(_UP_ATTENUATION * log2(1 + min(full / max(count, 1), allowed)), settings.up_cap_bps_hz)
        for count, (full, allowed) in zip(fair_shares(wanted, free_blocks), sinrs, strict=True)
    ]


def lone_uplink_bps(settings: CellSettings, sinrs: Iterable[np.ndarray], free_blocks: np.ndarray) -> np.ndarray:
    """What `uplink_bps` gives each vehicle when it is alone in its cell, from the two rows of `uplink_sinr`."""
    full, allowed = sinrs
    count = np.minimum(full / _LEAST_SINR, free_blocks) * (allowed >= _LEAST_SINR)
    efficiency = _UP_ATTENUATION * np.log2(1 + np.minimum(full / np.maximum(count, 1), allowed))
    return count * (settings.block_hz * settings.up_share) * np.minimum(efficiency, settings.up_cap_bps_hz)


def downlink_bps_per_block(settings: CellSettings, sinr: np.ndarray) -> np.ndarray:
    efficiency = np.minimum(_DOWN_ATTENUATION * np.log2(1 + sinr), settings.down_cap_bps_hz)
    return np.where(sinr >= _LEAST_SINR, efficiency, 0) * (settings.block_hz * settings.down_share)


def _noise_rise_share(settings: CellSettings, sites_m: np.ndarray) -> np.ndarray:
    """How much of the full noise rise each site can suffer: at most what a user midway to its neighbour could cause."""
    midway_m = np.minimum(KDTree(sites_m).query(sites_m, [2])[0][:, 0] / 2, 1e7)
    loss_db = site_loss_db(settings.propagation, midway_m, False, settings.carrier_ghz, settings.height_m)
    rise = uplink_sinr(settings, 10 ** ((settings.antenna_gain_db - loss_db) / 10), 0)[0] / settings.blocks
    return np.minimum(1, rise / max(linear(settings.up_noise_rise_db) - 1, 1e-9))


class Cellular(Link):
    """The link through LTE or 5G NR cells."""

    metered = True

    def __init__(self, settings: CellSettings, environment: RadioEnvironment) -> None:
        super().__init__("cell", settings, find_sites("cell", settings.sites, environment))
        self._settings = settings
        self.top_power_dbm = settings.vehicle_power_dbm
        # The downlink's noise, as the gain at which a block's signal would equal it.
        block_mw = linear(settings.site_power_dbm) / settings.blocks
        self._down_noise = noise_mw(settings.block_hz, settings.vehicle_noise_figure_db) / block_mw
        self._least_gain = _LEAST_SINR / float(uplink_sinr(settings, np.array(1.0), 0)[0])
        self._coverage = Coverage(settings, self.sites, environment, _HEARD_SITES, self._least_gain)
        self._noise_rise_share = _noise_rise_share(settings, self.sites.positions_m)

    def update(self, scene: Scene, busy: np.ndarray) -> None:
        settings = self._settings
        vehicles = scene.listening
        users = self._coverage.count_strongest(scene.traffic_squares, scene.time_s)
        most = min(settings.max_load, 1 - settings.slice_share)
        load = np.minimum(settings.base_load + settings.load_per_vehicle * users, most)

        near, others, _ = heard = self._coverage.at(scene.listening_squares, scene.time_s)
        before = self.site[vehicles]
        serving = heard.serving(before, settings.hysteresis_db, self._least_gain)
        site, gain = near.take(serving), others.take(serving)
        others.put(serving, 0)
        down_load, up_load = np.where(busy, 1, load).astype(np.float32).take(near, axis=1)  # a transfer fills its cell
        down_sinr = gain / (np.einsum("ij,ij->i", others, down_load) + self._down_noise)
        down = downlink_bps_per_block(settings, down_sinr)
        around = np.einsum("ij,ij->i", others, up_load) / np.maximum(np.einsum("ij->i", others), 1e-37)
        up = uplink_sinr(settings, gain.astype(float), around * self._noise_rise_share[site])
        works = (down > 0) & (up[1] >= _LEAST_SINR)
        self.site.fill(NO_SITE)
        self.site[vehicles] = np.where(works, site, NO_SITE)
        self.usable_from_s[vehicles[(site != before) & (before != NO_SITE)]] = scene.time_s + settings.handover_s
        self._free_blocks = settings.blocks * (1 - load)
        self._down_sinrs = vehicles, down_sinr
        self._up_sinrs = self._faded_up_sinrs = [self.by_vehicle(vehicles, row) for row in up]
        self._down_bps = self.by_vehicle(vehicles, down * settings.blocks * (1 - load[site]))
        self._turn_bps = self._down_bps.tolist()

    def fade(self, gains: np.ndarray) -> np.ndarray:
        free_blocks = self._free_blocks[self.site]
        down_bps = downlink_bps_per_block(self._settings, self.by_vehicle(*self._down_sinrs) * gains[0]) * free_blocks
        self._turn_bps = down_bps.tolist()
        self._faded_up_sinrs = [row * gains[1] for row in self._up_sinrs]
        return np.array([down_bps, lone_uplink_bps(self._settings, self._faded_up_sinrs, free_blocks)])

    def upload_bps(
        self, vehicles: np.ndarray, band_share: np.ndarray, power_share: np.ndarray, fading: np.ndarray
    ) -> np.ndarray:
        blocks = band_share * self._free_blocks[self.site[vehicles]]
        return lone_uplink_bps(self._settings, self._sinrs_at(vehicles, power_share) * fading, blocks)

    def share_as_allocated(self, flows: Sequence[Flow]) -> list[float]:
        if any(flow.band_share for flow in flows):
            return super().share_as_allocated(flows)
        vehicles = np.array([flow.vehicle for flow in flows])
        sinrs = self._sinrs_at(vehicles, self.power_shares(flows)) * self.fading_of(vehicles, True)
        return uplink_bps(self._settings, sinrs.T.tolist(), self._free_blocks.item(self.site.item(flows[0].vehicle)))

    def _sinrs_at(self, vehicles: np.ndarray, power_share: np.ndarray) -> np.ndarray:
        """The two rows of `uplink_sinr` for these vehicles, at these shares of their power."""
        full, allowed = (row[vehicles] for row in self._up_sinrs)
        return np.array([full * power_share, np.minimum(full * power_share, allowed)])

    def lone_bps(self, vehicles: np.ndarray, upward: bool) -> np.ndarray:
        if not upward:
            return self._down_bps[vehicles]
        free_blocks = self._free_blocks[self.site[vehicles]]
        return lone_uplink_bps(self._settings, [row[vehicles] for row in self._up_sinrs], free_blocks)

    def turn_bps(self, upward: bool) -> list[float] | None:
        return None if upward else self._turn_bps

    def share(self, flows: Sequence[Flow]) -> list[float]:
        if not flows[0].upward:
            return super().share(flows)
        full, allowed = self._faded_up_sinrs
        sinrs = [(full.item(flow.vehicle), allowed.item(flow.vehicle)) for flow in flows]
        return uplink_bps(self._settings, sinrs, self._free_blocks.item(self.site.item(flows[0].vehicle)))
