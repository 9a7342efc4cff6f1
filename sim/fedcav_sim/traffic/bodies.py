"""What kind of road user a SUMO vehicle type is, and how large."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.xmlstream import parse


class Body(NamedTuple):
    kind: Kind
    length_m: float
    width_m: float
    height_m: float


USUAL_BODY = {
    Kind.CAR: Body(Kind.CAR, 4.6, 1.8, 1.5),
    Kind.BUS: Body(Kind.BUS, 12.0, 2.5, 3.2),
    Kind.TRUCK: Body(Kind.TRUCK, 7.1, 2.4, 3.2),
    Kind.CYCLIST: Body(Kind.CYCLIST, 1.6, 0.65, 1.75),
    Kind.PEDESTRIAN: Body(Kind.PEDESTRIAN, 0.3, 0.55, 1.72),
    Kind.OTHER: Body(Kind.OTHER, 20.0, 2.4, 3.2),
}
_WORDS = {
    Kind.PEDESTRIAN: r"ped|pedtype|pedestrians?|persons?|wheelchair",
    Kind.CYCLIST: r"bikes?|biketype|bicycles?|cyclists?|motorcycles?|motorbikes?|moped|scooter",
    Kind.BUS: r"bus|buses|coach",
    Kind.TRUCK: r"trucks?|lorry|trailer|semitrailer|hgv|hdv",
    Kind.OTHER: r"tram|rail|railtype|train|subway|ship|aircraft|drone|container|containertype",
}


def kind_named(text: str) -> Kind:
    """The kind that a class, shape or type name such as `city_bus` speaks of. Anything else is a car."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]
    matching = (kind for kind, pattern in _WORDS.items() if any(re.fullmatch(pattern, word) for word in words))
    return next(matching, Kind.CAR)


def read_bodies(files: Iterable[Path]) -> dict[str, Body]:
    """The body of every `vType` in SUMO route and additional files, and in those that they include."""
    bodies: dict[str, Body] = {}
    pending, seen = list(files), set()

    def on_element(tag: str, attributes: dict[str, str]) -> None:
        if tag == "include":
            pending.append(file.parent / attributes["href"])
        elif tag == "vType":
            described = f"{attributes.get('vClass', '')} {attributes.get('guiShape', '')}".strip()
            usual = USUAL_BODY[kind_named(described or attributes["id"])]
            sizes = zip(("length", "width", "height"), usual[1:], strict=True)
            bodies[attributes["id"]] = Body(usual.kind, *(float(attributes.get(name, size)) for name, size in sizes))

    while pending:
        if (file := pending.pop().resolve()) not in seen:
            seen.add(file)
            parse(file, on_element)
    return bodies
