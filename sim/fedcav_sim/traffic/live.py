"""SUMO stepped along with the run, through the TraCI API, and the trace that grows from it.

It is driven through libsumo, which is that API inside this process. A SUMO server would listen on every interface.
"""

import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.errors import InputError
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.dropped_demand import DemandOutcome
from fedcav_sim.traffic.resample import round_as_sumo_prints
from fedcav_sim.traffic.road_events import RoadEvents
from fedcav_sim.traffic.settings import MAX_COORDINATE_M, Hook, Kind, RoadEvent, Script
from fedcav_sim.traffic.source import Traffic
from fedcav_sim.traffic.trace import ROW, TRIP
from fedcav_sim.traffic.vehicle_types import vehicle_type_of
lazy from fedcav_sim.traffic.traci_bridge import traci_joined_to
lazy from fedcav_sim.traffic.traci_script import ScriptRun

_GUI_DELAY_MS = 50
_VIEW = """<viewsettings><scheme name="fedcav">
<vehicles vehicleQuality="1" showBlinker="0" vehicle_minSize="0" vehicle_exaggeration="2.5"/>
</scheme></viewsettings>"""


class LiveSumo:
    """A SUMO that is stepped with the run. `trace` gains a step at each call of `advance_to`."""

    api: Any = None
    """libsumo, once the first step has been asked for."""

    def __init__(self, traffic: Traffic, events: list[RoadEvent], gui: bool, hook: Hook | None = None) -> None:
        """`traffic` holds the hook-free trace. Its trips keep their numbers, and so their vehicles.

        Once SUMO has closed, `traffic.notes` tell of this run and no longer of the hook-free one.
        """
        assert traffic.sumo_run is not None
        self._sumo_run = traffic.sumo_run
        self._gui = gui
        self._hook = hook
        self._script: ScriptRun | None = None
        if gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise InputError("--gui needs a screen, and DISPLAY is not set")
        self._events = RoadEvents(events, traffic.streets.roads)
        self._closes_a_road = any(event.closed for event in events)
        planned = traffic.trace
        offsets = np.append(0, np.full(planned.steps, np.iinfo(np.int64).max))
        self.trace = replace(planned, rows=np.empty(len(planned.rows), ROW), offsets=offsets, ids=list(planned.ids))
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
        api = self.api
        trace = self.trace
        with self._reporting_sumo_errors():
            self._events.apply(api, step * trace.step_s)
        # What FCD output labels t, TraCI shows once the step that began at t is over.
        until_s = trace.begin_s + step * trace.step_s + api.simulation.getDeltaT()
        while api.simulation.getTime() < until_s - 1e-6:
            if self._script:
                self._script.resume()
            with self._reporting_sumo_errors():
                self._forget_removed()
                self._step_sumo(0 if self._script else until_s)
                self._events.divert(api, api.simulation.getDepartedIDList())
        rows = self._read_rows(step)
        start = trace.offsets[step]
        end = trace.offsets[step + 1] = start + len(rows)
        if end > len(trace.rows):
            trace.rows = np.concatenate([trace.rows, np.empty(len(trace.rows) // 2 + len(rows), ROW)])
        trace.rows[start:end] = rows

    def _read_rows(self, step: int) -> np.ndarray:
        """A `ROW` for each road user that SUMO now has on the road. Subscriptions are left to the hook."""
        present = {}
        found = []
        for domain, is_person in ((self.api.vehicle, False), (self.api.person, True)):
            for name in domain.getIDList():
                x_m, y_m = domain.getPosition(name)
                if abs(x_m) < MAX_COORDINATE_M:  # not while it is teleported
                    key = name, is_person
                    present[key] = self._present[key] if key in self._present else self._trip_for(key, domain, step)
                    found.append((x_m, y_m, domain.getAngle(name), domain.getSpeed(name), present[key]))
        self._present = present
        rows = np.sort(np.array(found, ROW), order="trip")
        round_as_sumo_prints(rows)
        return rows

    def close(self) -> None:
        self._cleanup.close()

    def _start(self) -> None:
        self._cleanup.callback(os.environ.update, dict(os.environ))
        self._cleanup.callback(os.environ.clear)
        os.environ.update(sumo.environment())
        import_module("traci.main")  # first, since the variable below would leave `traci` empty
        os.environ["LIBSUMO_AS_TRACI"] = "quiet"
        try:
            import libsumo
        except ImportError as error:
            raise InputError(f"libsumo did not load ({error}). {sumo.INSTALL_LIBRARIES}") from None
        if libsumo.isLoaded():
            raise InputError("this process already holds a live SUMO or its window. Start another process.")
        self.api = libsumo
        self._step_sumo = libsumo.simulationStep  # a hook is given another in its place
        options, outputs = self._cleanup.enter_context(self._sumo_run.options())
        inputs = self._sumo_run.config.origin.parent
        if re.search("[,;]", str(inputs)):  # SUMO reads these as the start of another file
            try:
                (outputs / "inputs").symlink_to(inputs)
            except OSError:  # on Windows a link needs privileges
                raise InputError(f"{inputs}: SUMO cannot read a path with a comma or semicolon. Rename it.") from None
            inputs = outputs / "inputs"
        options |= self._sumo_run.config.options_through(inputs)
        if self._closes_a_road:
            options["ignore-route-errors"] = "true"
        if self._gui:
            (outputs / "view.xml").write_text(_VIEW)
            options |= {"start": "true", "delay": _GUI_DELAY_MS, "window-size": "1100,850"}
            options["gui-settings-file"] = outputs / "view.xml"
        with self._reporting_sumo_errors():
            libsumo.start(sumo.command("sumo-gui" if self._gui else "sumo", options))
        if not self._gui:  # closing libsumo 1.28's window never returns, so that stays until the process ends
            self._cleanup.callback(self._take_notes, outputs, options)
            self._cleanup.callback(libsumo.close)
        if isinstance(self._hook, Script):
            self._script = ScriptRun(self._hook, libsumo, self._sumo_run.config.origin)
        if self._hook:
            self._cleanup.enter_context(traci_joined_to(libsumo, self._script.controls if self._script else {}))
        if self._script:
            self._cleanup.callback(self._script.close)

    def _forget_removed(self) -> None:
        """Unsubscribe from the road users that the hook has removed, on which libsumo would fail."""
        for domain, is_person in ((self.api.vehicle, False), (self.api.person, True)) if self._hook else ():
            watched = {name for name in domain.getAllSubscriptionResults() if (name, is_person) in self._present}
            for name in watched.difference(domain.getIDList()):
                domain.unsubscribe(name)

    def _take_notes(self, outputs: Path, options: dict[str, object]) -> None:
        with suppress(InputError):  # a SUMO that failed leaves its outputs cut off, and its own error says more
            self._notes[:] = [*self._sumo_run.config.notes, *self._sumo_run.notes(DemandOutcome.read(outputs), options)]
        self._notes += self._script.notes if self._script else []

    @contextmanager
    def _reporting_sumo_errors(self) -> Iterator[None]:
        try:
            yield
        except (self.api.TraCIException, self.api.FatalTraCIError) as error:
            raise InputError(f"{self._sumo_run.config.origin}: SUMO stopped: {error}") from None

    def _trip_for(self, key: tuple[str, bool], domain: Any, step: int) -> int:
        """The number of an id's next trip in the hook-free trace, or else its last. An unknown id gets a new one."""
        if not (trips := self._planned[key]):
            trip = np.zeros(1, TRIP)
            vehicle_type = vehicle_type_of(domain.getTypeID(key[0]), key[1], self._sumo_run.vehicle_types)
            trip["kind"] = vehicle_type.kind
            trip["size_m"] = vehicle_type[1:]
            trip["first_step"] = step
            trips.append(len(self.trace.trips))
            self.trace.trips = np.concatenate([self.trace.trips, trip])
            self.trace.ids.append(key[0])
        return trips.popleft() if len(trips) > 1 else trips[0]
