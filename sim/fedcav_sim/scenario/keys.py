"""Every key of a scenario, by its dotted name."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from fedcav.components import Component
from fedcav.settings import Settings
from fedcav_sim.scenario.settings import Scenario


def all_keys(section: type[Settings] = Scenario, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Sections and their keys. `*` stands for a list's position or a map's key."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        for inner, path in _sections_in(field.annotation, f"{prefix}{name}."):
            yield from all_keys(inner, path)


def _sections_in(annotation: Any, path: str) -> Iterator[tuple[type[Settings], str]]:
    if get_origin(annotation) is None:
        if isinstance(annotation, type) and issubclass(annotation, Settings) and not issubclass(annotation, Component):
            yield annotation, path
        return
    for argument in get_args(annotation):
        yield from _sections_in(argument, f"{path}*." if get_origin(annotation) in (list, dict) else path)
