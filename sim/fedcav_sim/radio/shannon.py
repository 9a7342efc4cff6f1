"""Shannon's formula with a path-loss exponent: the usual channel of papers on wireless federated learning."""

from typing import Annotated

import numpy as np
from pydantic import Field, SerializeAsAny

from fedcav.components import none_or_one_of
from fedcav_sim.radio.link_model import LinkModel, Transmissions


class Shannon(LinkModel):
    """Band × log₂(1 + SINR), where the path gain falls as a power of the distance."""

    exponent: float = Field(3.76, ge=0, le=10)
    """Path loss grows with the distance raised to this exponent."""
    reference_loss_db: float = Field(15.3, ge=-100, le=300)
    """The path loss at 1 m is this many dB, less antenna gains. The defaults make 128.1 dB at 1 km."""
    noise_dbm_hz: float = Field(-174, ge=-300, le=0)
    """The noise has this density, in dBm per hertz, with the receiver's noise figure included."""
    height_m: float = Field(0, ge=0, le=1e8)
    """The sites' antennas are this many metres above the vehicles'."""
    least_sinr_db: float | None = Field(None, ge=-100, le=100)
    """Below this SINR, in dB, nothing gets through and the link is out. By default there is always some rate."""
    interference: bool = False
    """If true, all sites use one band, so that the transfers of each add to the others' noise."""

    @property
    def hears_others(self) -> bool:
        return self.interference

    def rates_bps(self, own: Transmissions, others: Transmissions) -> np.ndarray:
        noise_w_hz = 10 ** (self.noise_dbm_hz / 10 - 3)
        if len(others):  # which part of the band each has is left open, so its power counts as spread over the whole
            noise_w_hz += self._gain(own.distance_from_m(others)) @ others.power_w / self.bandwidth_hz
        sinr = own.power_w * self._gain(own.distance_m) * own.fading / (noise_w_hz * own.band_hz)
        rates_bps = own.band_hz * np.log1p(sinr) / np.log(2)
        return rates_bps if self.least_sinr_db is None else rates_bps * (sinr >= 10 ** (self.least_sinr_db / 10))

    def _gain(self, ground_m: np.ndarray) -> np.ndarray:
        return 10 ** (-self.reference_loss_db / 10) * np.maximum(np.hypot(ground_m, self.height_m), 1) ** -self.exponent


LINK_MODELS: dict[str, type[LinkModel]] = {"shannon": Shannon}
AnyLinkModel = Annotated[SerializeAsAny[LinkModel] | None, none_or_one_of(LinkModel, LINK_MODELS)]
