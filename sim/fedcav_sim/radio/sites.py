"""Where a link's sites stand: listed, read from a table or the map, or placed by the traffic."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
lazy import networkx
lazy from scipy.sparse import csr_array

from fedcav.errors import InputError, suggest
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.settings import MAX_SITES, SiteSettings
from fedcav_sim.traffic.tables import POSITION_COLUMNS, Rows, has_position, read_whole_table

_JUNCTION_RADIUS_M = 40.0
_PATCH_M = 20.0
_NEAR_THE_TRAFFIC_M = 10_000.0
_BETWEENNESS_SOURCES = 300
_OPENCELLID_RADIOS = ("GSM", "UMTS", "CDMA", "LTE", "NR")
_OPENCELLID_WIDTH = 14


class Sites(NamedTuple):
    names: list[str]
    positions_m: np.ndarray


def find_sites(link: str, settings: SiteSettings, environment: RadioEnvironment) -> Sites:
    key = f"network.{link}.sites"
    names: list[str | None]
    if settings.at is not None:
        names, points = [site.name for site in settings.at], [(site.x_m, site.y_m) for site in settings.at]
        positions_m = np.array(points).reshape(-1, 2)
    elif settings.file is not None:
        names, positions_m = _read_sites(settings.file, environment)
    elif settings.poi_type is not None:
        pois = [poi for poi in environment.streets.pois if poi.type.lower() == settings.poi_type.lower()]
        if not pois:
            hint = suggest(settings.poi_type, {poi.type for poi in environment.streets.pois})
            raise InputError(f"{key}.poi_type: the map has no POI of type '{settings.poi_type}'. {hint}")
        names, positions_m = [poi.id for poi in pois], np.array([poi.points[0] for poi in pois])
    else:
        positions_m = _place(settings, environment, key)
        names = [None] * len(positions_m)
    if len(positions_m) > MAX_SITES:
        raise InputError(f"{key}: {len(positions_m):,} sites; the limit is {MAX_SITES:,}")
    if len(positions_m) and not _near_traffic(positions_m, environment).any():
        (west, south), (east, north) = environment.visited_m.min(axis=0), environment.visited_m.max(axis=0)
        raise InputError(
            f"{key}: no site is within 10 km of the traffic, which runs from x = {west:.0f} to {east:.0f} m and "
            f"y = {south:.0f} to {north:.0f} m. For degrees, use a table with columns lon and lat."
        )
    named = [name or f"{link}{number}" for number, name in enumerate(names)]
    if repeated := [name for name, count in Counter(named).items() if count > 1]:
        raise InputError(f"{settings.file or key}: two sites are named '{repeated[0]}'")
    return Sites(named, positions_m)


def table_positions_m(rows: Rows, environment: RadioEnvironment) -> np.ndarray:
    """A table's x and y, or its lon and lat projected as the map is."""
    if "x" in rows and "y" in rows:
        positions_m = np.column_stack([rows.numbers(axis, -1e8, 1e8) for axis in "xy"])
        if (np.abs(positions_m) <= (180, 90)).all() and 0 < np.ptp(positions_m, axis=0).max() < 1:
            raise InputError(
                f"{rows.path}: x and y span less than a metre. If they are degrees, head them lon and lat."
            )
        return positions_m
    projection = environment.trace.projection or environment.streets.projection
    if projection is None:
        raise InputError(f"{rows.path}: gives lon and lat, but the map has no projection. Give x and y in its metres.")
    return np.column_stack(projection.to_metres(rows.numbers("lon", -180, 180), rows.numbers("lat", -90, 90)))


def _near_traffic(positions_m: np.ndarray, environment: RadioEnvironment) -> np.ndarray:
    low_m, high_m = environment.visited_m.min(axis=0), environment.visited_m.max(axis=0)
    return np.linalg.norm(positions_m - positions_m.clip(low_m, high_m), axis=1) < _NEAR_THE_TRAFFIC_M


def _read_sites(path: Path, environment: RadioEnvironment) -> tuple[list[str | None], np.ndarray]:
    """Tower exports cover whole countries and list each sector, so far sites are dropped and a spot counts once."""
    columns = {**POSITION_COLUMNS, "name": ("name", "site", "site_name", "id", "site_id")}
    rows = read_whole_table(path, columns, has_position, "x and y, or lon and lat", _columns_without_header)
    is_plain = rows.has_header or "lon" in rows
    positions_m = table_positions_m(rows, environment) if is_plain else _unheaded_positions_m(rows, environment)
    if "name" in rows:
        rows.refuse(
            np.isin(np.char.lower(rows.text("name").astype(str)), ["total", "sum"]),
            "name",
            "is no site; delete the row",
        )
    kept = np.sort(np.unique(positions_m, axis=0, return_index=True)[1])
    if (near := _near_traffic(positions_m[kept], environment)).any():
        kept = kept[near]
    return list(rows.text("name")[kept]) if "name" in rows else [None] * len(kept), positions_m[kept][: MAX_SITES + 1]


