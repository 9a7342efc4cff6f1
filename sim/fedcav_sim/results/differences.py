"""What separate runs differ in: their settings, and the code, devices and inputs that made them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcav.cache import fingerprint
from fedcav.yamlfile import read_yaml
from fedcav_sim.results.labels import NOT_SET, label

type Columns = dict[str, list[Any]]
"""For each key, its value in each run."""

_DATA = ("data.", "task")


def distinguishing_keys(folders: Sequence[Path], summaries: Sequence[dict[str, Any]]) -> Columns:
    """Return the keys that a sweep of these runs would have had. Replicates differ in `seed` alone."""
    keys = differing_settings(folders)
    seeds = {"seed": keys.pop("seed")} if "seed" in keys else {}
    origins = _differing_origins(summaries, keys)
    keys = _with_variant(keys, [one["name"] for one in summaries], [folder.resolve() for folder in folders]) | origins
    if len(set(_pattern(list(zip(*keys.values(), *seeds.values(), strict=True))))) < len(folders):
        keys["run"] = list(map(str, folders))  # repeats of one seed are no replicates
    return keys | seeds


def differing_settings(folders: Sequence[Path]) -> Columns:
    """Return each dotted key that is not the same in all of these runs' scenario.yaml files."""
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


def _differing_origins(summaries: Sequence[dict[str, Any]], settings: Columns) -> Columns:
    """Return each origin that is not the same in all runs, with its value in each, unless another key explains it.

    `settings` are the dotted keys in which the runs differ, without `seed`.
    """
    found: Columns = {}

    def add(key: str, values: list[str], causes: tuple[str, ...] = ()) -> None:
        """Keep `key` if its values differ between runs that agree in every key that starts with one of `causes`."""
        given = [own for name, own in (settings | found).items() if name.startswith(causes)]
        groups = [tuple(label(own[index]) for own in given) for index in range(len(values))]
        if len(set(zip(groups, values, strict=True))) > len(set(groups)):
            found[key] = values

    shared = set.intersection(*(set(one["libraries"]) for one in summaries))
    add("release", [one["libraries"]["fedcav-sim"] for one in summaries])
    add("code", [one.get("source_sha256", "")[:8] or "unrecorded" for one in summaries], ("release",))
    versions = [{name: one["libraries"][name] for name in shared} for one in summaries]
    add("libraries", [fingerprint(own)[:8] for own in versions], ("release", "code"))
    add("libraries", [fingerprint(one["libraries"])[:8] for one in summaries], (*settings, *found))  # a plug-in's too
    add("device", [one.get("device") or "none" for one in summaries])
    add("precision", [one.get("precision") or "none" for one in summaries], ("device", "train.precision"))
    add("dataset", [one.get("input_sha256", {}).get("dataset", "camera")[:8] for one in summaries], _DATA)
    add("inputs", [fingerprint(_input_files(one))[:8] for one in summaries], (*settings, *found))
    return found


def _input_files(summary: dict[str, Any]) -> dict[str, str]:
    """Return the hashes of a run's input files, without the generated trips that a summary with no source lists."""
    left_out = {"dataset"} if "source_sha256" in summary else {"dataset", "demand.rou.xml"}
    return {name: digest for name, digest in summary.get("input_sha256", {}).items() if name not in left_out}


def _with_variant(keys: Columns, names: list[str], folders: list[Path]) -> Columns:
    """Return the keys, with those that never change alone joined into one `variant`."""

    def changes_alone(key: str) -> bool:
        rest = [_pattern(own) for other, own in keys.items() if other != key]
        return len(set(zip(_pattern(keys[key]), *rest, strict=True))) > max(1, len(set(zip(*rest, strict=True))))

    tied = [key for key in keys if not changes_alone(key)]
    if len(tied) < 2:
        return keys
    pattern = _pattern(list(zip(*(keys[key] for key in tied), strict=True)))
    firsts = [folders[pattern.index(number)] for number in pattern]
    choices = names, [first.name for first in firsts], list(map(str, firsts))
    labels = next(labels for labels in choices if _pattern(labels) == pattern)
    return {"variant": labels} | {key: own for key, own in keys.items() if key not in tied}


def _pattern(values: list[Any]) -> list[int]:
    """Return a number for each value, counting from 0. Equal values get the same one."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(label(value), len(numbers)) for value in values]
