"""A map made ready to draw: the ground as quadrilaterals, the walls, and the trees and lamp posts."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from fedcav_sim.camera.shapes import LAMP_POST, TREE, VARIANTS
from fedcav_sim.traffic.streets import Lane, Points, Streets

ASPHALT, CYCLE_LANE, PAVEMENT, MARKING = range(4)  # in the order in which they are drawn
OBJECT = np.dtype(
    [
        ("centre_m", "f8", 2),
        ("heading_rad", "f4"),
        ("size_m", "f4", 3),
        ("kind", "i2"),
        ("variant", "i2"),
        ("look", "u4"),
    ]
)
"""Anything that stands on the ground. `size_m` is length, width, height; `look` picks its colours."""

_SURFACES = {"road": ASPHALT, "crossing": ASPHALT, "cycle": CYCLE_LANE, "walk": PAVEMENT}
_LONGEST_QUAD_M = 40.0
_FURNITURE_SPACING_M = 24.0


class Scenery:
    """The fixed things of a map in the form in which they are drawn, each with a spatial index."""

    def __init__(self, streets: Streets) -> None:
        self.has_roads = bool(streets.lanes)
        ground = [piece for lane in streets.lanes for piece in _lane_surfaces(lane)]
        ground += [(ASPHALT, _tiles(junction.shape)) for junction in streets.junctions]
        ground += [(PAVEMENT, _tiles(corner)) for corner in streets.corners]
        ground.sort(key=lambda piece: piece[0])
        self.quads = np.concatenate([np.empty((0, 4, 2)), *(quads for _, quads in ground)])
        self.surfaces = np.repeat([surface for surface, _ in ground], [len(quads) for _, quads in ground]).astype(int)
        self.quad_index = shapely.STRtree(shapely.polygons(self.quads))
        self.walls, self.wall_buildings = streets.walls
        self.wall_heights_m = np.array([building.height_m for building in streets.buildings])[self.wall_buildings]
        self.wall_index = shapely.STRtree(shapely.linestrings(self.walls))
        self.furniture = _furniture(streets)
        self.furniture_index = shapely.STRtree(shapely.points(self.furniture["centre_m"]))


@lru_cache(maxsize=1)
def scenery_in(streets_folder: Path) -> Scenery:
    return Scenery(Streets.load(streets_folder))


def _along(shape: Points, distances_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points this far along a line, and the unit vectors to the right of it there."""
    marks_m = _marks_m(shape)

    def at(where_m: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(where_m, marks_m, axis) for axis in np.array(shape).T[:2]], axis=-1)

    ahead = at(distances_m + 0.2) - at(distances_m - 0.2)
    ahead /= np.linalg.norm(ahead, axis=-1, keepdims=True).clip(1e-9)
    return at(distances_m), ahead[..., ::-1] * (1, -1)


def _marks_m(shape: Points) -> np.ndarray:
    """The distance along a line of each of its points."""
    return np.concatenate([[0], np.linalg.norm(np.diff(shape, axis=0), axis=1).cumsum()])


def _strips(shape: Points, starts_m: np.ndarray, ends_m: np.ndarray, offset_m: float, width_m: float) -> np.ndarray:
    points, right = _along(shape, np.stack([starts_m, starts_m, ends_m, ends_m], axis=1))
    return points + right * (offset_m + np.array([-0.5, 0.5, 0.5, -0.5]) * width_m)[:, None]


def _lane_surfaces(lane: Lane) -> Iterator[tuple[int, np.ndarray]]:
    marks_m = _marks_m(lane.shape)
    cuts_m = np.union1d(marks_m, np.arange(0, marks_m[-1], _LONGEST_QUAD_M))
    if lane.use == "crossing":
        bars_m = np.arange(0.3, marks_m[-1] - 0.5, 1.1)
        yield MARKING, _strips(lane.shape, bars_m, bars_m + 0.5, 0, 0.75 * lane.width_m)
        return
    yield _SURFACES[lane.use], _strips(lane.shape, cuts_m[:-1], cuts_m[1:], 0, lane.width_m + 0.15)
    if lane.use == "road":
        dashes_m = np.arange(1, marks_m[-1] - 3, 9.0)
        starts_m, ends_m = (cuts_m[:-1], cuts_m[1:]) if lane.leftmost else (dashes_m, dashes_m + 3)
        yield MARKING, _strips(lane.shape, starts_m, ends_m, -lane.width_m / 2, 0.12)


def _tiles(outline: Points) -> np.ndarray:
    """A polygon as triangles, each with one corner given twice."""
    if len(outline) < 3:
        return np.empty((0, 4, 2))
    polygon = shapely.Polygon(outline).simplify(0.25).buffer(0)
    return shapely.get_coordinates(shapely.constrained_delaunay_triangles(polygon)).reshape(-1, 4, 2)


def _furniture(streets: Streets) -> np.ndarray:
    """Trees and lamp posts along the back of each pavement. They are no class, only clutter that can hide one."""
    places = [np.empty((0, 2))]
    for lane in streets.lanes:
        if lane.use == "walk" and not lane.leftmost:
            points, right = _along(lane.shape, np.arange(8, _marks_m(lane.shape)[-1] - 4, _FURNITURE_SPACING_M))
            places.append(points + right * (lane.width_m / 2 + 0.3))
    objects = np.zeros(sum(map(len, places)), OBJECT)
    rng = np.random.default_rng(0)  # part of the map, so the same under every seed
    is_tree = rng.random(len(objects)) < 0.5
    objects["centre_m"] = np.concatenate(places)
    objects["heading_rad"] = rng.uniform(0, 2 * np.pi, len(objects))
    objects["kind"] = np.where(is_tree, TREE, LAMP_POST)
    objects["variant"] = rng.integers(VARIANTS, size=len(objects))
    tree_sizes_m = (3, 3, 6.5) * rng.uniform(0.8, 1.2, (len(objects), 1))
    objects["size_m"] = np.where(is_tree[:, None], tree_sizes_m, (0.5, 0.5, 5))
    return objects
