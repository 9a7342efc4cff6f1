"""The examples of a `TrackTask`: windows of the fleet's trips to learn from, and of other trips to be scored on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedcav.errors import InputError
from fedcav.tasks import ArrayDataset
from fedcav_sim.fleet.client_data import ClientData
from fedcav_sim.fleet.tracks import DrivenWindows, TrackTask, cut_windows
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.data_source import ArrayData
from fedcav_sim.traffic.fleet import Fleet, build_fleet, ids_to_set_aside
from fedcav_sim.traffic.trace import Trace

_MOST_TEST_WINDOWS = 10_000


class Tracks(NamedTuple):
    """A track task's examples, with the vehicle that drives each training one and the step at which it has."""

    dataset: ArrayDataset
    owners: np.ndarray
    last_steps: np.ndarray


def cut_tracks(scenario: Scenario, trace: Trace, fleet: Fleet, surveyed: Trace) -> Tracks:
    """The examples of the scenario's task. Those to score on are from the trips that `surveyed` sets aside."""
    task = scenario.task
    assert isinstance(task, TrackTask)
    vehicle_of_trip = fleet.vehicle_of_trip(len(trace.trips))
    train = cut_windows(task, trace, np.flatnonzero(vehicle_of_trip >= 0))
    seed = scenario.survey_seed
    aside = build_fleet(surveyed, seed, None, scenario.fleet.trip_share, ids_to_set_aside(surveyed, seed))
    trips = aside.test_trips if scenario.evaluation.examples == "test" else aside.validation_trips
    test = cut_windows(task, surveyed, trips, _MOST_TEST_WINDOWS)
    return Tracks(task.dataset_of(train.positions_m, test.positions_m), vehicle_of_trip[train.trips], train.last_steps)


@dataclass(eq=False, kw_only=True)
class TrackData(ArrayData):
    """The examples of a task on the traffic's positions, which the vehicles gain as they drive."""

    tracks: Tracks

    def __post_init__(self) -> None:
        """The validation examples are not taken from the training ones, since neighbouring windows overlap."""

    def client_data(self, live_trace: Trace | None) -> ClientData:
        if live_trace is not None:
            raise InputError("task: its windows are cut from the traffic before the run, so that cannot be live")
        train = self.dataset.train
        _, owners, last_steps = self.tracks
        return DrivenWindows(owners, last_steps, self.vehicles, lambda ids, _: [train[index] for index in ids.tolist()])
