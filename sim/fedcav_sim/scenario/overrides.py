"""Overrides such as `fleet.size=100`, and how they change a scenario before it is validated."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from fedcav.errors import InputError
from fedcav.yamlfile import parse_yaml
from fedcav_sim.radio.settings import SitedSettings
from fedcav_sim.radio.site_settings import SiteSettings
from fedcav_sim.scenario.keys import all_keys, names_a_component

type Overrides = Mapping[str, Any] | Iterable[str]
"""`{"fleet.size": 100}` or `["fleet.size=100"]`."""


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip() or not value.strip():
        raise InputError(f"'{text}' should have the form key=value, with no spaces, such as fleet.size=100")
    return key.strip(), value


def as_mapping(overrides: Overrides | None) -> dict[str, Any]:
    """The overrides as values by dotted key."""
    if not isinstance(overrides, Mapping):
        pairs = map(split_assignment, [overrides] if isinstance(overrides, str) else overrides or ())
        overrides = {key: parse_yaml(value, f"{key}={value}")[0] for key, value in pairs}
    return dict(flatten(overrides))


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value by its dotted key, so that `{"fleet": {"size": 9}}` means what `fleet.size=9` does."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key in _sections():
            yield from flatten(value, f"{key}.")
        else:
            yield key, str(value) if isinstance(value, Path) else value


@cache
def _sections() -> set[str]:
    """The sections whose keys are set one by one. Those of `sites` exclude each other, so it is replaced whole."""
    return {section for key, _ in all_keys() if not (section := key.rpartition(".")[0]).endswith("sites")}


def remove(data: dict[str, Any], dotted: str) -> None:
    *parents, last = dotted.split(".")
    for part in parents:
        if not isinstance(data := data.get(part), dict):  # type: ignore[assignment]
            return
    data.pop(last, None)


def assign(data: dict[str, Any], dotted: str, value: Any) -> None:
    """Set a dotted key in nested maps and lists, making any section that is missing."""
    *parents, last = dotted.split(".")
    here: Any = data
    for depth, part in enumerate(parents, 1):
        key = _key(here, part, dotted)
        # Copied, because a YAML alias may share it with another key.
        here[key] = _spelled_out(parents[:depth], here[key] if isinstance(here, list) else here.get(key), dotted)
        here = here[key]
    here[_key(here, last, dotted)] = deepcopy(value)


def _key(container: Any, part: str, dotted: str) -> Any:
    if not isinstance(container, list):
        return part
    if not part.isdecimal() or int(part) >= len(container):
        raise InputError(f"{dotted}: '{part}' should be a position in a list of {len(container)}, counted from 0")
    return int(part)


def _spelled_out(path: list[str], value: Any, dotted: str) -> Any:
    """A section's short form as the map that it stands for, so that one of its keys can be set."""
    if value is None or isinstance(value, dict | list):
        return {} if value is None else value.copy()
    key = path[-1]
    if key in ("cell", "rsu", "network"):
        return SitedSettings.spelled_out(value)
    if dotted.startswith(f"fleet.profiles.{key}."):
        return {"file": value}
    if option := {"semi": "preset", "wraps": "strategy"}.get(key):
        return {option: value}
    if key == "sites":
        return SiteSettings.spelled_out(value)
    if names_a_component(".".join(path)):
        return {"name": value}
    raise InputError(f"{dotted}: '{key}' holds a single value, so it has no keys under it")
