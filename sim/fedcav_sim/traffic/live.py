"""SUMO stepped along with the run, through the TraCI API, and the trace that grows from it.

It is driven through libsumo, which is that API inside this process. A SUMO server would listen on every interface.
"""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.errors import InputError, call_collecting_errors, suggest
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.dropped_demand import DemandOutcome
from fedcav_sim.traffic.resample import MAX_COORDINATE_M, round_as_sumo_prints, vehicle_type_of
from fedcav_sim.traffic.settings import Kind, RoadEvent
from fedcav_sim.traffic.source import Traffic
from fedcav_sim.traffic.trace import ROW, TRIP

_GUI_DELAY_MS = 50
_VIEW = """<viewsettings><scheme name="fedcav">
<vehicles vehicleQuality="1" showBlinker="0" vehicle_minSize="0" vehicle_exaggeration="2.5"/>
</scheme></viewsettings>"""


class LiveSumo:
    api: Any = None
    """libsumo, once the first step has been asked for."""

    def __init__(self, traffic: Traffic, events: list[RoadEvent], gui: bool) -> None:
        """`traffic` holds the hook-free trace. Its trips keep their numbers, and so their vehicles.

        Once SUMO has closed, `traffic.notes` tell of this run and no longer of the hook-free one.
        """
        assert traffic.sumo_run is not None
        self._sumo_run, self._gui, planned = traffic.sumo_run, gui, traffic.trace
        if gui and os.name == "posix" and os.uname().sysname == "Linux" and not os.environ.get("DISPLAY"):
            raise InputError("--gui needs a screen, and DISPLAY is not set")
        self._events = _Events(events, traffic.streets.roads)
        rows, offsets = np.empty(len(planned.rows), ROW), np.full(planned.steps + 1, np.iinfo(np.int64).max)
        offsets[0] = 0
        self.trace = replace(planned, rows=rows, offsets=offsets, ids=list(planned.ids))
        self._planned: dict[tuple[str, bool], deque[int]] = defaultdict(deque)
        for trip, (name, kind) in enumerate(zip(planned.ids, planned.trips["kind"], strict=True)):
            self._planned[name, kind == Kind.PEDESTRIAN].append(trip)
        self._present: dict[tuple[str, bool], int] = {}
        self._notes = traffic.notes
        self._cleanup = ExitStack()

    def advance_to(self, step: int) -> None:
        """Fill in this step of `trace`."""
        if self.api is None:
            self._start()
        api, trace = self.api, self.trace
        with self._blaming_the_config():
            self._forget_removed()
            self._events.apply(api, step * trace.step_s)
            # What FCD output labels t, TraCI shows once the step that began at t is over.
            api.simulationStep(trace.begin_s + step * trace.step_s + api.simulation.getDeltaT())
            departed = api.simulation.getDepartedIDList()
            self._events.divert(api, departed)
        wanted = position, angle, speed = api.constants.VAR_POSITION, api.constants.VAR_ANGLE, api.constants.VAR_SPEED
        present, found = {}, []
        for domain, new in ((api.vehicle, departed), (api.person, api.simulation.getDepartedPersonIDList())):
            for name in new if step else domain.getIDList():
                with suppress(api.TraCIException):  # it came and went within the step
                    domain.subscribe(name, wanted)
            for name, values in domain.getAllSubscriptionResults().items():
                if abs(values[position][0]) < MAX_COORDINATE_M:  # not while it is teleported
                    key = name, domain is api.person
                    present[key] = self._present[key] if key in self._present else self._trip_for(key, domain, step)
                    found.append((*values[position][:2], values[angle], values[speed], present[key]))
        self._present = present
        rows = np.sort(np.array(found, ROW), order="trip")
        round_as_sumo_prints(rows)
        start = trace.offsets[step]
        if start + len(rows) > len(trace.rows):
            trace.rows = np.concatenate([trace.rows, np.empty(len(trace.rows) // 2 + len(rows), ROW)])
        trace.rows[start : start + len(rows)], trace.offsets[step + 1] = rows, start + len(rows)

    def close(self) -> None:
        self._cleanup.close()

    def _start(self) -> None:
        self._cleanup.callback(os.environ.update, dict(os.environ))
        self._cleanup.callback(os.environ.clear)
        os.environ.update(sumo.environment(), LIBSUMO_AS_TRACI="quiet")
        try:
            import libsumo
        except ImportError as error:
            raise InputError(f"libsumo did not load ({error}). {sumo.INSTALL_LIBRARIES}") from None
        if libsumo.isLoaded():
            raise InputError(
                "this process already holds a live SUMO, or an earlier run's window. Start another process."
            )
        self.api, self._vehicle_types = libsumo, self._sumo_run.vehicle_types()
        options, outputs = self._cleanup.enter_context(self._sumo_run.options())
        inputs = self._sumo_run.config.origin.parent
        if re.search("[,;]", str(inputs)):  # SUMO reads these as the start of another file
            try:
                (outputs / "inputs").symlink_to(inputs)
            except OSError:  # on Windows a link needs privileges
                raise InputError(f"{inputs}: SUMO cannot read a path with a comma or semicolon. Rename it.") from None
            inputs = outputs / "inputs"
        options |= self._sumo_run.config.options_through(inputs)
        if self._events.closes_a_road:
            options["ignore-route-errors"] = "true"
        if self._gui:
            (outputs / "view.xml").write_text(_VIEW)
            options |= {"start": "true", "delay": _GUI_DELAY_MS, "window-size": "1100,850"}
            options["gui-settings-file"] = outputs / "view.xml"
        with self._blaming_the_config():
            libsumo.start(sumo.command("sumo-gui" if self._gui else "sumo", options))
        if not self._gui:  # closing libsumo 1.28's window never returns, so that stays until the process ends
            self._cleanup.callback(self._take_notes, outputs, options)
            self._cleanup.callback(libsumo.close)

    def _forget_removed(self) -> None:
        """libsumo fails on a subscription to a road user that the hook has removed."""
        for domain, is_person in ((self.api.vehicle, False), (self.api.person, True)):
            present = {name for name, kind in self._present if kind == is_person}
            for name in present.difference(domain.getIDList()):
                domain.unsubscribe(name)

    def _take_notes(self, outputs: Path, options: dict[str, object]) -> None:
        with suppress(InputError):  # a SUMO that failed leaves its outputs cut off, and its own error says more
            self._notes[:] = [*self._sumo_run.config.notes, *self._sumo_run.notes(DemandOutcome.read(outputs), options)]

    @contextmanager
    def _blaming_the_config(self) -> Iterator[None]:
        try:
            yield
        except (self.api.TraCIException, self.api.FatalTraCIError) as error:
            raise InputError(f"{self._sumo_run.config.origin}: SUMO stopped: {error}") from None

    def _trip_for(self, key: tuple[str, bool], domain: Any, step: int) -> int:
        """An id's next trip in the hook-free trace; when it has no more, its last one; an unknown id gets a new one."""
        if not (trips := self._planned[key]):
            trip, body = np.zeros(1, TRIP), vehicle_type_of(domain.getTypeID(key[0]), key[1], self._vehicle_types)
            trip["kind"], trip["size_m"], trip["first_step"] = body.kind, body[1:], step
            trips.append(len(self.trace.trips))
            self.trace.trips = np.concatenate([self.trace.trips, trip])
            self.trace.ids.append(key[0])
        return trips.popleft() if len(trips) > 1 else trips[0]


class _Events:
    def __init__(self, events: list[RoadEvent], roads: list[str]) -> None:
        def check(index: int) -> None:
            if (road := events[index].road) not in roads:
                raise InputError(
                    f"traffic.events.{index}.road: the network has no edge '{road}'. {suggest(road, roads)}"
                )

        call_collecting_errors(partial(check, index) for index in range(len(events)))
        self._events, self.closes_a_road = events, any(event.closed for event in events)
        self._holding: list[RoadEvent] = []
        self._as_built: dict[str, list[tuple[str, float, tuple[str, ...]]]] = {}

    def apply(self, api: Any, time_s: float) -> None:
        """Where speed limits overlap, the later event wins."""
        holding = [event for event in self._events if event.holds_at(time_s)]
        if holding == self._holding:
            return
        changed = {event.road for event in self._events if (event in holding) != (event in self._holding)}
        self._holding = holding
        for road in sorted(changed):
            if road not in self._as_built:
                lanes = [f"{road}_{index}" for index in range(api.edge.getLaneNumber(road))]
                self._as_built[road] = [
                    (lane, api.lane.getMaxSpeed(lane), api.lane.getDisallowed(lane)) for lane in lanes
                ]
            here = [event for event in holding if event.road == road]
            limits_mps = [event.speed_mps for event in here if event.speed_mps]
            for lane, speed_mps, barred in self._as_built[road]:
                api.lane.setMaxSpeed(lane, limits_mps[-1] if limits_mps else speed_mps)
                if any(event.closed for event in here):
                    api.lane.setAllowed(lane, ["authority" if "pedestrian" in barred else "pedestrian"])
                else:
                    api.lane.setDisallowed(lane, list(barred))
        self.divert(api, api.vehicle.getIDList())

    def divert(self, api: Any, vehicles: list[str]) -> None:
        closed = {event.road for event in self._holding if event.closed}
        for vehicle in vehicles if closed else ():
            with suppress(api.TraCIException):  # it has already arrived
                if not closed.isdisjoint(api.vehicle.getRoute(vehicle)[api.vehicle.getRouteIndex(vehicle) + 1 :]):
                    api.vehicle.rerouteTraveltime(vehicle, False)
