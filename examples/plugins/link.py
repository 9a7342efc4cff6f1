"""A link of your own: fedcav-sim run urban_rush network.link=link.py:TwoSlope network.link.sites=grid --no-train"""

import numpy as np

from fedcav_sim.radio.link_model import LinkModel, Transmissions


class TwoSlope(LinkModel):
    """Free space up to a breakpoint and the fourth power beyond it, with interference and a modem's top rate."""

    breakpoint_m: float = 100
    top_bps_hz: float = 6

    def gain(self, distance_m: np.ndarray) -> np.ndarray:
        distance_m = np.maximum(distance_m, 1)
        return 1e-4 / distance_m**2 / np.maximum(distance_m / self.breakpoint_m, 1) ** 2

    def rates_bps(self, own: Transmissions, others: Transmissions) -> np.ndarray:
        signal_w = own.power_w * self.gain(own.distance_m) * own.fading
        interference_w = self.gain(own.distance_from_m(others)) @ others.power_w  # over the whole band
        noise_w = (2e-20 + interference_w / self.bandwidth_hz) * own.band_hz
        return own.band_hz * np.minimum(np.log2(1 + signal_w / noise_w), self.top_bps_hz)
