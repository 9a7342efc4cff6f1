"""Floating-car data in XML, CSV or Parquet, read as a stream of samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.traffic.settings import TraceColumns
from fedcav_sim.traffic.tables import POSITION_COLUMNS, Rows, TableFormat, has_position, plain_heading, read_table
from fedcav_sim.traffic.timestamps import times_s
from fedcav_sim.traffic.xmlstream import parse_blocks, parse_time_s

_VEHICLE_WORDS = ("vehicle", "veh", "taxi", "cab", "car", "bus", "truck", "van", "device", "unit", "driver")
_TRACK_WORDS = ("trajectory", "traj", "track", "trace", "trip", "object", "agent", "node", "user")
_PERSON_FIELDS = ("id", "x", "y", "angle", "speed", "type")


def _id_headings(words: Sequence[str]) -> list[str]:
    return [word + ending for ending in ("_id", "id", "_no", "_number") for word in words]


_COLUMNS: dict[str, Sequence[str]] = {
    **{name: (*known, f"vehicle_{name}") for name, known in POSITION_COLUMNS.items()},
    "time": (
        *("timestep_time", "time", "time_s", "t", "t_s", "timestep", "timestamp", "time_stamp", "timestamp_s", "ts"),
        *("datetime", "date_time", "time_utc", "utc", "gps_time", "unix_time", "unix_s", "epoch", "seconds"),
    ),
    "time_ms": ("time_ms", "t_ms", "timestamp_ms"),
    "date": ("date",),
    "vehicle": (*_id_headings(_VEHICLE_WORDS), "vehicle", "taxi", "plate", "vin", "imei"),
    "id": ("id",),
    "track": (*_id_headings(_TRACK_WORDS), "trajectory", "track"),
    "angle": ("vehicle_angle", "angle", "heading", "heading_deg", "angle_deg"),
    "speed": ("vehicle_speed", "speed", "speed_mps", "speed_m_s"),
    "type": ("vehicle_type", "type", "vtype", "vclass", "vehicle_class"),
    **{name: (f"vehicle_{name}", name) for name in ("lane", "edge", "pos", "slope")},
    **{f"person_{name}": (f"person_{name}",) for name in _PERSON_FIELDS},
}
_RIVALS = ({"vehicle", "id", "track"}, {"time", "time_ms"}, {"x", "y", "lon", "lat"})
_ROWS_LOOKED_BACK = 50_000
_XML_ROWS_AT_ONCE = 100_000


class Samples(NamedTuple):
    """Some rows of a trace file, as columns of equal length. An unknown angle or speed is NaN."""

    time_s: np.ndarray
    id: np.ndarray
    type: np.ndarray
    is_person: np.ndarray
    x: np.ndarray
    y: np.ndarray
    angle_deg: np.ndarray
    speed_mps: np.ndarray
    first_time_s: float
    """Of this part of the file, empty steps included."""
    in_degrees: bool = False
    """The file says that x and y are longitude and latitude. SUMO's own files do not say."""
    by_sumo: bool = True
    """The file is SUMO's FCD output, as against a log of real vehicles."""


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".parquet"))


def read_samples(path: Path, columns: TraceColumns | None = None) -> Iterator[Samples]:
    """The samples of an XML, CSV or Parquet trace, a bounded number at a time."""
    named = columns.model_dump(exclude_none=True) if columns else {}
    if is_table(path):
        return _table_samples(path, named)
    if named:
        raise InputError(f"traffic.columns: is for tables, and {path.name} is XML")
    return _xml_samples(path)


def _xml_samples(path: Path) -> Iterator[Samples]:
    rows: list[tuple[float, str, str, bool, float, float, float, float]] = []
    times: list[float] = []
    now = np.nan

    def on_element(tag: str, given: dict[str, str]) -> None:
        nonlocal now
        if tag == "vehicle" or tag == "person":
            x, y = float(given["x"]), float(given["y"])
            angle = float(given.get("angle", "nan"))
            speed = float(given.get("speed", "nan"))
            rows.append((now, given["id"], given.get("type", ""), tag == "person", x, y, angle, speed))
        elif tag == "timestep":
            now = parse_time_s(given["time"])
            times.append(now)

    def flush() -> Samples:
        kinds = (float, object, object, bool, float, float, float, float)
        columns = [np.array(column, kind) for column, kind in zip(zip(*rows, strict=True), kinds, strict=True)]
        rows.clear()
        if np.isnan(columns[0]).any():
            raise InputError(f"{path}: a vehicle stands outside any <timestep>")
        return Samples(*columns, min(times))  # type: ignore[call-arg]

    def last_good_time() -> str:
        return f". The last whole step is at {times[-2]:g} s" if len(times) > 1 else ""

    for _ in parse_blocks(path, on_element, last_good_time):
        if len(rows) >= _XML_ROWS_AT_ONCE:
            yield flush()
    if rows:
        yield flush()


