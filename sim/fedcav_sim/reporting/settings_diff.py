"""The settings in which runs differ, from their scenario.yaml files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcav.yamlfile import read_yaml
from fedcav_sim.reporting.comparison_tables import NOT_SET


def differing_settings(folders: Sequence[Path]) -> dict[str, list[Any]]:
    """Each dotted key that is not the same in all, with its value in each."""
    return dict(_differences([read_yaml(folder / "scenario.yaml")[0] for folder in folders], ""))


def _differences(values: list[Any], key: str) -> Iterator[tuple[str, list[Any]]]:
    if all(value == values[0] for value in values):
        return
    is_choice = len({str(value.get("name")) for value in values if isinstance(value, dict)}) > 1
    if is_choice or not all(isinstance(value, dict) for value in values):
        yield key, values  # one method's settings mean nothing for another, so they stay with its name
        return
    for name in dict.fromkeys(name for value in values for name in value):
        yield from _differences([value.get(name, NOT_SET) for value in values], f"{key}.{name}".removeprefix("."))
