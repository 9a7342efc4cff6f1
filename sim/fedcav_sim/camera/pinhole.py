"""A level pinhole camera. Its space is metres to the right, ahead, and up from the ground."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

HEIGHT_M = 1.6
NEAR_M = 0.6
SUBPIXEL_BITS = 4
_HORIZON_SHARE = 0.52


@dataclass(frozen=True)
class Pinhole:
    """A camera's image size, field of view and pose on the map."""

    height_px: int
    width_px: int
    fov_deg: float
    position_m: np.ndarray
    heading_rad: float

    @cached_property
    def spread(self) -> float:
        """Half the width in view, per metre ahead."""
        return float(np.tan(np.radians(self.fov_deg) / 2))

    @cached_property
    def focal_px(self) -> float:
        return self.width_px / 2 / self.spread

    @cached_property
    def horizon_px(self) -> int:
        """The first row below the horizon."""
        return round(_HORIZON_SHARE * self.height_px)

    @cached_property
    def rays(self) -> np.ndarray:
        """For each column, metres to the right per metre ahead."""
        return ((np.arange(self.width_px) + 0.5 - self.width_px / 2) / self.focal_px).astype(np.float32)

    @cached_property
    def rises(self) -> np.ndarray:
        """For each row, metres up per metre ahead."""
        return ((self.horizon_px - 0.5 - np.arange(self.height_px)) / self.focal_px).astype(np.float32)

    def from_map(self, points_m: np.ndarray) -> np.ndarray:
        """Points on the map, as metres to the right and ahead."""
        sin, cos = np.sin(self.heading_rad), np.cos(self.heading_rad)
        return ((points_m - self.position_m) @ np.array([[cos, sin], [-sin, cos]])).astype(np.float32)

    def view(self, reach_m: float) -> np.ndarray:
        """The corners, on the map, of the triangle in view."""
        sin, cos = np.sin(self.heading_rad), np.cos(self.heading_rad)
        corners = np.array([[0, 0], [-self.spread, 1], [self.spread, 1]]) * reach_m
        return self.position_m + corners @ np.array([[cos, -sin], [sin, cos]])

    def project(self, polygons: np.ndarray) -> list[np.ndarray]:
        """Convex polygons, each at least partly ahead of the camera, as OpenCV's fixed-point pixel coordinates."""
        straddles = (polygons[..., 1] < NEAR_M).any(axis=1)
        outlines = list(self._pixels(polygons))
        if straddles.any():
            for index, outline in zip(np.flatnonzero(straddles), self._pixels(_cut(polygons[straddles])), strict=True):
                outlines[index] = outline
        return outlines

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        scale = self.focal_px / np.maximum(points[..., 1], NEAR_M)
        column = self.width_px / 2 - 0.5 + points[..., 0] * scale
        row = self.horizon_px - 0.5 + (HEIGHT_M - points[..., 2]) * scale
        return np.rint(np.stack([column, row], axis=-1) * 2**SUBPIXEL_BITS).astype(np.int32)


def _cut(polygons: np.ndarray) -> np.ndarray:
    """The part of each polygon ahead of the near plane, with both ends of every edge as its corners."""
    start, end = polygons, np.roll(polygons, -1, axis=1)
    start_in, end_in = start[..., 1:2] >= NEAR_M, end[..., 1:2] >= NEAR_M
    rise = np.where(start_in == end_in, 1, end[..., 1:2] - start[..., 1:2])
    crossing = start + (end - start) * (NEAR_M - start[..., 1:2]) / rise
    leaving = np.take_along_axis(crossing, (start_in & ~end_in).argmax(axis=1)[:, None], axis=1)
    crossing = np.where(start_in | end_in, crossing, leaving)  # an edge wholly behind collapses to one point
    ends = np.stack([np.where(start_in, start, crossing), np.where(end_in, end, crossing)], axis=2)
    return ends.reshape(len(polygons), -1, 3)
