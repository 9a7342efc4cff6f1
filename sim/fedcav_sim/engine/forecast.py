"""The link that a vehicle can expect: its planned route, driven at its mean speed so far, over a map of rates.

The map is what an operator could survey: the rate of a lone vehicle in each square of an empty network, scaled by how
the rates of the moment compare with it. Nothing here reads when the vehicle will really be where, except `true_future`,
and nothing reads the fading.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fedcav_sim.fleet.world import Road, World
from fedcav_sim.traffic.trace import positions_m
lazy from fedcav_sim.radio.network import Network

_EDGES_S = np.r_[np.arange(120.0), np.geomspace(120, 1e6, 96), 1e9]
"""A forecast has steps of a second for two minutes, and then each is a tenth longer than the one before."""
_SQUARE_M = 10.0
_ROUTE_SPACING_M = 10.0
_PRIOR_SPEED_MPS = 8.0
_PRIOR_S = 3.0
IDEAL_BPS = 1e18


class Outlook(NamedTuple):
    """A forecast of some vehicles' rates. Each array of rates has a row per vehicle and a column per step from now."""

    down_bps: np.ndarray
    """The predicted download rates."""
    up_bps: np.ndarray
    """The predicted upload rates."""
    edges_s: np.ndarray
    """When each step begins, and then when the last ends."""

    @property
    def horizon_s(self) -> float:
        """How far ahead it looks."""
        return float(self.edges_s[-1])

    @property
    def contact_s(self) -> np.ndarray:
        """The time until each link first breaks or the trip ends; infinite if neither is in sight."""
        breaks = self.up_bps <= 0
        return np.where(breaks.any(1), self.edges_s[breaks.argmax(1)], np.inf)

    def end_s(self, upward: bool, start_s: np.ndarray | float, size_bytes: np.ndarray | float) -> np.ndarray:
        """Return when each vehicle's transfer of this size from `start_s` would end; infinite beyond the horizon."""
        rates_bps = self.up_bps if upward else self.down_bps
        start_s = np.broadcast_to(start_s, len(rates_bps))[:, None]
        usable_s = (self.edges_s[1:] - start_s).clip(0, np.diff(self.edges_s))
        spare_bits = (rates_bps * usable_s).cumsum(1) - 8 * np.reshape(size_bytes, (-1, 1))
        last = (spare_bits >= 0).argmax(1)
        rows = np.arange(len(last))
        spare_s = spare_bits[rows, last] / rates_bps[rows, last].clip(1e-9)
        return np.where(spare_s >= 0, self.edges_s[last + 1] - spare_s, np.inf)

    def latest_upload_s(self, end_s: float, size_bytes: np.ndarray | float) -> np.ndarray:
        """Return when each vehicle's upload of this size must start to end by `end_s`; minus infinity if it cannot."""
        backwards = Outlook(self.down_bps, self.up_bps[:, ::-1], -self.edges_s[::-1])
        return -backwards.end_s(True, -end_s, size_bytes)


