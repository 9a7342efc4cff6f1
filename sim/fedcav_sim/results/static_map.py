"""What does not move on a run's map: streets, districts, sites and coverage, as plain data."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from fedcav_sim.camera.conditions import quarters
from fedcav_sim.traffic.trace import positions_m

if TYPE_CHECKING:
    from fedcav_sim.radio.network import Network
    from fedcav_sim.traffic.streets import Points, Streets
    from fedcav_sim.traffic.trace import Trace

_MOST_PROBES = 5000
_MOST_CANDIDATES = 50_000


@dataclass
class StaticMap:
    bounds_m: list[float]
    """West, south, east and north of the traffic, with a margin."""
    roads: list[Points]
    junctions: list[Points]
    buildings: list[Points]
    districts: list[tuple[str, Points]]
    sites: list[dict[str, Any]] = field(default_factory=list)
    """In the network's order: `name`, `link`, and `at_m`, which is None for a link with no masts."""
    coverage: list[list[float]] = field(default_factory=list)
    """Points on the roads: x, y, and a lone vehicle's upload rate in Mbit/s at the start."""
    coverage_spacing_m: float = 0.0
    coverage_steps_mbps: list[float] = field(default_factory=list)
    """The rates at which the map's shade changes."""
    outages: list[dict[str, Any]] = field(default_factory=list)
    """`site` by its number, `start_s` and `end_s`, which is None for never."""
    dead_zones: list[dict[str, Any]] = field(default_factory=list)
    """`outline`, `start_s` and `end_s`."""


def survey(trace: Trace, streets: Streets, network: Network | None) -> StaticMap:
    driven_m = positions_m(trace.rows[:: 1 + len(trace.rows) // _MOST_CANDIDATES])
    low_m, high_m = driven_m.min(axis=0), driven_m.max(axis=0)
    margin_m = 0.03 * (high_m - low_m).max() + 20
    atlas = StaticMap(
        bounds_m=[*(low_m - margin_m).tolist(), *(high_m + margin_m).tolist()],
        roads=[lane.shape for lane in streets.lanes if lane.use == "road"],
        junctions=[junction.shape for junction in streets.junctions if len(junction.shape) > 2],
        buildings=[building.points for building in streets.buildings],
        districts=[(shape.id, shape.points) for shape in streets.polygons if shape.type == "district"]
        or list(quarters(trace).items()),
    )
    if network:
        _add_radio(atlas, network)
    return atlas


def _add_radio(atlas: StaticMap, network: Network) -> None:
    settings, streets = network.settings, network.terrain.streets
    atlas.sites = [
        {"name": name, "link": link.name, "at_m": at_m if link.name in ("cell", "rsu") else None}
        for name, link, at_m in zip(
            network.site_names, network.site_links, network.site_positions_m.tolist(), strict=True
        )
    ]
    atlas.outages = [
        {"site": network.site_names.index(outage.site), "start_s": outage.start_s, "end_s": outage.end_s}
        for outage in settings.outages
    ]
    for zone in settings.dead_zones:
        for part in shapely.get_parts(streets.region(zone.area, "network.dead_zones")):
            outline = shapely.get_coordinates(part).tolist()
            atlas.dead_zones.append({"outline": outline, "start_s": zone.start_s, "end_s": zone.end_s})
    points_m, atlas.coverage_spacing_m = _spread_out(network.terrain.visited_m)
    mbps = network.surveyed(points_m).lone_rates_bps(np.arange(len(points_m)), upward=True) / 1e6
    atlas.coverage = np.column_stack([points_m, mbps.round(3)]).tolist()
    if mbps.any():
        low, high = np.percentile(mbps[mbps > 0], [2, 98])
        atlas.coverage_steps_mbps = sorted({float(f"{step:.2g}") for step in np.linspace(low, high, 5)[1:-1]})


def _spread_out(points_m: np.ndarray) -> tuple[np.ndarray, float]:
    """One of the points from each square of the finest grid that gives few enough, and that grid's spacing."""
    points_m, spacing_m = np.random.default_rng(0).permutation(points_m)[:_MOST_CANDIDATES], 4.0
    while True:
        squares = np.floor(points_m / spacing_m).astype(np.int64)
        points_m = points_m[np.unique(squares[:, 0] * 2**31 + squares[:, 1], return_index=True)[1]]
        if len(points_m) <= _MOST_PROBES:
            return points_m, spacing_m
        spacing_m *= 1.5
