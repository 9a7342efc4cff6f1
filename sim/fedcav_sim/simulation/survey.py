"""Builds a run's static map from its traffic and its network."""

import numpy as np
import shapely

from fedcav_sim.camera.conditions import WeatherZones, districts
from fedcav_sim.radio.network import Network
from fedcav_sim.results.static_map import Points, StaticMap
from fedcav_sim.traffic.streets import Streets
from fedcav_sim.traffic.trace import Trace, positions_m

_DRAWN_AS = {"link": "cell"}
_MOST_PROBES = 5000
_MOST_CANDIDATES = 50_000
_MOST_SURVEYS = 8


def survey(trace: Trace, streets: Streets, network: Network | None) -> StaticMap:
    """Return the map of the area that the traffic covers, with the network's sites and coverage if there is one."""
    driven_m = positions_m(trace.rows[:: 1 + len(trace.rows) // _MOST_CANDIDATES])
    low_m = driven_m.min(axis=0)
    high_m = driven_m.max(axis=0)
    margin_m = 0.03 * (high_m - low_m).max() + 20
    static_map = StaticMap(
        bounds_m=[*(low_m - margin_m).tolist(), *(high_m + margin_m).tolist()],
        roads=[lane.shape for lane in streets.lanes if lane.use == "road"],
        junctions=[junction.shape for junction in streets.junctions if len(junction.shape) > 2],
        buildings=[building.points for building in streets.buildings],
        districts=districts(streets, trace),
    )
    if network:
        _add_radio(static_map, network)
    return static_map


def add_changes(
    static_map: StaticMap, network: Network | None, weather_zones: WeatherZones | None, end_s: float
) -> None:
    """Add what changes in the course of a run: the weather and light, and the coverage as sites go down."""
    for zone, region in zip(weather_zones.zones, weather_zones.regions, strict=True) if weather_zones else ():
        if zone.start_s < end_s:
            facts = {name: getattr(zone, name) for name in ("weather", "light", "start_s", "end_s")}
            static_map.zones.append(facts | {"outlines": None if region is None else _outlines(region)})
    spans = [*static_map.outages, *static_map.dead_zones]
    times_s = sorted({span[edge] for span in spans for edge in ("start_s", "end_s") if 0 < (span[edge] or 0) < end_s})
    if network and len(times_s) <= _MOST_SURVEYS:
        points_m = np.reshape(static_map.coverage, (-1, 3))[:, :2]
        for time_s in times_s:
            mbps = _lone_mbps(network, points_m, time_s)
            static_map.later_coverage.append({"start_s": time_s, "mbps": mbps.round(3).tolist()})


def _outlines(region: shapely.Geometry) -> list[Points]:
    return [shapely.get_coordinates(part).tolist() for part in shapely.get_parts(region) if part.area]


def _lone_mbps(network: Network, points_m: np.ndarray, time_s: float = 0.0) -> np.ndarray:
    return network.with_probes_at(points_m, time_s).lone_rates_bps(np.arange(len(points_m)), upward=True) / 1e6


def _add_radio(static_map: StaticMap, network: Network) -> None:
    static_map.sites = [
        {"name": name, "link": _DRAWN_AS.get(link.name, link.name), "at_m": None if link.name == "measured" else at_m}
        for name, link, at_m in zip(
            network.site_names, network.site_links, network.site_positions_m.tolist(), strict=True
        )
    ]
    static_map.outages = [
        {"site": network.site_names.index(outage.site), "start_s": outage.start_s, "end_s": outage.end_s}
        for outage in network.settings.outages
    ]
    for zone in network.settings.dead_zones:
        for outline in _outlines(network.environment.streets.region(zone.area, "network.dead_zones")):
            static_map.dead_zones.append({"outline": outline, "start_s": zone.start_s, "end_s": zone.end_s})
    points_m, static_map.coverage_spacing_m = _spread_out(network.environment.visited_m)
    mbps = _lone_mbps(network, points_m)
    static_map.coverage = np.column_stack([points_m, mbps.round(3)]).tolist()
    if mbps.any():
        low, high = np.percentile(mbps[mbps > 0], [2, 98])
        static_map.coverage_steps_mbps = sorted({float(f"{step:.2g}") for step in np.linspace(low, high, 5)[1:-1]})


def _spread_out(points_m: np.ndarray) -> tuple[np.ndarray, float]:
    """Return one of the points from each square of the finest grid that gives few enough, and that grid's spacing."""
    points_m = np.random.default_rng(0).permutation(points_m)[:_MOST_CANDIDATES]
    spacing_m = 4.0
    while True:
        squares = np.floor(points_m / spacing_m).astype(np.int64)
        points_m = points_m[np.unique(squares[:, 0] * 2**31 + squares[:, 1], return_index=True)[1]]
        if len(points_m) <= _MOST_PROBES:
            return points_m, spacing_m
        spacing_m *= 1.5
