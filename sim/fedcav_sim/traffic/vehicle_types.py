"""What kind of road user a SUMO vehicle type is, and how large."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.xmlstream import parse


class VehicleType(NamedTuple):
    """The kind and size of a road user."""

    kind: Kind
    length_m: float
    width_m: float
    height_m: float


DEFAULT_TYPES = {
    Kind.CAR: VehicleType(Kind.CAR, 4.6, 1.8, 1.5),
    Kind.BUS: VehicleType(Kind.BUS, 12.0, 2.5, 3.2),
    Kind.TRUCK: VehicleType(Kind.TRUCK, 7.1, 2.4, 3.2),
    Kind.CYCLIST: VehicleType(Kind.CYCLIST, 1.6, 0.65, 1.75),
    Kind.PEDESTRIAN: VehicleType(Kind.PEDESTRIAN, 0.3, 0.55, 1.72),
    Kind.OTHER: VehicleType(Kind.OTHER, 20.0, 2.4, 3.2),
}
_WORDS = {  # the unmistakable ones count within a longer word too, as in `avgbicycle`
    Kind.PEDESTRIAN: r".*(pedestrian|wheelchair).*|peds?|pedtype|persons?",
    Kind.CYCLIST: r".*(bike|(bi|tri|motor|^)cycle|cyclist|moped|scooter|pedelec|fahrrad).*|moto",
    Kind.BUS: r".*(bus|buses|busses|coach)|bus(line|type).*",
    Kind.TRUCK: r".*(truck|lorry|lorries|trailer).*|hgv|hdv|lkw",
    Kind.OTHER: r".*(tram|tramway|rail|railway|subway)|trains?|railtype|ship|aircraft|drone|container|containertype",
}
_KINDS_IN_SUMO = {  # the classes and shapes whose words do not say what they are
    "cable_car": Kind.OTHER,
    "public_transport": Kind.BUS,
    "transport": Kind.TRUCK,
    "firebrigade": Kind.TRUCK,
}
_SIZES = ("length", "width", "height")
_VAGUE_CLASSES = ("ignoring", "custom1", "custom2")


def kind_named(text: str) -> Kind:
    """The kind that a class, shape or type name such as `city_bus` speaks of. Anything else is a car."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]
    matching = (kind for kind, pattern in _WORDS.items() if any(re.fullmatch(pattern, word) for word in words))
    return next(matching, Kind.CAR)


def vehicle_type_of(type_id: str, is_person: bool, defined: dict[str, VehicleType]) -> VehicleType:
    """The `defined` type of this name, or else the default one for the kind that the name suggests."""
    type_id = type_id.partition("@")[0]  # SUMO names a vehicle's own copy of a type `type@vehicle`
    found = defined.get(type_id) or DEFAULT_TYPES[kind_named(type_id)]
    return DEFAULT_TYPES[Kind.PEDESTRIAN] if is_person and found.kind < Kind.PEDESTRIAN else found


def read_vehicle_types(files: Iterable[Path]) -> dict[str, VehicleType]:
    """The kind and size of every `vType` in SUMO route and additional files, and in those that they include."""
    types: dict[str, dict[str, str]] = {}
    sizes_m: dict[str, dict[str, float]] = {}
    distribution_of: dict[str, str] = {}
    open_distribution = ""
    pending = list(files)
    seen = set()

    def on_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal open_distribution
        if tag == "include":
            pending.append(file.parent / attributes["href"])
        elif tag == "vTypeDistribution":
            open_distribution = attributes["id"]
            distribution_of.update(dict.fromkeys(attributes.get("vTypes", "").split(), open_distribution))
        elif tag == "vType" and (name := attributes.get("id")):
            types[name] = attributes
            sizes_m[name] = {f"{size}_m": float(attributes[size]) for size in _SIZES if size in attributes}
            distribution_of.setdefault(name, open_distribution)

    def on_end(tag: str) -> None:
        nonlocal open_distribution
        if tag == "vTypeDistribution":
            open_distribution = ""

    while pending:
        if (file := pending.pop().resolve()) not in seen:
            seen.add(file)
            parse(file, on_element, on_end)
    kinds = {name: _kind_of_type(attributes, distribution_of[name]) for name, attributes in types.items()}
    return {name: DEFAULT_TYPES[kind]._replace(**sizes_m[name]) for name, kind in kinds.items()}  # type: ignore[arg-type]


def _kind_of_type(attributes: dict[str, str], distribution: str) -> Kind:
    """The kind by a type's `vClass`, then its `guiShape`. With neither, by its name, then its distribution's name."""
    stated = [text for text in map(attributes.get, ("vClass", "guiShape")) if text and text not in _VAGUE_CLASSES]
    kinds = [_KINDS_IN_SUMO.get(text.partition("/")[0]) or kind_named(text) for text in stated]
    kinds = kinds or [kind_named(attributes["id"]), kind_named(distribution)]
    return next((kind for kind in kinds if kind is not Kind.CAR), Kind.CAR)
