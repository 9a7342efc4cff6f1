"""Road closures and speed limits, applied to a live SUMO."""

from contextlib import suppress
from typing import Any

from fedcav.errors import InputError, suggest
from fedcav_sim.traffic.settings import RoadEvent


class RoadEvents:
    """A scenario's `traffic.events`, checked against the network's `roads`."""

    def __init__(self, events: list[RoadEvent], roads: list[str]) -> None:
        mistakes = [
            f"traffic.events.{index}.road: the network has no edge '{event.road}'. {suggest(event.road, roads)}"
            for index, event in enumerate(events)
            if event.road not in roads
        ]
        if mistakes:
            raise InputError(*mistakes)
        self._events = events
        self._active: list[RoadEvent] = []
        self._usual: dict[str, list[tuple[str, float, tuple[str, ...]]]] = {}

    def apply(self, api: Any, time_s: float) -> None:
        """Start and end the events that are due. Where speed limits overlap, the later event wins."""
        active = [event for event in self._events if event.holds_at(time_s)]
        if active == self._active:
            return
        changed = {event.road for event in self._events if (event in active) != (event in self._active)}
        self._active = active
        for road in sorted(changed):
            if road not in self._usual:
                lanes = [f"{road}_{index}" for index in range(api.edge.getLaneNumber(road))]
                self._usual[road] = [(lane, api.lane.getMaxSpeed(lane), api.lane.getDisallowed(lane)) for lane in lanes]
            here = [event for event in active if event.road == road]
            limits_mps = [event.speed_mps for event in here if event.speed_mps]
            for lane, speed_mps, barred in self._usual[road]:
                api.lane.setMaxSpeed(lane, limits_mps[-1] if limits_mps else speed_mps)
                if any(event.closed for event in here):
                    api.lane.setAllowed(lane, ["authority" if "pedestrian" in barred else "pedestrian"])
                else:
                    api.lane.setDisallowed(lane, list(barred))
        self.divert(api, api.vehicle.getIDList())

    def divert(self, api: Any, vehicles: list[str]) -> None:
        """Reroute those of `vehicles` that have a closed road ahead."""
        closed = {event.road for event in self._active if event.closed}
        for vehicle in vehicles if closed else ():
            with suppress(api.TraCIException):  # it has already arrived
                if not closed.isdisjoint(api.vehicle.getRoute(vehicle)[api.vehicle.getRouteIndex(vehicle) + 1 :]):
                    api.vehicle.rerouteTraveltime(vehicle, False)
