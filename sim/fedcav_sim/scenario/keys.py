"""Every key of a scenario, by its dotted name."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAliasType, get_args, get_origin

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


def names_a_component(key: str) -> bool:
    """Whether this dotted key holds a component, such as `federation.algorithm` or `fleet.work.bus.codec`."""
    return bool(_component_keys().fullmatch(key))


@cache
def _component_keys() -> re.Pattern[str]:
    keys = [key for key, field in all_keys() if _is_component(field.annotation)]
    return re.compile("|".join(re.escape(key).replace(r"\*", "[^.]+") for key in keys))


def _is_component(annotation: Any) -> bool:
    if isinstance(annotation, TypeAliasType):
        return _is_component(annotation.__value__)
    if isinstance(annotation, type):
        return issubclass(annotation, Component)
    return get_origin(annotation) not in (list, dict) and any(map(_is_component, get_args(annotation)))


def _sections_in(annotation: Any, path: str) -> Iterator[tuple[type[Settings], str]]:
    if get_origin(annotation) is None:
        if isinstance(annotation, type) and issubclass(annotation, Settings) and not issubclass(annotation, Component):
            yield annotation, path
        return
    for argument in get_args(annotation):
        yield from _sections_in(argument, f"{path}*." if get_origin(annotation) in (list, dict) else path)
