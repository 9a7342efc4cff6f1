"""The weather and light at a place and time."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import shapely

from fedcav.errors import call_collecting_errors
from fedcav.seeds import stream
from fedcav_sim.camera.settings import LIGHTS, WEATHERS, Light, Weather, Zone
from fedcav_sim.traffic.streets import Points, Streets
from fedcav_sim.traffic.trace import Trace

NO_DISTRICT = "(no district)"
_SPELL_S = 600.0
_LIGHT_FROM_SHARE_OF_RUN: dict[Light, float] = {"dusk": 0.45, "night": 0.75}
_WEATHER_ODDS = (0.4, 0.2, 0.2, 0.1, 0.1)
_QUADRANTS = {"north-west": (-1, 1), "north-east": (1, 1), "south-west": (-1, -1), "south-east": (1, -1)}


class Conditions(NamedTuple):
    """A weather and a light."""

    weather: Weather
    light: Light

    def matches(self, where: Mapping[str, Sequence[str]]) -> bool:
        """Whether `where`, such as `{"light": ["dusk", "night"]}`, allows these conditions."""
        return all(getattr(self, attribute) in values for attribute, values in where.items())


CONDITIONS = [Conditions(weather, light) for weather in WEATHERS for light in LIGHTS]
"""Every pair, a clear day first."""


class WeatherZones:
    """The conditions over the map and the run: a scenario's zones, or an `evening` with weather by district."""

    def __init__(self, zones: list[Zone] | str | None, streets: Streets, trace: Trace, seed: int) -> None:
        self.zones = _evening(streets, trace, seed) if isinstance(zones, str) else zones or []

        def region(index: int) -> shapely.Geometry | None:
            area = self.zones[index].area
            return None if area is None else streets.region(area, f"zones.{index}.area")

        self.regions = call_collecting_errors(partial(region, index) for index in range(len(self.zones)))
        """Each zone's area, or None for everywhere."""
        self._districts = districts(streets, trace)

    @property
    def district_names(self) -> list[str]:
        return [name for name, _ in self._districts]

    def district_at(self, positions_m: np.ndarray) -> list[str]:
        """For each place, the name of the first district that holds it."""
        names = np.full(len(positions_m), NO_DISTRICT, object)
        for name, region in reversed(self._district_regions):
            names[shapely.intersects_xy(region, *positions_m.T)] = name
        return names.tolist()

    @cached_property
    def _district_regions(self) -> list[tuple[str, shapely.Geometry]]:
        return [(name, shapely.make_valid(shapely.Polygon(outline))) for name, outline in self._districts]

    def along(self, positions_m: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        """For each place and time, the index of its conditions in `CONDITIONS`."""
        weather, light = np.zeros((2, len(times_s)), int)
        first_s, last_s = float(times_s.min(initial=np.inf)), float(times_s.max(initial=0))
        for zone, region in zip(self.zones, self.regions, strict=True):
            end_s = zone.end_s or np.inf
            if zone.start_s > last_s or end_s <= first_s:
                continue
            inside = np.flatnonzero((zone.start_s <= times_s) & (times_s < end_s))
            if region is not None:
                inside = inside[shapely.intersects_xy(region, *positions_m[inside].T)]
            if zone.weather:
                weather[inside] = WEATHERS.index(zone.weather)
            if zone.light:
                light[inside] = LIGHTS.index(zone.light)
        return weather * len(LIGHTS) + light


def districts(streets: Streets, trace: Trace) -> list[tuple[str, Points]]:
    """The name and outline of each of the map's districts, or else of the `quadrants`."""
    return streets.districts or list(quadrants(trace).items())


def quadrants(trace: Trace) -> dict[str, Points]:
    """Four polygons that meet at the middle of the traffic. They are the districts of a map that has none."""
    x_m, y_m = np.median(trace.trips["from_m"], axis=0).tolist()
    corners = {name: (x_m + east * 1e6, y_m + north * 1e6) for name, (east, north) in _QUADRANTS.items()}
    return {name: [[x_m, y_m], [x, y_m], [x, y], [x_m, y]] for name, (x, y) in corners.items()}


def _evening(streets: Streets, trace: Trace, seed: int) -> list[Zone]:
    zones = [Zone(light=light, start_s=share * trace.duration_s) for light, share in _LIGHT_FROM_SHARE_OF_RUN.items()]
    outlines = [outline for _, outline in streets.districts]
    outlines = outlines or sorted(quadrants(trace).values())  # in the order of their draws
    spell_s = max(_SPELL_S, trace.duration_s / 48)
    for spell in range(int(np.ceil(trace.duration_s / spell_s))):
        weathers = stream(seed, "weather", spell).choice(WEATHERS, len(outlines), p=_WEATHER_ODDS)
        for district, weather in zip(outlines, weathers, strict=True):
            span = {"start_s": spell * spell_s, "end_s": (spell + 1) * spell_s}
            zones.append(Zone.model_construct(area=district, weather=str(weather), **span))  # type: ignore[arg-type]
    return zones
