"""The fleet on the road, one step of the trace at a time."""

import math

import numpy as np

from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.trace import Trace

_DISTRICT_M = 500


class World:
    """A fleet with no traffic: always on, and nowhere."""

    trace: Trace | None = None

    def __init__(self, vehicles: int) -> None:
        self.vehicles = vehicles
        self.step = 0
        self.driving = np.ones(vehicles, bool)
        self.has_driven = np.ones(vehicles, bool)
        self.position_m = np.full((vehicles, 2), np.nan)
        """Where each vehicle is, or last was."""
        self.speed_mps = np.zeros(vehicles)
        self.row = np.zeros(vehicles, np.int64)
        """Each driving vehicle's row in the trace."""
        self.steps_driven, self.trips_begun = np.zeros((2, vehicles), np.int64)
        self.traffic_m = np.empty((0, 2))
        """Where every motor vehicle is, connected or not."""

    def move_to(self, step: int) -> None:
        self.step = step

    def district(self, vehicle: int) -> int:
        """A number for the square of the map that the vehicle is in."""
        x_m, y_m = self.position_m[vehicle].tolist()
        return 0 if math.isnan(x_m) else int(x_m // _DISTRICT_M) * 100_000 + int(y_m // _DISTRICT_M)

    def close(self) -> None:
        """Release whatever the run held."""


class Road(World):
    """A fleet whose vehicles drive the trips of a trace."""

    trace: Trace

    def __init__(self, trace: Trace, fleet: Fleet) -> None:
        super().__init__(len(fleet.chains))
        self.trace = trace
        self.fleet = fleet
        self.planned = trace
        """The trace that holds each trip's whole route."""
        self.driving.fill(False)
        self.has_driven.fill(False)
        self._vehicle_of_trip: np.ndarray = np.empty(0, int)
        self._is_motor: np.ndarray = np.empty(0, bool)

    def move_to(self, step: int) -> None:
        self.step = step
        rows = self.trace.at(step)
        if len(self._is_motor) < len(self.trace.trips):  # a live trace gains trips
            self._vehicle_of_trip = self.fleet.vehicle_of_trip(len(self.trace.trips))
            self._is_motor = self.trace.trips["kind"] <= Kind.TRUCK
        trips = rows["trip"].copy()
        everyone_m = rows.getfield(complex)  # a row begins with x and y, and as one number they move faster
        vehicles = self._vehicle_of_trip.take(trips)
        ours = (vehicles >= 0).nonzero()[0][::-1]  # where a live run makes two of its trips overlap, the earlier wins
        vehicles = vehicles.take(ours)
        was_driving = self.driving
        self.driving = np.zeros(self.vehicles, bool)
        self.driving[vehicles] = True
        self.row[vehicles] = self.trace.offsets[step] + ours
        self.speed_mps.fill(0)
        self.speed_mps[vehicles] = rows["speed_mps"][ours]
        self.position_m.view(complex)[:, 0][vehicles] = everyone_m[ours]
        self.has_driven |= self.driving
        self.trips_begun += self.driving > was_driving
        self.steps_driven += self.driving
        self.traffic_m = everyone_m[self._is_motor.take(trips)].view(float).reshape(-1, 2)
