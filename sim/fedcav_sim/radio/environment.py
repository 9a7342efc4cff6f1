"""What all links share: the map, its random fields, and a grid of 2 m squares on which propagation is computed."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fedcav_sim.radio.fading import Fades
from fedcav_sim.radio.line_of_sight import LineOfSight
from fedcav_sim.radio.random_field import RandomField
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.streets import Streets
from fedcav_sim.traffic.trace import Trace, positions_m

_SQUARE_M = 2.0
_HASH_SLOTS = 1 << 20
_HASH_STRIDE = 1621
_HALF_RANGE = 1 << 30


class GridSquares:
    """A numbering of the grid's squares. One that was not seen before gets the next number."""

    def __init__(self) -> None:
        self.centres_m = np.empty((0, 2))
        self._keys = np.array([np.iinfo(np.int64).max])  # by number, and one that matches nothing
        self._order = np.array([0])
        self._hashed = np.full(_HASH_SLOTS, -1, np.int32)  # a hash table that keeps one square per slot

    def of(self, points_m: np.ndarray) -> np.ndarray:
        """The number of the square that holds each point."""
        squares = np.floor(points_m / _SQUARE_M).astype(np.int64) + _HALF_RANGE
        keys = squares[:, 0] << 31 | squares[:, 1]
        numbers = self._hashed[_slots(keys)].astype(np.intp)
        if len(missed := (self._keys[numbers] != keys).nonzero()[0]):
            numbers[missed] = self._search(keys[missed])
        return numbers

    def _search(self, keys: np.ndarray) -> np.ndarray:
        numbers = self._order[self._keys.searchsorted(keys, sorter=self._order)]
        if (unknown := self._keys[numbers] != keys).any():
            new, position = np.unique(keys[unknown], return_inverse=True)
            fresh = len(self.centres_m) + np.arange(len(new))
            numbers[unknown] = fresh[position]
            self._hashed[_slots(new)] = fresh
            where = self._keys.searchsorted(new, sorter=self._order)
            self._order = np.append(np.insert(self._order[:-1], where, fresh), fresh[-1] + 1)
            self._keys = np.concatenate([self._keys[:-1], new, self._keys[-1:]])
            centres_m = (np.column_stack(np.divmod(new, 1 << 31)) - _HALF_RANGE + 0.5) * _SQUARE_M
            self.centres_m = np.concatenate([self.centres_m, centres_m])
        return numbers


def _slots(keys: np.ndarray) -> np.ndarray:
    """The hash of each square's key. No two squares within a kilometre of each other have the same."""
    return ((keys >> 31) * _HASH_STRIDE + keys) & (_HASH_SLOTS - 1)


@lru_cache(2)  # the surveyed traffic and a run's own, for the next cell of a sweep
def _visits(trace: Trace) -> tuple[GridSquares, np.ndarray]:
    """The squares that the trace's motor vehicles visit, and the time that they spend in each."""
    squares = GridSquares()
    vehicle_seconds = np.zeros(0)
    is_motor = trace.trips["kind"] <= Kind.TRUCK
    for block in trace.blocks():
        visits = np.bincount(squares.of(positions_m(block)[is_motor[block["trip"]]]), minlength=len(vehicle_seconds))
        vehicle_seconds = np.pad(vehicle_seconds, (0, len(visits) - len(vehicle_seconds))) + visits * trace.step_s
    return squares, vehicle_seconds


class RadioEnvironment:
    """The map and traffic that a network serves, and the squares that the traffic visits."""

    def __init__(self, settings: NetworkSettings, trace: Trace, streets: Streets, seed: int) -> None:
        self.settings = settings
        self.trace = trace
        self.streets = streets
        self.seed = seed
        self.projection = trace.projection or streets.projection
        self.field = RandomField(seed)
        self.fades = Fades(settings.fading, seed, trace.step_s) if settings.fading else None
        squares, vehicle_seconds = deepcopy(_visits(trace))
        self.squares = squares
        self.vehicle_seconds = vehicle_seconds
        """The time that the trace's motor vehicles spend in each square of `visited_m`."""
        self.visited_m = self.squares.centres_m

    def expect(self, trace: Trace) -> None:
        """Number the squares of other traffic now, so that their coverage is computed at once and not step by step."""
        self.squares.of(_visits(trace)[0].centres_m)

    @property
    def bounds_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The south-west and north-east corners of the traffic."""
        return self.visited_m.min(axis=0), self.visited_m.max(axis=0)

    @cached_property
    def line_of_sight(self) -> LineOfSight | None:
        """The buildings, if they are what decides line of sight."""
        return LineOfSight(self.streets) if self.settings.line_of_sight == "auto" and self.streets.buildings else None


@dataclass(frozen=True)
class Scene:
    """Where the vehicles are at one step, as the links see them. Squares are numbered by `GridSquares`."""

    time_s: float
    traffic_m: np.ndarray
    """Where every motor vehicle is, connected or not, outside dead zones."""
    traffic_squares: np.ndarray
    fleet_m: np.ndarray
    """Where each vehicle of the fleet is, or was last."""
    listening: np.ndarray
    """The vehicles of the fleet whose radios are on and outside dead zones."""
    listening_squares: np.ndarray
