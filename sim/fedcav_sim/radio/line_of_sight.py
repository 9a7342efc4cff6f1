"""Line of sight through a map's buildings."""

import numpy as np
import shapely

from fedcav_sim.radio.pathloss import VEHICLE_ANTENNA_M
from fedcav_sim.traffic.streets import Streets

_BEARINGS = 2880
_FAR_M = 1e7
_MOST_SITES_KNOWN = 500


class LineOfSight:
    """Tests whether a map's buildings block the path from a site to a vehicle, or between two vehicles."""

    def __init__(self, streets: Streets) -> None:
        self._footprints = streets.footprints
        self._walls, self._buildings = streets.walls
        self._heights_m = np.array([building.height_m for building in streets.buildings])[self._buildings]
        self._known: dict[tuple[float, ...], tuple[float, np.ndarray, np.ndarray]] = {}

    def sees(self, site_m: np.ndarray, site_height_m: float, points_m: np.ndarray) -> np.ndarray:
        """Whether a site sees a vehicle's antenna at each point. A site within a footprint stands on that roof."""
        key = (*site_m.tolist(), site_height_m)
        offsets_m = points_m - site_m
        distance_m = np.hypot(*offsets_m.T)
        known = self._known.pop(key, None)
        if known is None or known[0] < distance_m.max():
            reach_m = distance_m.max() * (1.3 if known else 1)  # a forecast asks again and again, for a few points
            known = reach_m, *self._shadows(site_m, site_height_m, reach_m)
        _, starts, shaded_to = self._known[key] = known
        if len(self._known) > _MOST_SITES_KNOWN:
            del self._known[next(iter(self._known))]
        along = np.rint(_bearings(offsets_m)) % _BEARINGS * 2 * _FAR_M + distance_m
        return shaded_to[np.searchsorted(starts, along)] <= along

    def _shadows(self, site_m: np.ndarray, site_height_m: float, reach_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Where each shadow starts, and how far the ground is shaded before the first and after each.

        Along a bearing, a wall lower than the site shades a stretch of ground behind it, and a higher one all of it.
        """
        ends_m = self._walls - site_m
        run_m = ends_m[:, 1] - ends_m[:, 0]
        within = np.hypot(*ends_m[:, 0].T) - np.hypot(*run_m.T) < reach_m
        own = self._footprints.query(shapely.Point(site_m), "within")
        wanted = within & (self._heights_m > VEHICLE_ANTENNA_M) & ~np.isin(self._buildings, own)
        ends_m, run_m, heights_m = (column[wanted] for column in (ends_m, run_m, self._heights_m))

        bearings = _bearings(ends_m)
        swept = (bearings[:, 1] - bearings[:, 0] + _BEARINGS / 2) % _BEARINGS - _BEARINGS / 2
        first = np.ceil(bearings[:, 0] + np.minimum(swept, 0)).astype(int)
        counts = np.floor(bearings[:, 0] + np.maximum(swept, 0)).astype(int) - first + 1
        wall = np.repeat(np.arange(len(counts)), counts)
        bearing = (np.arange(len(wall)) + (first - np.cumsum(counts) + counts)[wall]) % _BEARINGS
        angle_rad = bearing * (2 * np.pi / _BEARINGS)
        moment = ends_m[:, 0, 0] * run_m[:, 1] - ends_m[:, 0, 1] * run_m[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            wall_m = moment[wall] / (np.cos(angle_rad) * run_m[wall, 1] - np.sin(angle_rad) * run_m[wall, 0])
        hit = (wall_m > 0) & (wall_m < _FAR_M)
        wall, bearing, wall_m = (column[hit] for column in (wall, bearing, wall_m))
        stretch = (site_height_m - VEHICLE_ANTENNA_M) / np.maximum(site_height_m - heights_m, 1e-9)

        # Laying the bearings end to end makes the shadows intervals on one line.
        starts = bearing * 2 * _FAR_M + wall_m
        order = np.argsort(starts)
        shaded_to = np.maximum.accumulate((bearing * 2 * _FAR_M + np.minimum(wall_m * stretch[wall], _FAR_M))[order])
        lengthens = np.diff(shaded_to, prepend=-1) > 0
        return starts[order][lengthens], np.concatenate([[-1], shaded_to[lengthens]])

    def clear_between(self, first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
        """Whether no building stands between each pair of vehicles."""
        lines = shapely.linestrings(np.stack([first_m, second_m], axis=1))
        return np.bincount(self._footprints.query(lines, "intersects")[0], minlength=len(lines)) == 0


def _bearings(offsets_m: np.ndarray) -> np.ndarray:
    """The direction of each offset, in `_BEARINGS` parts of a circle."""
    return np.arctan2(offsets_m[..., 1], offsets_m[..., 0]) * (_BEARINGS / (2 * np.pi))
