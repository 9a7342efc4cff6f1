"""Floating-car data in XML, CSV or Parquet, read as a stream of samples."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from fedcav.errors import InputError
from fedcav_sim.tables import POSITION_COLUMNS, Rows, has_position, read_table
from fedcav_sim.traffic.xmlstream import parse_blocks, parse_time_s

_COLUMNS = {
    **{name: (*known, f"vehicle_{name}", f"person_{name}") for name, known in POSITION_COLUMNS.items()},
    "time": ("timestep_time", "time", "time_s", "t", "t_s", "timestep", "timestamp"),
    "id": ("vehicle_id", "person_id", "id", "vehicle", "veh_id"),
    "angle": ("vehicle_angle", "person_angle", "angle", "heading", "heading_deg", "angle_deg"),
    "speed": ("vehicle_speed", "person_speed", "speed", "speed_mps", "speed_m_s"),
    "type": ("vehicle_type", "person_type", "type", "vtype"),
    "lane": ("vehicle_lane",),
    "edge": ("vehicle_edge",),
    "person": ("person_type",),
}
_ROWS_LOOKED_BACK = 50_000
_XML_ROWS_AT_ONCE = 100_000


class Samples(NamedTuple):
    """Columns of equal length. An unknown angle or speed is NaN."""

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


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".parquet"))


def read_samples(path: Path) -> Iterator[Samples]:
    return _table_samples(path) if is_table(path) else _xml_samples(path)


def _xml_samples(path: Path) -> Iterator[Samples]:
    rows: list[tuple[float, str, str, bool, float, float, float, float]] = []
    times: list[float] = []
    now = np.nan

    def on_element(tag: str, given: dict[str, str]) -> None:
        nonlocal now
        if tag == "vehicle" or tag == "person":
            get = given.get
            x, y, angle, speed = given["x"], given["y"], get("angle", "nan"), get("speed", "nan")
            person = tag == "person"
            rows.append((now, given["id"], get("type", ""), person, float(x), float(y), float(angle), float(speed)))
        elif tag == "timestep":
            now = parse_time_s(given["time"])
            times.append(now)

    def flush() -> Samples:
        kinds = (float, object, object, bool, float, float, float, float)
        columns = [np.array(column, kind) for column, kind in zip(zip(*rows, strict=True), kinds, strict=True)]
        rows.clear()
        if np.isnan(columns[0]).any():
            raise InputError(f"{path}: a vehicle stands outside any <timestep>")
        return Samples(*columns, min(times))  # type: ignore[arg-type, call-arg]

    def last_good_time() -> str:
        return f". The last whole step is at {times[-2]:g} s" if len(times) > 1 else ""

    for _ in parse_blocks(path, on_element, last_good_time):
        if len(rows) >= _XML_ROWS_AT_ONCE:
            yield flush()
    if rows:
        yield flush()


def _table_samples(path: Path) -> Iterator[Samples]:
    def is_enough(names: set[str]) -> bool:
        return {"time", "id"} <= names and has_position(names)

    def check(rows: Rows, is_last: bool) -> Samples:
        if is_last and rows.ends_mid_row():
            whole_s = np.unique(_times_s(replace(rows, cells=rows.cells[-_ROWS_LOOKED_BACK:-1])))
            cut_time = rows.text("time")[-1]
            step_is_cut = len(rows.cells) > 1 and rows.text("time")[-2].startswith(cut_time)
            good_s = whole_s[: len(whole_s) - step_is_cut]
            progress = f". The last whole step is at {good_s[-1]:g} s" if len(good_s) else ""
            raise InputError(f"{path}, line {rows.cells.index[-1]}: the file is cut off within a row{progress}")
        return _samples(rows, _times_s(rows))

    chunks = (
        rows
        for rows in read_table(path, _COLUMNS, is_enough, "time, id, and x and y or lon and lat")
        if len(rows.cells)
    )
    for rows, following in pairwise(chain(chunks, [None])):
        assert rows is not None
        yield check(rows, is_last=following is None)


def _times_s(rows: Rows) -> np.ndarray:
    cells = rows.cells["time"]
    if pd.api.types.is_numeric_dtype(cells) or not cells.astype("str").str.contains(":", regex=False).any():
        return rows.numbers("time")
    if cells.astype("str").str.match(r"\s*\d{4}-\d\d-\d\d").any():
        moments = pd.to_datetime(cells.astype("str").str.strip(), format="ISO8601", utc=True, errors="coerce")
        rows.refuse(moments.isna().to_numpy(), "time", "is not a date and time such as 2024-05-17 07:30:00")
        return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    codes, texts = pd.factorize(rows.text("time"))
    values = np.empty(len(texts))
    for code, text in enumerate(texts):
        try:
            values[code] = parse_time_s(text)
        except ValueError:
            rows.refuse(codes == code, "time", "is not a time in seconds, h:m:s or d:h:m:s")
    wraps = (np.diff(values[codes], prepend=0) < -23 * 3600) & (values.max() < 86_400)
    rows.refuse(wraps, "time", "seems to be past midnight; write the day too, as d:h:m:s")
    return values[codes]


def _samples(every: Rows, time_s: np.ndarray) -> Samples:
    in_degrees = not ("x" in every and "y" in every)
    x, y = ("lon", "lat") if in_degrees else ("x", "y")
    filled = every.cells[["id", x, y]].notna().any(axis=1).to_numpy()  # SUMO writes a row for an empty step
    if "type" in every:
        filled = filled & (every.text("type") != "DEFAULT_CONTAINERTYPE")
    rows = replace(every, cells=every.cells[filled])
    count = len(rows.cells)
    rows.refuse(rows.cells["id"].isna().to_numpy(), "id", "")
    is_person = np.full(count, "person" in rows)
    if "lane" in rows and "edge" in rows and rows.cells["lane"].notna().any():
        is_person |= (rows.text("lane") == "") & (rows.text("edge") != "")  # SUMO lists persons among the vehicles
    angle_deg, speed_mps = (
        rows.numbers(name, optional=True) if name in rows else np.full(count, np.nan) for name in ("angle", "speed")
    )
    type_column = next((name for name in ("type", "person") if name in rows), None)
    types = rows.text(type_column) if type_column else np.full(count, "", object)
    position = rows.numbers(x), rows.numbers(y)
    first_time_s = float(time_s.min())
    return Samples(
        time_s[filled], rows.text("id"), types, is_person, *position, angle_deg, speed_mps, first_time_s, in_degrees
    )