class Forecaster:
    """The maker of outlooks. It looks as far as the deadline, and with none has no limit."""

    def __init__(self, world: World, network: Network | None, deadline_s: float | None) -> None:
        self._world = world
        self._network = network
        horizon_s = deadline_s or _EDGES_S[-1]
        self._times_s = _EDGES_S[: _EDGES_S.searchsorted(horizon_s)]
        self._edges_s = np.append(self._times_s, horizon_s)
        self._rates_bps: dict[complex, list[float]] = {}
        self._down: list[bool] = []  # the outages under which the map was surveyed
        self._trip = lru_cache(maxsize=2 * world.vehicles)(self._read_trip)

    def route_m(self, vehicle: int) -> np.ndarray:
        """The rest of its trip, at even distances. A parked vehicle has none."""
        if not (isinstance(self._world, Road) and self._world.driving[vehicle]):
            return np.empty((0, 2))
        points, along_m, here, _ = self._locate(vehicle)
        ahead = np.interp(np.arange(along_m[here], along_m[-1] + _ROUTE_SPACING_M, _ROUTE_SPACING_M), along_m, points)
        return np.column_stack([ahead.real, ahead.imag])

    def outlook(self, vehicles: np.ndarray, true_future: bool = False) -> Outlook:
        """The forecast for these vehicles, from their planned routes or from where they will truly be."""
        if (network := self._network) is None:
            rates_bps = np.full((len(vehicles), len(self._times_s)), IDEAL_BPS)
            return Outlook(rates_bps, rates_bps, self._edges_s)
        spans = (*network.settings.outages, *network.settings.dead_zones)
        if (down := [span.holds_at(network.scene.time_s) for span in spans]) != self._down:
            self._down = down
            self._rates_bps = {}
        places = np.array([self._places(vehicle, true_future) for vehicle in vehicles.tolist()])
        on_air = ~np.isnan(places)
        squares, index = np.unique(np.round(places[on_air] / _SQUARE_M), return_inverse=True)
        self._survey([square for square in squares.tolist() if square not in self._rates_bps], network)
        both = np.zeros((2, *places.shape))
        both[:, on_air] = np.reshape([self._rates_bps[square] for square in squares.tolist()], (-1, 2))[index].T
        for upward, rates_bps in enumerate(both):
            now_bps = network.lone_rates_bps(vehicles, bool(upward), faded=False)
            if (known := (now_bps > 0) & (rates_bps[:, 0] > 0)).any():
                rates_bps *= now_bps[known].sum() / rates_bps[known, 0].sum()
            rates_bps[:, 0] = now_bps
        return Outlook(both[0], both[1], self._edges_s)

    def _places(self, vehicle: int, true_future: bool) -> np.ndarray:
        """Where it will be at each step, as complex numbers; NaN once its radio is off."""
        world = self._world
        assert isinstance(world, Road) and self._network is not None
        stays_on = self._network.settings.when_parked
        if not world.driving[vehicle]:
            return np.full(len(self._times_s), complex(*world.position_m[vehicle]) if stays_on else np.nan)
        points, along_m, here, outlasts_trace = self._locate(vehicle)
        after = None if stays_on or outlasts_trace else np.nan
        if true_future:
            return np.interp(here + self._times_s / world.trace.step_s, np.arange(len(points)), points, right=after)
        speed_mps = (along_m[here] + _PRIOR_SPEED_MPS * _PRIOR_S) / (here * world.trace.step_s + _PRIOR_S)
        return np.interp(along_m[here] + speed_mps * self._times_s, along_m, points, right=after)

    def _locate(self, vehicle: int) -> tuple[np.ndarray, np.ndarray, int, bool]:
        """The points of its trip, the distance to each, the one that it is at, and whether the trace cuts it short."""
        world = self._world
        assert isinstance(world, Road)
        trip = int(world.trace.rows["trip"][world.row[vehicle]])
        points, along_m = self._trip(trip)
        planned = world.planned.trips[trip]
        here = world.step - int(planned["first_step"])
        if world.planned is not world.trace:  # a live run drifts from its plan
            here = int(np.abs(points - complex(*world.position_m[vehicle])).argmin())
        return points, along_m, here, planned["last_step"] >= world.planned.steps - 1

    @cached_property
    def _rows_by_trip(self) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self._world, Road)
        trips = self._world.planned.rows["trip"]
        return np.argsort(trips, kind="stable"), np.r_[0, np.bincount(trips).cumsum()]

    def _read_trip(self, trip: int) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self._world, Road)
        rows, starts = self._rows_by_trip
        points = positions_m(self._world.planned.rows[rows[starts[trip] : starts[trip + 1]]]) @ [1, 1j]
        return points, np.r_[0, np.abs(np.diff(points)).cumsum()]

    def _survey(self, squares: list[complex], network: Network) -> None:
        if squares:
            points_m = _SQUARE_M * np.column_stack([np.real(squares), np.imag(squares)])
            probe = network.with_probes_at(points_m, network.scene.time_s)
            everyone = np.arange(len(squares))
            rates_bps = np.column_stack([probe.lone_rates_bps(everyone, upward) for upward in (False, True)])
            self._rates_bps.update(zip(squares, rates_bps.tolist(), strict=True))
