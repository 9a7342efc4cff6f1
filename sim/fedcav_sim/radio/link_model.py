"""The interface of a link that is a formula: from who transmits, and where, to rates."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from fedcav.components import Component
from fedcav_sim.radio.site_settings import SiteSettings


@dataclass(frozen=True)
class Transmissions:
    """Some transfers between vehicles and sites, all in one direction. Each array has an entry for each transfer."""

    time_s: float
    """The simulated time now."""
    upward: bool
    """Whether the vehicles are the senders."""
    vehicle: np.ndarray
    """The number of each transfer's vehicle."""
    site: np.ndarray
    """The number of each transfer's site."""
    sender_m: np.ndarray
    """Where each sender is, as a row of x and y."""
    receiver_m: np.ndarray
    """Where each receiver is, as a row of x and y."""
    band_hz: np.ndarray
    """The part of its site's band that each transfer has to itself."""
    power_w: np.ndarray
    """The power that each sender radiates in that part of the band."""
    fading: np.ndarray
    """Each transfer's power gain from `network.fading`; 1 if there is no fading."""

    def __len__(self) -> int:
        return len(self.vehicle)

    @property
    def distance_m(self) -> np.ndarray:
        """The distance on the ground from each sender to its receiver."""
        return np.hypot(*(self.sender_m - self.receiver_m).T)

    def distance_from_m(self, others: Transmissions) -> np.ndarray:
        """Return the distance from each of these receivers (rows) to each sender of `others` (columns)."""
        return np.linalg.norm(self.receiver_m[:, None] - others.sender_m, axis=2)


class LinkModel(Component):
    """A link to the server whose rates follow from positions. Define `rates_bps`.

    Each vehicle uses its nearest site. A site has one band for uploads and one for downloads, and splits each among
    its transfers: equally, or as they were allocated.
    """

    sites: SiteSettings = Field("middle", validate_default=True)
    """This says where the link's sites are, as `network.cell.sites` does. By default there is one, in the middle of the
    traffic."""
    bandwidth_hz: float = Field(10e6, ge=1, le=1e12)
    """Each site has a band of this many hertz in each direction."""
    vehicle_power_dbm: float = Field(23, ge=-100, le=100)
    """A vehicle transmits at this power, in dBm, unless it is allocated less."""
    site_power_dbm: float = Field(43, ge=-100, le=100)
    """A site transmits at this power, in dBm, spread evenly over its band."""
    range_m: float | None = Field(None, gt=0, le=1e9)
    """A vehicle has no link if every site is more than this many metres away. By default there is no limit."""
    circuit_w: float = Field(0, ge=0, le=1000)
    """A vehicle's radio draws this many watts during a transfer, besides the power that it transmits."""
    latency_s: float = Field(0, ge=0, le=3600)
    """A transfer arrives this many seconds after its last bit is sent."""
    startup_s: float = Field(0, ge=0, le=3600)
    """A transfer waits this many seconds before its first bit, and again after each outage."""
    metered: bool = True
    """If true, the link's bytes are counted with the cellular ones."""

    @property
    def hears_others(self) -> bool:
        """Whether `rates_bps` reads `others`. If not, they are left empty, which is faster."""
        return True

    @abstractmethod
    def rates_bps(self, own: Transmissions, others: Transmissions) -> np.ndarray:
        """Return the rate of each transfer of `own`, in bit/s; 0 for no link. It must depend on its arguments alone.

        Args:
            own: Transfers that do not disturb each other: those of one site, or vehicles that are each imagined alone.
            others: What is on the air at the other sites, in the same direction.
        """
