"""The airtime of 802.11 OFDM: rate steps, MAC overhead, and contention by Bianchi's model (2000)."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fedcav_sim.radio.link import linear, noise_mw
from fedcav_sim.radio.settings import Dot11Settings

PACKET_BYTES = 1500
_FRAME_OVERHEAD_BYTES = 38
_ACK_BYTES = 14
_BITS_PER_SYMBOL = np.array([24, 36, 48, 72, 96, 144, 192, 216])
_ACK_STEP = np.array([0, 0, 2, 2, 4, 4, 4, 4])  # the highest mandatory rate that is not above the data's
_BEACON_STEP = 2
# SNR at which the NIST error model loses one full frame in ten.
_LEAST_SNR = 10 ** (np.array([4.0, 6.9, 7.0, 9.9, 13.6, 16.7, 21.4, 22.7]) / 10)
_WINDOW = 16  # the least contention window, in slots
_DOUBLINGS = 6
_MOST_STATIONS = 1024


@dataclass(frozen=True)
class Phy:
    """The bandwidth and timing of one 802.11 physical layer."""

    bandwidth_hz: float
    slot_s: float
    sifs_s: float
    symbol_s: float
    aifs_slots: int

    def airtime_s(self, size_bytes: int) -> np.ndarray:
        """The airtime of one frame at each rate step. The preamble lasts five symbols."""
        return (5 + np.ceil((22 + 8 * size_bytes) / _BITS_PER_SYMBOL)) * self.symbol_s

    @property
    def aifs_s(self) -> float:
        return self.sifs_s + self.aifs_slots * self.slot_s


PHYS = {"802.11p": Phy(10e6, 13e-6, 32e-6, 8e-6, 6), "wifi": Phy(20e6, 9e-6, 16e-6, 4e-6, 3)}


@cache
def packet_costs_s(phy: Phy) -> np.ndarray:
    """Channel time per delivered packet, by number of contending stations and rate step."""
    stations = np.arange(_MOST_STATIONS + 1).clip(1)
    low, high = np.zeros(len(stations)), np.ones(len(stations))
    for _ in range(40):  # bisect for the chance that a frame collides
        collides = (low + high) / 2
        sends = 2 / (1 + _WINDOW + collides * _WINDOW * sum((2 * collides) ** i for i in range(_DOUBLINGS)))
        too_low = 1 - (1 - sends) ** (stations - 1) > collides
        low, high = np.where(too_low, collides, low), np.where(too_low, high, collides)
    idle = (1 - sends) ** stations
    succeeds = stations * sends * (1 - sends) ** (stations - 1)
    data_s = phy.airtime_s(PACKET_BYTES + _FRAME_OVERHEAD_BYTES)
    exchange_s = phy.aifs_s + data_s + phy.sifs_s + phy.airtime_s(_ACK_BYTES)[_ACK_STEP]
    costs_s = (idle[:, None] * phy.slot_s + (1 - idle[:, None]) * exchange_s) / succeeds[:, None]
    return np.maximum.accumulate(costs_s)  # two fast stations idle less than one; never let a rival speed a transfer up


class Channel:
    """An 802.11 channel: the rate step that a path gain allows, and the airtime that a packet then costs."""

    def __init__(self, settings: Dot11Settings, phy: Phy) -> None:
        self._settings = settings
        self._costs_s = packet_costs_s(phy).tolist()
        noise = noise_mw(phy.bandwidth_hz, settings.noise_figure_db + settings.margin_db)
        self.least_gains = _LEAST_SNR * noise / linear(settings.power_dbm)
        """The power gain that each rate step needs."""
        self._beacon_share = settings.beacon_hz * (phy.aifs_s + phy.airtime_s(settings.beacon_bytes)[_BEACON_STEP])

    def rate_steps(self, gains: np.ndarray) -> np.ndarray:
        """The fastest step that each gain carries, or -1."""
        return self.least_gains.searchsorted(gains, "right") - 1

    def bits_per_turn(self, beaconing_vehicles: np.ndarray) -> np.ndarray:
        """A packet's bits, scaled by the share of the time that beacons leave."""
        beacon_share = np.minimum(beaconing_vehicles * self._beacon_share, self._settings.max_beacon_share)
        return 8 * PACKET_BYTES * (1 - beacon_share)

    def turn_s(self, stations: int) -> list[float]:
        """The channel time that one packet takes at each rate step, when this many stations contend."""
        return self._costs_s[min(stations, _MOST_STATIONS)]
