"""The projection of cuboids in the world to boxes in a camera's image. Quaternions are w, x, y, z."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import shapely
lazy from scipy.spatial.transform import Rotation

_NEAREST_M = 0.01
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


def cuboid_corners_m(centres_m: np.ndarray, sizes_m: np.ndarray, quaternions: np.ndarray) -> np.ndarray:
    """Return the corners of the cuboids, as an array of cuboids × 8 corners × xyz."""
    rotations = Rotation.from_quat(quaternions, scalar_first=True).as_matrix()
    return (_CORNERS * sizes_m[:, None]) @ rotations.transpose(0, 2, 1) + centres_m[:, None]


def seen_from(points_m: np.ndarray, origin_m: Sequence[float], quaternion: Sequence[float]) -> np.ndarray:
    """Return the points in the axes of a body with this position and rotation."""
    return (points_m - origin_m) @ Rotation.from_quat(quaternion, scalar_first=True).as_matrix()


def project(corners_m: np.ndarray, intrinsic: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Return the left, top, right and bottom of the part of each cuboid's outline that is in the image, or NaN.

    The camera looks along z. A cuboid that reaches behind it is cut there first, so it runs to the image's edge.
    """
    start, end = (corners_m[:, corners] for corners in _EDGES.T)
    crosses = (start[..., 2] < _NEAREST_M) != (end[..., 2] < _NEAREST_M)
    share = (_NEAREST_M - start[..., 2]) / np.where(crosses, end[..., 2] - start[..., 2], 1)
    points_m = np.concatenate([corners_m, start + share[..., None] * (end - start)], axis=1)
    in_front = np.concatenate([corners_m[..., 2] >= _NEAREST_M, crosses], axis=1)
    cuboids, _ = in_front.nonzero()
    boxes = np.full((len(corners_m), 4), np.nan)
    if len(cuboids):
        rays = points_m[in_front] @ intrinsic.T
        seen, indices = np.unique(cuboids, return_inverse=True)
        outlines = shapely.convex_hull(shapely.linestrings(rays[:, :2] / rays[:, 2:], indices=indices))
        inside = shapely.intersection(outlines, shapely.box(0, 0, *size_px))
        boxes[seen] = np.where(shapely.area(inside)[:, None] > 0, shapely.bounds(inside), np.nan)
    return boxes
