"""The settings that say where a link's sites are."""

from typing import Any

from pydantic import Field, model_validator

from fedcav.settings import InputPath, Settings
from fedcav_sim.radio.placement import AnyPlacement
from fedcav_sim.traffic.settings import Coordinate

MAX_SITES = 10_000


class Site(Settings):
    """One site: `[x, y]` in the map's metres, or a map of these keys."""

    name: str | None = None
    """Outages and reports know the site by this name. The default is the link's name and a number, such as `rsu3`."""
    x_m: Coordinate
    """The site stands this many metres east of the map's origin."""
    y_m: Coordinate
    """The site stands this many metres north of the map's origin."""

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, data: Any) -> Any:
        if isinstance(data, list | tuple) and len(data) == 2:
            return {"x_m": data[0], "y_m": data[1]}
        return data


class SiteSettings(Settings):
    """Where the sites are. Short forms: a list of sites, the path of a table, or the name of a way to place them."""

    place: AnyPlacement | None = None
    """This rule places the sites. `grid` is hexagonal, and `along` is a chain beside the road. `busiest` and `central`
    (by betweenness) choose junctions. `greedy` puts each where it covers the most vehicle-seconds not yet covered.
    `middle` puts one amid the traffic."""
    count: int | None = Field(None, ge=0, le=MAX_SITES)
    """At most this many sites are placed. The default is as many as `spacing_m` allows."""
    spacing_m: float = Field(300, ge=10, le=100_000)
    """Placed sites are at least this many metres apart. For `greedy`, a site counts as covering half of that."""
    at: list[Site] | None = Field(None, max_length=MAX_SITES)
    """This list gives the sites one by one."""
    file: InputPath | None = None
    """The sites are read from this table. It has the columns x and y, or lon and lat, and optionally name. The header
    may be left out."""
    poi_type: str | None = None
    """The sites stand at the map's points of interest (POIs) of this type."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        return cls.spelled_out(data)

    @staticmethod
    def spelled_out(data: Any) -> Any:
        """The map that a short form stands for."""
        if isinstance(data, str):
            return {"file": data} if "." in data and ".py:" not in data else {"place": data}
        return {"at": data} if isinstance(data, list) else data

    def model_post_init(self, _: Any) -> None:
        given = [key for key in ("place", "at", "file", "poi_type") if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of place, at, file and poi_type, not {' and '.join(given) or 'none'}")
