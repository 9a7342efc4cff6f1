"""A closed fleet: vehicles that drive round a ring or a grid at one speed, from the start of a run to its end."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.cache import cached, source_sha256
from fedcav.errors import InputError
from fedcav.seeds import derive, stream, uniform
from fedcav_sim.traffic.closed_roads import NETWORK_FILE, SHAPES_FILE, closed_roads
from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.settings import MAX_FLEET_SPEED_MPS, TrafficSettings
from fedcav_sim.traffic.streets import read_sumo_network
from fedcav_sim.traffic.sumo_config import SumoConfig, as_listed
from fedcav_sim.traffic.sumo_run import GENERATED_S, SumoRun
from fedcav_sim.traffic.trace import Trace

_MAX_POSITIONS = 20_000_000
_STANDING_MPS = 1e-9  # SUMO refuses a top speed of 0
_ODDS_OF_CLASS = {"passenger": 0.7, "bus": 0.1, "truck": 0.2}
_ODDS_OF_GOING_STRAIGHT = 2  # to 1 for each turn, as in the Manhattan mobility model
# Vehicles take no notice of each other, since any that did would lose speed, and the more so the faster they go.
_OPTIONS = {"begin": "0", "time-to-teleport": "-1", "collision.action": "none"}
_IGNORING = "".join(
    f'<param key="{model}.ignoreTypes" value="{" ".join(_ODDS_OF_CLASS)}"/>'
    for model in ("carFollowModel", "junctionModel")
)


def closed_run(settings: TrafficSettings, vehicles: int, duration_s: float | None, seed: int) -> SumoRun:
    """The run of SUMO in which this many vehicles drive the roads of `traffic.source`. Their ids are their numbers."""
    duration_s = duration_s or GENERATED_S
    if vehicles * duration_s > _MAX_POSITIONS:
        raise InputError(
            f"fleet.size: {vehicles:,} vehicles for {duration_s:,.0f} s are more than the limit of {_MAX_POSITIONS:,} "
            "positions. Lower it, or duration_s and traffic.horizon_s."
        )
    roads = closed_roads(settings)

    def build(folder: Path) -> None:
        lines = _route_file(read_sumo_network(roads / NETWORK_FILE), settings, vehicles, duration_s, seed)
        with (folder / "fleet.rou.xml").open("w") as file:
            file.writelines(f"{line}\n" for line in lines)

    inputs = [roads.name, settings.speed_mps, vehicles, duration_s, seed, source_sha256(__file__)]
    routes = cached("demand", inputs, build) / "fleet.rou.xml"
    files = {"net-file": NETWORK_FILE, "additional-files": SHAPES_FILE, "route-files": as_listed(routes)}
    config = SumoConfig(roads / NETWORK_FILE, files | _OPTIONS | {"end": str(duration_s)})
    return SumoRun(config, derive(seed, "traffic") % 2**31, duration_s)


def closed_fleet(trace: Trace) -> Fleet:
    """The fleet of a closed run's trace: every vehicle in it, under its own number."""
    trips = sorted(range(len(trace.ids)), key=lambda trip: int(trace.ids[trip]))
    return Fleet([[trip] for trip in trips], np.empty(0, int), len(trips))


def _route_file(network: Any, settings: TrafficSettings, vehicles: int, duration_s: float, seed: int) -> Iterator[str]:
    """The lines of SUMO's route file. Only the vehicles' speed depends on `traffic.speed_mps`."""
    speed_mps = settings.speed_mps or _STANDING_MPS
    yield "<routes>"
    for name in _ODDS_OF_CLASS:
        steady = 'sigma="0" speedFactor="1" speedDev="0"'
        yield f'<vType id="{name}" vClass="{name}" maxSpeed="{speed_mps}" desiredMaxSpeed="1000" {steady}/>'
    streets = _streets(network)
    onward = {road: _onward(road) for road in network.getEdges()}
    for vehicle in range(vehicles):
        rng = stream(seed, "closed fleet", vehicle)
        name = rng.choice(list(_ODDS_OF_CLASS), p=list(_ODDS_OF_CLASS.values()))
        street, share = divmod((uniform(seed, "closed fleet") + _van_der_corput(vehicle)) % 1 * len(streets), 1)
        way = rng.integers(len(streets[int(street)]))
        route = [streets[int(street)][way]]
        start_m = (1 - share if way else share) * route[0].getLength()
        further = int(MAX_FLEET_SPEED_MPS * duration_s / min(road.getLength() for road in streets[0])) + 2
        for draw in rng.random(further).tolist():  # enough for any speed, so also for one that a hook sets
            options = onward[route[-1]]
            route.append(options[int(draw * len(options))])
        start = f'depart="0" departPos="{start_m:.2f}" departSpeed="{speed_mps}" insertionChecks="none"'
        edges = " ".join(road.getID() for road in route)
        yield f'<vehicle id="{vehicle}" type="{name}" {start}><route edges="{edges}"/>{_IGNORING}</vehicle>'
    yield "</routes>"


def _streets(network: Any) -> list[list[Any]]:
    """The roads between each pair of junctions. A ring's are in the order of their way round, anticlockwise first."""

    def middle_m(road: Any) -> complex:
        return (complex(*road.getFromNode().getCoord()) + complex(*road.getToNode().getCoord())) / 2

    def is_clockwise(road: Any) -> bool:
        return (_direction(road) * middle_m(road).conjugate()).imag < 0

    by_middle: dict[complex, list[Any]] = {}
    for road in sorted(network.getEdges(), key=lambda road: (np.angle(middle_m(road)), is_clockwise(road))):
        by_middle.setdefault(middle_m(road), []).append(road)
    return list(by_middle.values())


def _onward(road: Any) -> list[Any]:
    """The roads that follow this one, each as often as its odds of being taken."""
    options = []
    for other in sorted(road.getOutgoing(), key=lambda other: other.getID()):
        is_straight = abs(np.angle(_direction(other) / _direction(road))) < 0.1
        options += [other] * (_ODDS_OF_GOING_STRAIGHT if is_straight else 1)
    return options


def _direction(road: Any) -> complex:
    return complex(*road.getToNode().getCoord()) - complex(*road.getFromNode().getCoord())


def _van_der_corput(index: int) -> float:
    """A term of 0, 1/2, 1/4, 3/4, 1/8 and so on, of which the first n are spread evenly whatever n is."""
    digits = f"{index:b}"
    return int(digits[::-1], 2) / 2 ** len(digits)
