"""Sky, ground and buildings: all that lies behind the road users."""

import cv2
import numpy as np
import shapely

from fedcav_sim.camera.atmosphere import Atmosphere
from fedcav_sim.camera.pinhole import HEIGHT_M, NEAR_M, SUBPIXEL_BITS, Pinhole
from fedcav_sim.camera.scenery import MARKING, Scenery

_GROUND_REACH_M = 130.0
_MARKING_REACH_M = 45.0
_WALL_REACH_M = 260.0
_VERGE = MARKING + 1
_GROUND = np.array([(88, 90, 94), (112, 92, 88), (156, 152, 146), (214, 214, 206), (108, 124, 92)], float)
_GROUND_IN = {
    "rain": _GROUND * 0.78,
    "snow": np.array([(122, 124, 130), (168, 166, 170), (222, 224, 230), (200, 200, 200), (232, 235, 240)], float),
}
_STONE_AND_BRICK = [(200, 184, 156), (164, 100, 80), (176, 178, 182), (220, 210, 190)]
_FACADES = np.array([*_STONE_AND_BRICK, (134, 146, 160), (186, 150, 112), (148, 138, 128)], float)
_WINDOW = (74, 92, 112)
_LIT_WINDOW = (236, 206, 130)
_STOREY_M = 3.2


def draw_background(scenery: Scenery, pinhole: Pinhole, atmosphere: Atmosphere) -> tuple[np.ndarray, np.ndarray]:
    """A canvas of red, green, blue and a spare channel of zeros; and for each column, how far ahead its wall is."""
    canvas = np.empty((pinhole.height_px, pinhole.width_px), np.uint32)
    height = np.linspace(1, 0, pinhole.horizon_px)[:, None]
    sky = atmosphere.horizon + (atmosphere.sky_top - atmosphere.horizon) * height**0.7
    canvas[: pinhole.horizon_px] = _packed(sky)[:, None]
    canvas[pinhole.horizon_px :] = _ground(scenery, pinhole, atmosphere)
    wall_depth_m = _draw_walls(canvas, scenery, pinhole, atmosphere)
    return canvas.view(np.uint8).reshape(*canvas.shape, 4), wall_depth_m


def _packed(colours: np.ndarray) -> np.ndarray:
    """Each colour as one number, which NumPy moves several times faster than three."""
    channels = np.zeros((*colours.shape[:-1], 4), np.uint8)
    channels[..., :3] = colours
    return channels.view(np.uint32)[..., 0]


def _ground(scenery: Scenery, pinhole: Pinhole, atmosphere: Atmosphere) -> np.ndarray:
    surface = np.full((pinhole.height_px, pinhole.width_px), _VERGE if scenery.has_roads else 0, np.uint8)
    near = np.sort(scenery.quad_index.query(shapely.polygons(pinhole.view(_GROUND_REACH_M))))
    quads = pinhole.from_map(scenery.quads[near])
    surfaces = scenery.surfaces[near]
    right_m, ahead_m = quads[..., 0], quads[..., 1]
    outside = (right_m > ahead_m * pinhole.spread).all(axis=1) | (right_m < -ahead_m * pinhole.spread).all(axis=1)
    too_fine = (surfaces == MARKING) & (ahead_m.min(axis=1) > _MARKING_REACH_M)
    shown = ~outside & ~too_fine & (ahead_m.max(axis=1) > NEAR_M)
    outlines = pinhole.project(np.concatenate([quads[shown], np.zeros((shown.sum(), 4, 1), np.float32)], axis=2))
    for outline, kind in zip(outlines, surfaces[shown].tolist(), strict=True):
        cv2.fillConvexPoly(surface, outline, kind, cv2.LINE_8, SUBPIXEL_BITS)
    distance_m = HEIGHT_M / -pinhole.rises[pinhole.horizon_px :]
    by_row = _packed(atmosphere.seen(_GROUND_IN.get(atmosphere.weather, _GROUND), distance_m[:, None]))
    return by_row.ravel()[surface[pinhole.horizon_px :] + np.arange(0, by_row.size, by_row.shape[1])[:, None]]


def _draw_walls(canvas: np.ndarray, scenery: Scenery, pinhole: Pinhole, atmosphere: Atmosphere) -> np.ndarray:
    """Draw each column's nearest wall, and above it the one that rises highest. Returns the nearest's depth."""
    near = np.sort(scenery.wall_index.query(shapely.polygons(pinhole.view(_WALL_REACH_M)), "intersects"))
    ends = pinhole.from_map(scenery.walls[near])
    start = ends[:, 0]
    run = ends[:, 1] - start
    facing = start[:, 0] * run[:, 1] - start[:, 1] * run[:, 0]
    near, start, run, facing = (column[facing < 0] for column in (near, start, run, facing))
    if not len(near):
        return np.full(pinhole.width_px, np.inf, np.float32)
    rays = pinhole.rays[:, None]
    columns = np.arange(pinhole.width_px)
    with np.errstate(divide="ignore", invalid="ignore"):
        slant = 1 / (rays * run[:, 1] - run[:, 0])
        depth_m = facing * slant
        share = (start[:, 0] - rays * start[:, 1]) * slant
    depth_m[~((share >= 0) & (share <= 1) & (depth_m > NEAR_M))] = np.inf
    heights_m = scenery.wall_heights_m[near].astype(np.float32)
    nearest = depth_m.argmin(axis=1)
    highest = ((heights_m - HEIGHT_M) / depth_m).argmax(axis=1)
    tops_out = heights_m[nearest] - HEIGHT_M < pinhole.rises[0] * depth_m[columns, nearest]
    lengths_m = np.linalg.norm(run, axis=1)
    normals = np.column_stack([run[:, 1] / lengths_m, -run[:, 0] / lengths_m, np.zeros(len(run))])
    buildings = scenery.wall_buildings[near]
    facades = atmosphere.shade(_FACADES[buildings * 5 // 3 % len(_FACADES)], normals)
    for wall, wanted in ((highest, tops_out & (highest != nearest)), (nearest, True)):
        shown = np.flatnonzero(wanted & np.isfinite(depth_m[columns, wall]))
        if not len(shown):
            continue
        wall = wall[shown]
        depth = depth_m[shown, wall]
        bay = share[shown, wall] * np.rint(lengths_m[wall] / (2.6 + 0.5 * (buildings[wall] % 4)))
        glazed = np.abs(bay % 1 - 0.5) < 0.22 + 0.06 * (buildings[wall] % 3)
        lit = atmosphere.lamps_on & ((bay.astype(int) * 7 + near[wall]) % 5 < 2)
        plain = _packed(atmosphere.seen(facades[wall], depth))
        window = _packed(atmosphere.seen(np.where(lit[:, None], _LIT_WINDOW, _WINDOW), depth, lit))
        up_m = HEIGHT_M + pinhole.rises[:, None] * depth
        storey = up_m * np.float32(1 / _STOREY_M)
        pixels = np.where(np.abs(storey - np.floor(storey) - 0.58) < 0.23, np.where(glazed, window, plain), plain)
        canvas[:, shown] = np.where((up_m > 0) & (up_m < heights_m[wall]), pixels, canvas[:, shown])
    return depth_m[columns, nearest]
