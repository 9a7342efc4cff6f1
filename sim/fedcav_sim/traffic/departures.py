"""The departures that SUMO's route files and additional files ask for."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedcav.errors import InputError
from fedcav_sim.traffic.xmlstream import parse_blocks, parse_time_s

_VEHICLE_TAGS = ("vehicle", "trip", "flow")
_OTHER_TAGS = ("person", "personFlow", "container", "containerFlow")
_TIME = re.compile(r"\s*\+?[\d.]+(e[+-]?\d+|(:[\d.]+){2,3})?\s*", re.IGNORECASE)
_RECORDING_SWITCH = re.compile(r"has\.fcd\.(person-)?device")
_RECORDING_SHARE = re.compile(r"(person-)?device\.fcd\.probability")


class Departure(NamedTuple):
    """One vehicle, person or container, or a flow of them."""

    id: str
    time_s: float | None
    """None if the file gives no time, as for a vehicle that waits for its passenger."""
    is_vehicle: bool
    is_flow: bool
    has_line: bool
    """Whether it is public transport."""


def read_departures(
    path: Path, type_scales: dict[str, float] | None = None, _within: tuple[Path, ...] = ()
) -> Iterator[Departure]:
    """The file's departures in its own order, with those of the files that it includes.

    `type_scales` gains each vehicle type that scales its own demand.
    """
    if path.resolve() in _within:
        raise InputError(f"{path}: includes itself")
    found: list[Departure | Path] = []
    interval_begin = ""

    def on_element(tag: str, given: dict[str, str]) -> None:
        nonlocal interval_begin
        if tag in _VEHICLE_TAGS or tag in _OTHER_TAGS:
            is_flow = tag.lower().endswith("flow")
            time = given.get("begin", interval_begin) if is_flow else given.get("depart", "")
            time_s = parse_time_s(time) if _TIME.fullmatch(time) else None
            found.append(Departure(given.get("id", ""), time_s, tag in _VEHICLE_TAGS, is_flow, bool(given.get("line"))))
        elif tag == "interval":
            interval_begin = given.get("begin", "")
        elif tag == "include":
            found.append(path.parent / given["href"])
        elif tag == "vType" and type_scales is not None and float(given.get("scale", 1)) != 1:
            type_scales[given["id"]] = float(given["scale"])
        elif tag == "param":
            _refuse_if_hidden(given.get("key", ""), given.get("value", ""))

    for _ in parse_blocks(path, on_element, block_bytes=1 << 16):
        for one in found:
            if isinstance(one, Path):
                yield from read_departures(one, type_scales, (*_within, path.resolve()))
            else:
                yield one
        found.clear()


def _refuse_if_hidden(key: str, value: str) -> None:
    """Refuse a parameter that hides road users from the trace. No option of SUMO's can override it."""
    is_off = _RECORDING_SWITCH.fullmatch(key) and value.lower() in ("false", "no", "off", "0", "f", "-")
    if is_off or (_RECORDING_SHARE.fullmatch(key) and float(value) < 1):
        raise ValueError(
            f"the parameter {key}={value} hides road users from SUMO's trace, though they drive. Remove it; "
            "fleet.size and fleet.trip_share say how many vehicles are connected."
        )
