"""Fading of your own: fedcav-sim run urban_rush network.fading=fading.py:Weibull --no-train"""

from math import gamma

import numpy as np

from fedcav_sim.radio.fading import Fading


class Weibull(Fading):
    """The amplitude has a Weibull distribution. A shape of 2 is Rayleigh fading."""

    shape: float = 3

    def gains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (-np.log1p(-first)) ** (2 / self.shape) / gamma(1 + 2 / self.shape)
