"""The demand that does not drive, found in SUMO's inputs and outputs and put into sentences."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from fedcav_sim.traffic.departures import read_departures
from fedcav_sim.traffic.sumo_config import SumoConfig
from fedcav_sim.traffic.xmlstream import parse

_TOTALS_FILE = "totals.xml"
_TRIPS_FILE = "trips.xml"
OUTCOME_OPTIONS = {
    "summary-output": _TOTALS_FILE,
    "summary-output.period": 10**9,  # only the first step and the last
    "tripinfo-output": _TRIPS_FILE,
    "tripinfo-output.write-unfinished": "true",
}
"""The options that make SUMO write what `DemandOutcome.read` needs."""
_REMOVAL_CAUSES = {
    "collision": "after a collision",
    "teleport": "for being stuck",
    "traci": "at the hook's request",
    "calibrator": "at a calibrator",
    "vaporizer": "at a vaporizer",
}


@dataclass
class RequestedDemand:
    """The departures that a config's files ask for, as far as SUMO might leave them out."""

    is_sorted: bool = True
    """Whether every route file is in order of departure. SUMO skips what is out of order, unless it loads all first."""
    early: Counter[str] = field(default_factory=Counter)
    """How many trips and flows start before the simulation does."""
    late: Counter[str] = field(default_factory=Counter)
    """How many start after it has ended."""
    type_scales: dict[str, float] = field(default_factory=dict)
    untimed: set[str] = field(default_factory=set)
    """The ids of vehicles that have no time to depart, but wait for a trigger such as a passenger."""

    @classmethod
    def of(cls, config: SumoConfig, begin_s: float, end_s: float) -> RequestedDemand:
        requested = cls()
        for option in ("additional-files", "route-files"):
            for file in config.files(option):
                latest_s = -math.inf
                for departure in read_departures(file, requested.type_scales):
                    if departure.time_s is None and not departure.is_flow:
                        if departure.is_vehicle:
                            requested.untimed.add(departure.id)
                        continue
                    time_s = begin_s if departure.time_s is None else departure.time_s
                    if not begin_s <= time_s < end_s:
                        outside = requested.early if time_s < begin_s else requested.late
                        outside["flow" if departure.is_flow else "trip"] += 1
                    if time_s < latest_s and option == "route-files":  # additional files are always loaded whole
                        requested.is_sorted = False
                    if not departure.has_line:  # SUMO reads on past public transport
                        latest_s = max(latest_s, time_s)
        return requested

    def notes(self, config: SumoConfig, is_open_ended: bool) -> list[str]:
        """Sentences on demand outside the time simulated. `is_open_ended` says that the user chose no end."""
        notes = []
        if self.early and "load-state" not in config.options:
            begins = f"SUMO's traffic begins at {config.time_s('begin', 0):g} s"
            notes.append(f"{begins}. What is due earlier is left out, which touches {_listed(self.early)}.")
        if self.late and is_open_ended:
            late = _listed(self.late)
            notes.append(f"SUMO's traffic was ended after a day, which leaves out {late}. Set duration_s for more.")
        return notes


@dataclass(frozen=True)
class DemandOutcome:
    """What became of the vehicles in one run of SUMO."""

    end_s: float
    driven: set[str]
    """The ids of those that entered the road."""
    waiting: int
    """Due to depart, and not yet on the road at the end."""
    discarded: int
    removed: Counter[str]
    """Taken off the road before their destination, by SUMO's word for the cause."""

    @classmethod
    def read(cls, folder: Path) -> DemandOutcome:
        totals: dict[str, str] = {}
        removed: Counter[str] = Counter()
        driven: set[str] = set()

        def on_trip(tag: str, given: dict[str, str]) -> None:
            if tag == "tripinfo":
                driven.add(given["id"])
                if (cause := given.get("vaporized")) and cause != "end":
                    removed[cause] += 1

        parse(folder / _TOTALS_FILE, lambda _, given: totals.update(given))
        parse(folder / _TRIPS_FILE, on_trip)
        waiting, discarded = (int(totals.get(name, 0)) for name in ("waiting", "discarded"))
        return cls(float(totals.get("time", 0)), driven, waiting, discarded, removed)


def demand_notes(requested: RequestedDemand, outcome: DemandOutcome, options: dict[str, str]) -> list[str]:
    """Sentences on the vehicles that SUMO scaled, held back, discarded or removed. It ran with `options`."""

    def is_limited(option: str) -> bool:
        return not options.get(option, "-1").startswith("-")

    notes = []
    for name, scale in requested.type_scales.items():
        notes.append(f"SUMO scales the demand of vehicle type '{name}' by {scale:g}, as the type asks.")
    if is_scaled := float(options.get("scale", 1)) != 1:
        driven = _counted(len(outcome.driven), "vehicle")
        notes.append(f"SUMO scales the demand by {options['scale']}, as its config asks: {driven} drove.")
    if outcome.discarded:
        causes = {
            f"a wait longer than max-depart-delay ({options.get('max-depart-delay')})": is_limited("max-depart-delay"),
            "a route or start that is not valid": "ignore-route-errors" in options,
            "the scale": is_scaled,
        }
        cause = " or ".join(cause for cause, applies in causes.items() if applies)
        because = f", because of {cause}" if cause else ""
        notes.append(f"SUMO discarded {_counted(outcome.discarded, 'vehicle')} before departure{because}.")
    if untriggered := len(requested.untimed - outcome.driven):
        notes.append(f"SUMO's traffic ended with {_counted(untriggered, 'vehicle')} still waiting for a trigger.")
    if outcome.waiting:
        is_capped = is_limited("max-num-vehicles")
        room = f"room under max-num-vehicles ({options['max-num-vehicles']})" if is_capped else "room on the road"
        notes.append(f"SUMO's traffic ended with {_counted(outcome.waiting, 'vehicle')} still waiting for {room}.")
    for cause, count in sorted(outcome.removed.items()):
        why = _REMOVAL_CAUSES.get(cause, f"for the cause {cause}")
        notes.append(f"SUMO removed {_counted(count, 'vehicle')} on the way, {why}.")
    if is_limited("max-num-persons"):
        notes.append(f"SUMO holds back persons beyond {options['max-num-persons']} at once, as max-num-persons asks.")
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(counts: Counter[str]) -> str:
    return " and ".join(_counted(count, noun) for noun, count in sorted(counts.items(), reverse=True))
