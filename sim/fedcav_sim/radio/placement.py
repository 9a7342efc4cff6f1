"""Ways to place sites by the traffic: on a grid, along the road, at busy or central junctions, or greedily."""

import numpy as np
from scipy.spatial import KDTree
lazy import networkx
lazy from scipy.sparse import csr_array

from fedcav.errors import InputError
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.settings import MAX_SITES, SiteSettings

_JUNCTION_RADIUS_M = 40.0
_PATCH_M = 20.0
_BETWEENNESS_SOURCES = 300


def place_sites(settings: SiteSettings, environment: RadioEnvironment, key: str) -> np.ndarray:
    """The positions that `settings.place` chooses. `key` is named in errors."""
    patch = np.unique((environment.visited_m // _PATCH_M) @ np.array([1, 1j]), return_inverse=True)[1]
    seconds = np.bincount(patch, environment.vehicle_seconds)
    moments = [np.bincount(patch, axis * environment.vehicle_seconds) for axis in environment.visited_m.T]
    patches_m = (np.column_stack(moments) / seconds[:, None]).round(1)
    count = MAX_SITES + 1 if settings.count is None else settings.count
    spacing_m = settings.spacing_m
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
        candidates_m = np.concatenate([junctions_m[passed], patches_m[:: 1 + len(patches_m) // 3000]])
        return _greedy(candidates_m, traffic, seconds, spacing_m / 2, count)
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
    tree = KDTree(candidates_m)
    free = np.ones(len(candidates_m), bool)
    taken: list[int] = []
    for index in range(len(candidates_m)):
        if free[index] and len(taken) < count:
            taken.append(index)
            free[tree.query_ball_point(candidates_m[index], spacing_m - 1e-6)] = False
    return candidates_m[taken]


def _greedy(candidates_m: np.ndarray, traffic: KDTree, seconds: np.ndarray, reach_m: float, count: int) -> np.ndarray:
    """Candidates taken one at a time, each covering the most vehicle-seconds that are not yet covered."""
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
