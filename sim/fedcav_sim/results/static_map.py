"""What does not move on a run's map: streets, districts, weather, sites and coverage, as plain data."""

from dataclasses import dataclass, field
from typing import Any

type Points = list[list[float]]


@dataclass
class StaticMap:
    """The background of a run's replay. Positions are in metres."""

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
    zones: list[dict[str, Any]] = field(default_factory=list)
    """`weather`, `light`, `start_s`, `end_s` and `outlines`, which is None for everywhere. A later zone wins."""
    later_coverage: list[dict[str, Any]] = field(default_factory=list)
    """`start_s` and the `mbps` at each point of `coverage`, for each time at which an outage or a dead zone begins or
    ends. It is empty if there are too many such times."""

    def coverage_at(self, time_s: float) -> list[float]:
        """Return the latest recorded rate at each point of `coverage`, in Mbit/s."""
        later = [one["mbps"] for one in self.later_coverage if one["start_s"] <= time_s]
        return later[-1] if later else [mbps for _, _, mbps in self.coverage]
