"""Where a link's sites stand: listed, read from a table or the map, or placed by the traffic."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedcav.errors import InputError, suggest
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.placement import TrafficSurvey
from fedcav_sim.radio.returned import checked_points_m
from fedcav_sim.radio.site_settings import MAX_SITES, SiteSettings
from fedcav_sim.traffic.tables import POSITION_COLUMNS, Rows, TableFormat, has_position, read_whole_table

_NEAR_THE_TRAFFIC_M = 10_000.0
_OPENCELLID_RADIOS = ("GSM", "UMTS", "CDMA", "LTE", "NR")
_OPENCELLID_WIDTH = 14
_NUMBER = r"[-+−]?\d+([ '\xa0\u202f.,]\d{3})*([.,]\d*)?([eE][-+]?\d+)?"  # thousands may be marked


class Sites(NamedTuple):
    """The names and positions of a link's cell towers or roadside units."""

    names: list[str]
    positions_m: np.ndarray


def find_sites(link: str, settings: SiteSettings, environment: RadioEnvironment) -> Sites:
    """The sites that `settings` gives the link named `link`, checked against the traffic."""
    key = f"network.{link}.sites"
    names: list[str | None]
    if settings.at is not None:
        names = [site.name for site in settings.at]
        positions_m = np.array([(site.x_m, site.y_m) for site in settings.at]).reshape(-1, 2)
    elif settings.file is not None:
        names, positions_m = _read_sites(settings.file, environment)
    elif settings.poi_type is not None:
        pois = [poi for poi in environment.streets.pois if poi.type.lower() == settings.poi_type.lower()]
        if not pois:
            hint = suggest(settings.poi_type, {poi.type for poi in environment.streets.pois})
            raise InputError(f"{key}.poi_type: the map has no POI of type '{settings.poi_type}'. {hint}")
        names = [poi.id for poi in pois]
        positions_m = np.array([poi.points[0] for poi in pois])
    else:
        positions_m = _place_sites(settings, environment, key)
        names = [None] * len(positions_m)
    if len(positions_m) > MAX_SITES:
        raise InputError(f"{key}: {len(positions_m):,} sites; the limit is {MAX_SITES:,}")
    if len(positions_m) and not _near_traffic(positions_m, environment).any():
        (west, south), (east, north) = environment.bounds_m
        raise InputError(
            f"{key}: no site is within 10 km of the traffic, which runs from x = {west:.0f} to {east:.0f} m and "
            f"y = {south:.0f} to {north:.0f} m. For degrees, use a table with columns lon and lat."
        )
    named = [name or f"{link}{number}" for number, name in enumerate(names)]
    if repeated := [name for name, count in Counter(named).items() if count > 1]:
        raise InputError(f"{settings.file or key}: two sites are named '{repeated[0]}'")
    return Sites(named, positions_m)


def _place_sites(settings: SiteSettings, environment: RadioEnvironment, key: str) -> np.ndarray:
    placement = settings.place
    assert placement is not None
    survey = TrafficSurvey.of(environment.visited_m, environment.vehicle_seconds, environment.streets)
    if reason := placement.objection(survey):
        raise InputError(f"{key}.place: '{placement.name}' {reason}")
    count = MAX_SITES + 1 if settings.count is None else settings.count
    answer = placement.place(survey, count, settings.spacing_m)
    return checked_points_m(answer, f"{key}.place: place() of '{placement.name}'")[:count]


def table_positions_m(rows: Rows, environment: RadioEnvironment) -> np.ndarray:
    """A table's x and y, or its lon and lat projected as the map is."""
    if "x" in rows and "y" in rows:
        positions_m = np.column_stack([rows.numbers(axis, -1e8, 1e8) for axis in "xy"])
        if (np.abs(positions_m) <= (180, 90)).all() and 0 < np.ptp(positions_m, axis=0).max() < 1:
            raise InputError(f"{rows.path}: x and y span less than a metre. For degrees, head them lon and lat.")
        return positions_m
    if (projection := environment.projection) is None:
        raise InputError(f"{rows.path}: gives lon and lat, but the map has no projection. Give x and y in its metres.")
    return np.column_stack(projection.to_metres(rows.numbers("lon", -180, 180), rows.numbers("lat", -90, 90)))


def _near_traffic(positions_m: np.ndarray, environment: RadioEnvironment) -> np.ndarray:
    return np.linalg.norm(positions_m - positions_m.clip(*environment.bounds_m), axis=1) < _NEAR_THE_TRAFFIC_M


def _read_sites(path: Path, environment: RadioEnvironment) -> tuple[list[str | None], np.ndarray]:
    """The names and positions in a table. Far sites are dropped, and the sectors of one mast count once."""
    columns = {**POSITION_COLUMNS, "name": ("name", "site", "site_name", "id", "site_id")}
    table = TableFormat(columns, has_position, "x and y, or lon and lat", _columns_without_header)
    rows = read_whole_table(path, table)
    is_plain = rows.has_header or "lon" in rows
    positions_m = table_positions_m(rows, environment) if is_plain else _unheaded_positions_m(rows, environment)
    names = rows.text("name") if "name" in rows else np.full(len(positions_m), "")
    rows.refuse(np.isin(np.char.lower(names.astype(str)), ["total", "sum"]), "name", "is no site; delete the row")
    kept = np.sort(np.unique(positions_m, axis=0, return_index=True)[1])
    if (near := _near_traffic(positions_m[kept], environment)).any():
        kept = kept[near]
    return names[kept].tolist(), positions_m[kept][: MAX_SITES + 1]


def _columns_without_header(cells: Sequence[str]) -> dict[int, str]:
    """The columns of OpenCelliD's country files, or of two coordinates with or without a name beside them."""
    if len(cells) == _OPENCELLID_WIDTH and cells[0] in _OPENCELLID_RADIOS:
        return {6: "lon", 7: "lat"}
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    numbers = [index for index in filled if re.fullmatch(_NUMBER, cells[index].strip())]
    words = [index for index in filled if index not in numbers]
    if len(numbers) != 2 or len(words) > 1:
        return {}
    return dict(zip([*numbers, *words], ("x", "y", "name"), strict=False))


def _unheaded_positions_m(rows: Rows, environment: RadioEnvironment) -> np.ndarray:
    """Two columns with no heading: metres, or degrees in whichever order puts sites near the traffic."""
    pairs = np.column_stack([rows.numbers(axis) for axis in "xy"])
    if (projection := environment.projection) is None or np.abs(pairs).max() > 180:
        return table_positions_m(rows, environment)
    readings_m = [np.column_stack(projection.to_metres(*order.T)) for order in (pairs, pairs[:, ::-1])]
    near_m = [reading_m for reading_m in readings_m if _near_traffic(reading_m, environment).any()]
    if len(near_m) != 1:
        raise InputError(
            f"{rows.path}: the traffic does not show whether these are metres or degrees, or in which order. "
            "Add a header row: x,y or lon,lat or lat,lon."
        )
    return near_m[0]
