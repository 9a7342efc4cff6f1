"""From longitude and latitude to a map's metres."""

from typing import NamedTuple

import numpy as np
lazy from pyproj import Proj


class Projection(NamedTuple):
    """A map projection, and the offset of the map's origin within it."""

    proj: str
    """A PROJ definition."""
    offset_x_m: float = 0.0
    offset_y_m: float = 0.0

    @classmethod
    def around(cls, longitude_deg: float, latitude_deg: float) -> Projection:
        """A projection that keeps distances and bearings near this point."""
        return cls(f"+proj=tmerc +lon_0={longitude_deg:.2f} +lat_0={latitude_deg:.2f} +ellps=WGS84 +units=m")

    def to_metres(self, longitude_deg: np.ndarray, latitude_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x_m, y_m = Proj(self.proj)(longitude_deg, latitude_deg)
        return np.asarray(x_m) + self.offset_x_m, np.asarray(y_m) + self.offset_y_m
