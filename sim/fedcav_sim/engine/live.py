"""A fleet in traffic that SUMO computes as the run goes on, and what a hook sees of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedcav_sim.engine.records import Activity
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.world import Road
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.live import LiveSumo
from fedcav_sim.traffic.settings import Hook
from fedcav_sim.traffic.trace import Trace

_COLOURS = {
    Activity.WAITING: (204, 121, 167),
    Activity.DOWNLOADING: (86, 180, 233),
    Activity.TRAINING: (240, 228, 66),
    Activity.UPLOADING: (0, 158, 115),
    Activity.OUT_OF_COVERAGE: (213, 94, 0),
}
_UNCONNECTED = (120, 120, 120)


class LiveRoad(Road):
    """A road whose trace SUMO extends step by step."""

    def __init__(self, sumo: LiveSumo, fleet: Fleet, planned: Trace) -> None:
        super().__init__(sumo.trace, fleet)
        self.sumo = sumo
        self.planned = planned

    def move_to(self, step: int) -> None:
        self.sumo.advance_to(step)
        super().move_to(step)

    def close(self) -> None:
        self.sumo.close()


class LiveVehicle(NamedTuple):
    """One of the fleet's vehicles, as a hook sees it."""

    vehicle: int
    """Its number in the fleet, as in attempts.csv."""
    sumo_id: str
    """SUMO's id of the trip that it is driving."""
    activity: str
    """waiting, downloading, training or uploading."""
    site: str | None
    """The site that serves it, if any does."""


@dataclass(frozen=True)
class LiveView:
    """What a hook is given after each step."""

    sumo: Any
    """The TraCI API: `sumo.vehicle`, `sumo.edge`, `sumo.trafficlight` and the rest. `import traci` gives the same."""
    time_s: float
    """The simulated time since the run began."""
    version: int
    """The number of the latest global model."""
    vehicles: list[LiveVehicle]
    """The fleet's vehicles that are on the road."""


class Steering:
    """A watcher of the simulation that calls the hook, and colours the vehicles in SUMO's window."""

    def __init__(self, road: LiveRoad, hook: Hook | None, gui: bool) -> None:
        self._road = road
        self._hook = hook and hook.model_copy(deep=True)
        self._gui = gui
        self._painted: dict[str, tuple[int, int, int]] = {}

    def __call__(self, testbed: Testbed) -> None:
        road = self._road
        network = testbed.air.network
        driving = np.flatnonzero(road.driving).tolist()
        ids = [road.trace.ids[trip] for trip in road.trace.rows["trip"][road.row[driving]]]
        if self._gui:
            self._paint(dict(zip(ids, testbed.states[driving].tolist(), strict=True)))
        if self._hook:
            serving = network.site[driving] if network else [NO_SITE] * len(ids)
            sites = [network.site_names[site] if network and site != NO_SITE else None for site in serving]
            activities = [Activity(code).name.lower() for code in testbed.log.activity[driving]]
            vehicles = list(map(LiveVehicle, driving, ids, activities, sites, strict=True))
            self._hook.step(LiveView(road.sumo.api, testbed.env.time_s, testbed.server.version, vehicles))

    def _paint(self, states: dict[str, Activity]) -> None:
        vehicle = self._road.sumo.api.vehicle
        colours = {name: _COLOURS[states[name]] if name in states else _UNCONNECTED for name in vehicle.getIDList()}
        for name, colour in colours.items():
            if self._painted.get(name) != colour:
                vehicle.setColor(name, (*colour, 255))
        self._painted = colours
