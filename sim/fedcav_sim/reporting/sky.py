"""A run's districts, weather and light, as the shapes and words that its page and its GIF draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from fedcav_sim.reporting.palette import SKY_OPACITIES
from fedcav_sim.results.static_map import Points, StaticMap

_SOME, _MOST = 0.1, 0.9  # the shares of a district from which a weather is named, and is named without "some"
_FINEST_SHARE = 1e-3  # of the map's size; finer detail is left out of outlines


@dataclass
class District:
    """A district as it is drawn. `room_m` is the radius of the largest circle in it."""

    name: str
    rings: list[Points]
    label_m: list[float]
    room_m: float


@dataclass
class Spell:
    """The weather and light from one change until the next."""

    start_s: float
    patches: dict[str, list[Points]]
    """The rings around each light and weather, but for day and clear. A ring inside another is a hole."""
    conditions: list[str]
    """Each district's, such as "rain, night". They are empty in a run that has no zones."""


class Sky:
    """The districts of a map, and the spells of weather over them."""

    def __init__(self, atlas: StaticMap) -> None:
        west, south, east, north = atlas.bounds_m
        size_m = max(east - west, north - south)
        self._finest_m = _FINEST_SHARE * size_m
        inside = shapely.box(*atlas.bounds_m)
        self._everywhere = inside.buffer(4 * size_m, join_style="mitre")
        regions = [(name, self._region([outline]) & inside) for name, outline in atlas.districts]
        regions = [(name, region) for name, region in regions if region.area]
        self._regions = np.array([region for _, region in regions], object)
        self._zones = [zone | {"region": self._region(zone["outlines"])} for zone in atlas.zones]
        self.districts = [self._district(name, region) for name, region in regions]
        changes_s = {0.0, *(zone[edge] or 0.0 for zone in atlas.zones for edge in ("start_s", "end_s"))}
        self.spells = [self._spell(time_s) for time_s in sorted(changes_s)]

    def at(self, time_s: float) -> Spell:
        """Return the spell that holds at this time."""
        return [spell for spell in self.spells if spell.start_s <= time_s][-1]

    def as_data(self) -> dict[str, list[dict[str, Any]]]:
        """Return the districts and the spells as JSON can hold them."""
        return {"districts": list(map(vars, self.districts)), "spells": list(map(vars, self.spells))}

    def _region(self, outlines: list[Points] | None) -> shapely.Geometry:
        if outlines is None:
            return self._everywhere
        parts = shapely.make_valid([shapely.Polygon(one) for one in outlines], method="structure", keep_collapsed=False)
        return shapely.union_all(parts) & self._everywhere

    def _rings(self, region: shapely.Geometry) -> list[Points]:
        rings = shapely.get_rings(shapely.get_parts(region.simplify(self._finest_m)))
        return [shapely.get_coordinates(ring).round(1).tolist() for ring in rings]

    def _district(self, name: str, region: shapely.Geometry) -> District:
        """Its name goes above its middle, where a site is least likely to stand."""
        radius = shapely.maximum_inscribed_circle(region.buffer(0), self._finest_m)
        x_m, y_m = radius.coords[0]
        return District(name, self._rings(region), [x_m, y_m + 0.8 * radius.length], radius.length)

    def _spell(self, time_s: float) -> Spell:
        in_force = [zone for zone in self._zones if zone["start_s"] <= time_s < (zone["end_s"] or np.inf)]
        weathers, lights = self._areas(in_force, "weather", "clear"), self._areas(in_force, "light", "day")
        words: list[list[str]] = [[] for _ in self.districts]
        for kind, area in (weathers | lights).items() if self._zones else ():
            shares = shapely.area(shapely.intersection(self._regions, area)) / shapely.area(self._regions)
            for district in np.flatnonzero(shares >= _SOME):
                words[district].append(kind if shares[district] >= _MOST else f"some {kind}")
        patches = {kind: self._rings(area) for kind, area in (lights | weathers).items() if kind in SKY_OPACITIES}
        return Spell(time_s, patches, list(map(", ".join, words)))

    def _areas(self, zones: list[dict[str, Any]], attribute: str, usual: str) -> dict[str, shapely.Geometry]:
        """Return where each weather, or each light, holds. A later zone lies over an earlier one."""
        areas = {usual: self._everywhere}
        for zone in zones:
            if kind := zone[attribute]:
                areas = {other: area - zone["region"] for other, area in areas.items()}
                areas[kind] = areas[kind] | zone["region"] if kind in areas else zone["region"]
        return {kind: area for kind, area in areas.items() if area.area}