def _columns_without_header(cells: Sequence[str]) -> dict[int, str]:
    """The columns of OpenCelliD's country files, or of two coordinates with or without a name beside them."""
    if len(cells) == _OPENCELLID_WIDTH and cells[0] in _OPENCELLID_RADIOS:
        return {6: "lon", 7: "lat"}
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    numbers = [index for index in filled if re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", cells[index].strip())]
    words = [index for index in filled if index not in numbers]
    if len(numbers) != 2 or len(words) > 1:
        return {}
    return dict(zip([*numbers, *words], ("x", "y", "name"), strict=False))


def _unheaded_positions_m(rows: Rows, environment: RadioEnvironment) -> np.ndarray:
    """Two columns with no heading: metres, or degrees in whichever order puts sites near the traffic."""
    pairs = np.column_stack([rows.numbers(axis) for axis in "xy"])
    projection = environment.trace.projection or environment.streets.projection
    if projection is None or np.abs(pairs).max() > 180:
        return table_positions_m(rows, environment)
    readings_m = [np.column_stack(projection.to_metres(*order.T)) for order in (pairs, pairs[:, ::-1])]
    near_m = [reading_m for reading_m in readings_m if _near_traffic(reading_m, environment).any()]
    if len(near_m) != 1:
        raise InputError(
            f"{rows.path}: the traffic does not show whether these are metres or degrees, or in which order. "
            "Add a header row: x,y or lon,lat or lat,lon."
        )
    return near_m[0]


def _place(settings: SiteSettings, environment: RadioEnvironment, key: str) -> np.ndarray:
    patch = np.unique((environment.visited_m // _PATCH_M) @ np.array([1, 1j]), return_inverse=True)[1]
    seconds = np.bincount(patch, environment.vehicle_seconds)
    moments = np.column_stack(
        [np.bincount(patch, axis * environment.vehicle_seconds) for axis in environment.visited_m.T]
    )
    patches_m = (moments / seconds[:, None]).round(1)
    count, spacing_m = MAX_SITES + 1 if settings.count is None else settings.count, settings.spacing_m
    if settings.place == "grid":
        return _grid(patches_m, seconds, spacing_m)[:count]
    if settings.place == "along":
        direction = np.linalg.svd(patches_m - patches_m.mean(axis=0), full_matrices=False)[2][0]
        along_m = patches_m @ (direction if direction[np.abs(direction).argmax()] > 0 else -direction)
        margin_m = np.ptp(along_m) % spacing_m / 2  # the same at both ends
        order = np.argsort(along_m, kind="stable")
        return _spaced(patches_m[order][along_m[order] >= along_m.min() + margin_m], spacing_m, count)
    crossings = [junction for junction in environment.streets.junctions if len(junction.neighbours) > 2]
    junctions_m = np.array([(junction.x_m, junction.y_m) for junction in crossings]).reshape(-1, 2)
    if settings.place == "central":
        if not crossings:
            raise InputError(f"{key}.place: 'central' needs a road network with junctions (traffic.network)")
        centrality = _betweenness(environment)
        order = np.argsort([-centrality[junction.id] for junction in crossings], kind="stable")
        return _spaced(junctions_m[order], spacing_m, count)
    traffic = KDTree(patches_m)
    passed = traffic.query(junctions_m)[0] < _JUNCTION_RADIUS_M
    spots_m = junctions_m[passed] if passed.any() else patches_m
    if settings.place == "greedy":
        return _greedy(
            np.concatenate([junctions_m[passed], patches_m[:: 1 + len(patches_m) // 3000]]),
            traffic,
            seconds,
            spacing_m / 2,
            count,
        )
    busy = [seconds[near].sum() for near in traffic.query_ball_point(spots_m, _JUNCTION_RADIUS_M)]
    return _spaced(spots_m[np.argsort(np.negative(busy), kind="stable")], spacing_m, count)


def _grid(patches_m: np.ndarray, seconds: np.ndarray, spacing_m: float) -> np.ndarray:
    """The points of a hexagonal grid that are the nearest to some traffic, busiest first."""
    centre_m = (patches_m.min(axis=0) + patches_m.max(axis=0)) / 2
    period_m = spacing_m * np.array([1, 3**0.5])
    # A hexagonal grid is two rectangular ones, half a period apart.
    options_m = np.array([(np.rint((patches_m - centre_m) / period_m - half) + half) * period_m for half in (0, 0.5)])
    nearer = np.linalg.norm(options_m + centre_m - patches_m, axis=2).argmin(axis=0)
    points_m, site = np.unique(options_m[nearer, np.arange(len(patches_m))] + centre_m, axis=0, return_inverse=True)
    return points_m[np.argsort(-np.bincount(site, seconds), kind="stable")].round(1)


def _spaced(candidates_m: np.ndarray, spacing_m: float, count: int) -> np.ndarray:
    """Candidates in their order, leaving out each that is too near to one already taken."""
    tree, free = KDTree(candidates_m), np.ones(len(candidates_m), bool)
    taken: list[int] = []
    for index in range(len(candidates_m)):
        if free[index] and len(taken) < count:
            taken.append(index)
            free[tree.query_ball_point(candidates_m[index], spacing_m - 1e-6)] = False
    return candidates_m[taken]


def _greedy(candidates_m: np.ndarray, traffic: KDTree, seconds: np.ndarray, reach_m: float, count: int) -> np.ndarray:
    pairs = KDTree(candidates_m).sparse_distance_matrix(traffic, reach_m, output_type="ndarray")
    covers = csr_array((np.ones(len(pairs)), (pairs["i"], pairs["j"])), shape=(len(candidates_m), len(seconds)))
    uncovered = seconds.copy()
    taken: list[int] = []
    while len(taken) < count and (gains := covers @ uncovered).any():
        taken.append(best := int(gains.argmax()))
        uncovered[covers[[best]].indices] = 0
    return candidates_m[taken]


def _betweenness(environment: RadioEnvironment) -> dict[str, float]:
    graph = networkx.Graph()
    by_id = {junction.id: junction for junction in environment.streets.junctions}
    for junction in by_id.values():
        for other in map(by_id.__getitem__, junction.neighbours):
            graph.add_edge(junction.id, other.id, length=np.hypot(junction.x_m - other.x_m, junction.y_m - other.y_m))
    sources = _BETWEENNESS_SOURCES if len(graph) > _BETWEENNESS_SOURCES else None
    return networkx.betweenness_centrality(graph, sources, weight="length", seed=0)