def _table_samples(path: Path, named: dict[str, str]) -> Iterator[Samples]:
    """`named` holds the user's headings for some of our columns, or their numbers if the table has no header."""

    def is_enough(names: set[str]) -> bool:
        names = {name.removeprefix("person_") for name in names}
        return all(names & rivals for rivals in _RIVALS) and has_position(names) and named.keys() <= names

    def by_number(cells: Sequence[str]) -> dict[int, str]:
        numbers = {int(heading) - 1: name for name, heading in named.items() if heading.isdecimal()}
        fits = is_enough(set(numbers.values())) and all(0 <= number < len(cells) for number in numbers)
        return numbers if fits else {}

    needs = " and ".join(f"'{heading}'" for heading in named.values())
    needs = f"{needs and needs + ' among '}columns for time, id, and x and y or lon and lat"
    needs += " (traffic.columns names others)"
    tables = read_table(path, TableFormat(_known_headings(named), is_enough, needs, by_number))
    id_column = None
    for rows, following in pairwise(chain((rows for rows in tables if len(rows.cells)), [None])):
        assert rows is not None
        if following is None and rows.ends_mid_row():
            raise InputError(f"{path}, line {rows.cells.index[-1]}: the file is cut off within a row{_progress(rows)}")
        id_column = id_column or _id_column(rows)
        yield _samples(rows, id_column)


def _known_headings(named: dict[str, str]) -> dict[str, Sequence[str]]:
    """The headings for each column. One that the user names is no guess for another, and its rivals are dropped."""
    given = {name: [plain_heading(heading)] for name, heading in named.items()}
    dropped = {name for rivals in _RIVALS if rivals & named.keys() for name in rivals}
    for pair in ({"x", "y"}, {"lon", "lat"}):
        if pair & named.keys():
            dropped -= pair
    guessed = {name: [one for one in known if [one] not in given.values()] for name, known in _COLUMNS.items()}
    return {name: known for name, known in (guessed | given).items() if name in given or name not in dropped}


def _progress(rows: Rows) -> str:
    """A sentence on the last whole step of rows whose last one is cut off."""
    earlier = replace(rows, cells=rows.cells[-_ROWS_LOOKED_BACK:-1])
    if not len(earlier.cells):
        return ""
    texts = rows.text("time" if "time" in rows else "time_ms")
    whole_s = np.unique(times_s(earlier))
    whole_s = whole_s[:-1] if texts[-2].startswith(texts[-1]) else whole_s
    return f". The last whole step is at {whole_s[-1]:.12g} s" if len(whole_s) else ""


def _id_column(rows: Rows) -> str:
    """The column that names the vehicle. Another may number the rows, name a trip, or be shared by several vehicles.

    Of those that join the rows into short hops, it is the one with the fewest values.
    """
    candidates = [name for name in ("vehicle", "id", "track") if name in rows]
    if len(candidates) < 2 or plain_heading(rows.headings.get("vehicle", "")) == "vehicle_id":
        return next(iter(candidates), "id")
    x, y = (rows.numbers(axis, optional=True) for axis in _axes(rows))
    places = pd.Series(x + 1j * y, rows.cells.index).iloc[np.argsort(times_s(rows), kind="stable")].dropna()
    hops = {name: (places - places.groupby(rows.cells[name]).shift()).abs().quantile(0.9) for name in candidates}
    likely = [name for name in candidates if hops[name] <= 2 * pd.Series(hops).min()]
    return min(likely or candidates, key=lambda name: rows.cells[name].nunique())


def _axes(rows: Rows) -> list[str]:
    return ["x", "y"] if "x" in rows and "y" in rows else ["lon", "lat"]


def _with_persons(rows: Rows, id_column: str) -> tuple[Rows, np.ndarray]:
    """The rows with ids under `id` and persons in the vehicles' columns, and which rows are of persons.

    SUMO's xml2csv.py gives persons columns of their own.
    """
    cells = rows.cells.copy()
    headings = dict(rows.headings)
    if id_column in rows:
        cells["id"] = cells[id_column]
        headings["id"] = headings[id_column]
    for name in _PERSON_FIELDS:
        if (own := f"person_{name}") in rows:
            cells[name] = cells[name].fillna(cells[own]) if name in cells else cells[own]
    is_person = rows.cells["person_x"].notna().to_numpy() if "person_x" in rows else np.zeros(len(cells), bool)
    return replace(rows, cells=cells, headings=headings), is_person


def _samples(every: Rows, id_column: str) -> Samples:
    time_s = times_s(every)
    by_sumo = every.headings.get("time") == "timestep_time" or ("pos" in every and "slope" in every)
    every, is_person = _with_persons(every, id_column)
    axes = _axes(every)
    in_degrees = "lon" in axes
    filled = every.cells[["id", *axes]].notna().any(axis=1).to_numpy()  # SUMO writes a row for an empty step
    if "type" in every:
        filled = filled & (every.text("type") != "DEFAULT_CONTAINERTYPE")
    rows = replace(every, cells=every.cells[filled])
    rows.refuse(rows.cells["id"].isna().to_numpy(), "id", "")
    is_person = is_person[filled]
    if by_sumo and "lane" in rows and "edge" in rows and rows.cells["lane"].notna().any():
        is_person |= (rows.text("lane") == "") & (rows.text("edge") != "")  # SUMO lists persons among the vehicles
    unknown = np.full(len(rows.cells), np.nan)
    motion = [rows.numbers(name, optional=True) if name in rows else unknown for name in ("angle", "speed")]
    x, y = (rows.numbers(axis, optional=not by_sumo) for axis in axes)
    for axis, own, other in zip(axes, (x, y), (y, x), strict=True):
        rows.refuse(np.isnan(own) & ~np.isnan(other), axis, "is not a number, though the other coordinate is")
    if in_degrees:
        x = np.where((x == 0) & (y == 0), np.nan, x)  # as a receiver with no fix writes
    types = rows.text("type") if "type" in rows else np.full(len(x), "", object)
    columns = [time_s[filled], rows.text("id"), types, is_person, x, y, *motion]
    return Samples._make([*columns, float(time_s.min()), in_degrees, by_sumo])
