"""Ways to place sites by the traffic: on a grid, along the road, at busy or central junctions, or greedily."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import SerializeAsAny, SerializerFunctionWrapHandler, model_serializer
lazy import networkx
lazy from scipy.sparse import csr_array
lazy from scipy.spatial import KDTree

from fedcav.components import Component, one_of

if TYPE_CHECKING:  # a dataclass would resolve a lazy import, and reading a scenario must not load Shapely
    from fedcav_sim.traffic.streets import Junction, Streets

_JUNCTION_RADIUS_M = 40.0
_PATCH_M = 20.0
_BETWEENNESS_SOURCES = 300


@dataclass(frozen=True)
class TrafficSurvey:
    """Where the traffic has been, in patches of 20 m, and the map that it drove on."""

    points_m: np.ndarray
    """A row of x and y for each patch that was visited: the mean position of the traffic in it."""
    vehicle_seconds: np.ndarray
    """The time that motor vehicles spent in each patch."""
    streets: Streets
    """The map, with its roads, junctions and buildings."""

    @classmethod
    def of(cls, visited_m: np.ndarray, vehicle_seconds: np.ndarray, streets: Streets) -> TrafficSurvey:
        """The survey of traffic that spent these times at these points."""
        patch = np.unique((visited_m // _PATCH_M) @ np.array([1, 1j]), return_inverse=True)[1]
        seconds = np.bincount(patch, vehicle_seconds)
        moments = [np.bincount(patch, axis * vehicle_seconds) for axis in visited_m.T]
        return cls((np.column_stack(moments) / seconds[:, None]).round(1), seconds, streets)

    @property
    def crossings(self) -> list[Junction]:
        """The junctions at which three roads or more meet."""
        return [junction for junction in self.streets.junctions if len(junction.neighbours) > 2]

    @property
    def crossings_m(self) -> np.ndarray:
        """A row of x and y for each of `crossings`."""
        return np.array([(junction.x_m, junction.y_m) for junction in self.crossings]).reshape(-1, 2)


class Placement(Component):
    """A way to place a link's sites. Define `place`."""

    @abstractmethod
    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        """Return a row of x and y for each site, best first. Only the first `count` are kept."""

    def objection(self, survey: TrafficSurvey) -> str | None:
        """Return the reason why it cannot place sites on this map, or None if it can."""
        return None

    @model_serializer(mode="wrap")
    def _name_if_alone(self, serialise: SerializerFunctionWrapHandler) -> Any:
        return serialise(self) if len(type(self).model_fields) > 1 else self.name


class Grid(Placement):
    """A hexagonal grid."""

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        return _grid(survey.points_m, survey.vehicle_seconds, spacing_m)


class Along(Placement):
    """A chain beside the road."""

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        patches_m = survey.points_m
        direction = np.linalg.svd(patches_m - patches_m.mean(axis=0), full_matrices=False)[2][0]
        along_m = patches_m @ (direction if direction[np.abs(direction).argmax()] > 0 else -direction)
        margin_m = np.ptp(along_m) % spacing_m / 2  # the same at both ends
        order = np.argsort(along_m, kind="stable")
        return _spaced(patches_m[order][along_m[order] >= along_m.min() + margin_m], spacing_m, count)


class Busiest(Placement):
    """The busiest junctions, or on a map with none the busiest places."""

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        traffic = KDTree(survey.points_m)
        spots_m = passed_m if len(passed_m := _passed_crossings_m(survey, traffic)) else survey.points_m
        busy = [survey.vehicle_seconds[near].sum() for near in traffic.query_ball_point(spots_m, _JUNCTION_RADIUS_M)]
        return _spaced(spots_m[np.argsort(np.negative(busy), kind="stable")], spacing_m, count)


class Central(Placement):
    """The junctions that the most shortest paths cross."""

    def objection(self, survey: TrafficSurvey) -> str | None:
        return None if survey.crossings else "needs a road network with junctions (traffic.network)"

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        centrality = _betweenness(survey.streets)
        order = np.argsort([-centrality[junction.id] for junction in survey.crossings], kind="stable")
        return _spaced(survey.crossings_m[order], spacing_m, count)


class Greedy(Placement):
    """Each where it covers the most vehicle-seconds that are not yet covered."""

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        traffic = KDTree(survey.points_m)
        some_m = survey.points_m[:: 1 + len(survey.points_m) // 3000]
        candidates_m = np.concatenate([_passed_crossings_m(survey, traffic), some_m])
        return _greedy(candidates_m, traffic, survey.vehicle_seconds, spacing_m / 2, count)


class Middle(Placement):
    """One site, in the middle of the rectangle that holds the traffic."""

    def place(self, survey: TrafficSurvey, count: int, spacing_m: float) -> np.ndarray:
        return np.array([survey.points_m.min(axis=0) + survey.points_m.max(axis=0)]) / 2


PLACEMENTS: dict[str, type[Placement]] = {
    "grid": Grid,
    "along": Along,
    "busiest": Busiest,
    "central": Central,
    "greedy": Greedy,
    "middle": Middle,
}
AnyPlacement = Annotated[SerializeAsAny[Placement], one_of(Placement, PLACEMENTS)]


def _passed_crossings_m(survey: TrafficSurvey, traffic: KDTree) -> np.ndarray:
    crossings_m = survey.crossings_m
    return crossings_m[traffic.query(crossings_m)[0] < _JUNCTION_RADIUS_M]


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


def _betweenness(streets: Streets) -> dict[str, float]:
    graph = networkx.Graph()
    by_id = {junction.id: junction for junction in streets.junctions}
    for junction in by_id.values():
        for other in map(by_id.__getitem__, junction.neighbours):
            graph.add_edge(junction.id, other.id, length=np.hypot(junction.x_m - other.x_m, junction.y_m - other.y_m))
    sources = _BETWEENNESS_SOURCES if len(graph) > _BETWEENNESS_SOURCES else None
    return networkx.betweenness_centrality(graph, sources, weight="length", seed=0)
