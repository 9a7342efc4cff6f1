"""From a scenario file and overrides to settings, or to one message that lists every mistake."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from fedcav.errors import InputError, read_text, reading, suggest
from fedcav.yamlfile import KeyPath, read_yaml
from fedcav_sim.engine.protocols import PROTOCOLS
from fedcav_sim.radio.settings import CellSettings, RsuSettings
from fedcav_sim.scenario.conflicts import conflicts
from fedcav_sim.scenario.migration import FORMAT_VERSION, from_format_1, methods_from_format_1
from fedcav_sim.scenario.mistakes import mistakes_in
from fedcav_sim.scenario.overrides import Overrides, as_mapping, assign, flatten, remove
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.scenario.shipped import shipped_maps, shipped_scenarios

type ScenarioSource = str | Path | Mapping[str, Any]
"""A scenario file, a shipped scenario's name, a scenario's content, or a traffic file to run with every default."""

_MOST_MISTAKES_SHOWN = 30
_MOST_BASES = 8
_TRAFFIC_SUFFIXES = {".sumocfg", ".cfg", ".xml", ".gz", ".csv", ".tsv", ".txt", ".parquet", ".osm", ".pbf"}
_RESOLVED = "# Every setting of a run, defaults included."
_KEYS_THAT_SET_DEFAULTS = {
    *("network.preset", "network.cell.preset", "network.rsu.preset", "network.measured.up", "network.measured"),
    *(
        "train.optimizer",
        "train.lrf",
        "federation.algorithm",
        "semi.preset",
        "federation.mode",
        "federation.rounds",
        "data.source",
    ),
    *("model", "model.name", "network.link"),
}


class RawScenario:
    """A scenario's keys before validation: its file, the files that it builds on, and any overrides.

    It remembers where each key came from, so that an error can name the file and line.
    """

    _base: RawScenario | None = None

    def __init__(
        self,
        source: ScenarioSource,
        overrides: Overrides | None = None,
        variant: Mapping[str, Any] | None = None,
        _depth: int = 0,
    ) -> None:
        """`variant` holds changes that the file itself lists, so its paths are relative to the file. Overrides win."""
        self._working_folder = Path.cwd()
        self.file = None if isinstance(source, Mapping) else find_scenario(source)
        content, lines = (deepcopy(dict(source)), {}) if isinstance(source, Mapping) else _read_file(self.file)  # type: ignore[arg-type]
        self.name = _name_of(self.file) if self.file else "run"
        self._folder = self.file.absolute().parent if self.file else self._working_folder
        self._lines = {".".join(map(str, path)): line for path, line in lines.items()}
        self._outside = as_mapping(overrides)
        self._overrides = as_mapping(variant) | self._outside
        self.sweep: Any = content.pop("sweep", None) or {}
        """The file's `sweep` section, as typed."""
        self._base = self._read_base(content.pop("base", None), _depth)
        is_resolved = bool(self.file) and not _is_traffic(self.file) and read_text(self.file).startswith(_RESOLVED)  # type: ignore[arg-type]
        version = content.pop("format_version", 1 if is_resolved else FORMAT_VERSION)
        undotted = {key: value for key, value in content.items() if "." not in str(key)}
        self._data: dict[str, Any] = self._base._data if self._base else undotted
        for key, value in flatten(content) if self._base else content.items():
            if self._base or "." in str(key):
                assign(self._data, str(key), value)
        if version not in (1, FORMAT_VERSION):
            raise self.error_for([("format_version", f"this release reads 1 and {FORMAT_VERSION}, not {version!r}")])
        self._has_format_1: bool = version == 1 or bool(self._base and self._base._has_format_1)
        if is_resolved and self._overrides.keys() & _KEYS_THAT_SET_DEFAULTS:
            self._forget_defaults()
        if version == 1:
            from_format_1(self._data)
        self._unset_usual_algorithm()
        for key, rival in (("fleet.size", "fleet.trip_share"), ("fleet.trip_share", "fleet.size")):
            if self._overrides.get(key) is not None:
                remove(self._data, rival)
        for key in sorted(self._overrides, key=lambda key: key.count(".")):  # a component, then its options
            assign(self._data, key, self._overrides[key])
        if self._has_format_1 and not _depth:
            methods_from_format_1(self._data)

    def _read_base(self, name: object, depth: int) -> RawScenario | None:
        if name is None:
            return None
        if depth >= _MOST_BASES:
            raise self.error_for([("base", f"more than {_MOST_BASES} files build on each other; is there a loop?")])
        try:
            beside = self._folder / str(name)
            path = find_scenario(beside if beside.is_file() or (beside / "scenario.yaml").is_file() else str(name))
        except InputError as error:
            raise self.error_for([("base", str(error))]) from None
        base = RawScenario(path, _depth=depth + 1)
        if isinstance(self.sweep, dict) and isinstance(base.sweep, dict) and base.sweep.get("forms"):
            self.sweep["forms"] = _merged(base.sweep["forms"], self.sweep.get("forms") or {})
        return base

    def validate(self) -> Scenario:
        """The settings with every default filled in. Raises an `InputError` that lists every mistake."""
        try:
            scenario = self._settings()
            mistakes = conflicts(scenario)
        except ValidationError as failure:
            mistakes = mistakes_in(failure.errors())
        if mistakes:
            raise self.error_for(mistakes)
        return scenario

    def unknown_keys(self) -> set[str]:
        """The dotted keys that `validate` would refuse as unknown."""
        try:
            self._settings()
        except ValidationError as failure:
            return {".".join(map(str, error["loc"])) for error in failure.errors() if error["type"] == "unknown_key"}
        return set()

    def _settings(self) -> Scenario:
        traffic = self._data.get("traffic")
        source = traffic.get("source") if isinstance(traffic, dict) else None
        shipped = shipped_maps().get(source) if isinstance(source, str) else None
        if shipped and not (self._folder_of(Path(shipped.stem)) / shipped.stem).is_file():
            assign(self._data, "traffic.source", shipped)
        return Scenario.model_validate(self._data, context={"folder_of": self._folder_of})

    def with_locations(self, error: InputError) -> InputError:
        """The same mistakes; each that starts with a key gains that key's file and line."""
        mistakes = []
        for mistake in map(str, error.args):
            key, _, cause = mistake.partition(": ")
            is_key = key.split(".")[0] in Scenario.model_fields and "/" not in key
            mistakes.append((key, cause) if is_key else ("", mistake))
        return self.error_for(mistakes)

    def error_for(self, mistakes: list[tuple[str, str]]) -> InputError:
        """One error for these pairs of key and cause, in the order of their lines."""
        placed = sorted((*self._place_of(key), key, cause) for key, cause in mistakes)
        lines = [f"{place}{key}: {cause}" if key else cause for _, place, key, cause in placed]
        if len(lines) > _MOST_MISTAKES_SHOWN:
            lines[_MOST_MISTAKES_SHOWN:] = [f"... and {len(lines) - _MOST_MISTAKES_SHOWN} more"]
        return InputError(lines[0] if len(lines) == 1 else f"{len(mistakes)} mistakes:\n  " + "\n  ".join(lines))

    def _place_of(self, key: str) -> tuple[int, str]:
        """The line that set this key, and the words that name that place in a message."""
        given = [one for one in self._overrides if f"{key}.".startswith(f"{one}.") or one.startswith(f"{key}.")]
        if self._outside.keys() & given:
            return 0, "override "
        files = [self]
        while base := files[-1]._base:
            files.append(base)
        if given:  # by the file's own sweep section
            paths = [path for path in self._lines if path.startswith("sweep.") and path.endswith(f".{given[0]}")]
            key = paths[0] if len(paths) == 1 else "sweep"
        while key:
            if raw := next((raw for raw in files if key in raw._lines), None):
                return raw._lines[key], f"{raw.file}, line {raw._lines[key]}: "
            key = key.rpartition(".")[0]
        return 0, f"{self.file}: " if self.file else ""

    def _folder_of(self, path: Path) -> Path:
        """The folder that a path is relative to: that of the file that gave it, or for an override the working one."""
        if path in {Path(re.sub(r"(?<=\.py):\w+$", "", text)) for text in _texts(self._outside)}:
            return self._working_folder
        inherited = self._base._folder_of(path) if self._base else self._folder
        return inherited if not (self._folder / path).exists() and (inherited / path).exists() else self._folder

    def _forget_defaults(self) -> None:
        """Drop the defaults that a run's own scenario.yaml spells out, so that a change of preset takes effect."""
        given = dict(flatten(self._data))
        skeleton = {"duration_s": 1}
        for key in sorted(_KEYS_THAT_SET_DEFAULTS & given.keys()):
            assign(skeleton, key, given[key])
        if self._has_format_1:
            methods_from_format_1(skeleton)
        if given.get("federation.rounds") and given.get("duration_s") is None:
            remove(self._data, "duration_s")
        with suppress(ValidationError):  # the file's mistakes are reported when it is validated whole
            usual = Scenario.model_validate(skeleton, context={"folder_of": self._folder_of}).model_dump(mode="json")
            sections = ("network", "train", "federation", "semi")
            for key, value in flatten({section: usual[section] for section in sections}):
                if key not in _KEYS_THAT_SET_DEFAULTS and given.get(key) == value:
                    remove(self._data, key)
        for link, settings in (("cell", CellSettings), ("rsu", RsuSettings)):
            if self._data.get("network", {}).get(link) == {"preset": next(iter(settings.PRESETS))}:
                remove(self._data, f"network.{link}")

    def _unset_usual_algorithm(self) -> None:
        """Unset the algorithm if it is the usual one of the file's mode, and an override changes that mode."""
        federation = self._data.get("federation")
        if "federation.mode" in self._overrides and isinstance(federation, dict):
            modes = (federation.get("mode"), self._overrides["federation.mode"])
            names = (mode.get("name") if isinstance(mode, dict) else mode for mode in modes)
            before, after = (PROTOCOLS.get(str(name or "sync").lower()) for name in names)
            name = federation.get("algorithm")
            if isinstance(name, dict):
                name = name.get("name", before and before.usual_algorithm)
            if before and after and before.timing != after.timing and str(name).lower() == before.usual_algorithm:
                assign(self._data, "federation.algorithm", None)


def load_scenario(source: ScenarioSource, overrides: Overrides | None = None) -> Scenario:
    """Return a scenario's validated settings, with every default filled in. The arguments are those of `run`."""
    return RawScenario(source, overrides).validate()


def find_scenario(name: str | Path) -> Path:
    """The file that a path, a folder or a shipped scenario's name stands for."""
    with reading(Path(name), RuntimeError):  # a ~name that is nobody's
        path = Path(name).expanduser()
    for place in (path, path / "scenario.yaml"):
        if place.is_file():
            return place
    shipped = shipped_scenarios()
    if (short := path.with_suffix("").as_posix().removeprefix("scenarios/") if path.name else "") in shipped:
        return shipped[short]
    nearby = [str(file) for file in path.parent.glob("*.y*ml")]
    raise InputError(f"{name}: no such file or shipped scenario. {suggest(str(name), [*shipped, *nearby])}")


def _name_of(file: Path) -> str:
    name = (file.stem.partition(".")[0] or file.stem) if _is_traffic(file) else file.stem
    return (file.resolve().parent.name or name) if name == "scenario" else name


def _is_traffic(file: Path) -> bool:
    suffixes = [suffix.lower() for suffix in file.suffixes]
    return file.suffix.lower() in _TRAFFIC_SUFFIXES and not {".yaml", ".yml"}.intersection(suffixes)


def _read_file(file: Path) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """A scenario's content, and the line of each key. A traffic file stands for the scenario that names only it."""
    content, lines = ({"traffic": {"source": str(file.absolute())}}, {}) if _is_traffic(file) else read_yaml(file)
    if not content:
        raise InputError(f"{file}: holds no settings")
    return content, lines


def scenario_yaml(scenario: Scenario) -> str:
    """Every setting, as a file that runs as it is."""
    content = {"format_version": FORMAT_VERSION, **scenario.model_dump(mode="json")}
    for section, keys in (("federation", ("mode", "algorithm", "selection", "codec")), ("data", ("partition",))):
        for key in keys:
            if len(component := content[section][key]) == 1:
                content[section][key] = component["name"]
    return f"{_RESOLVED}\n{yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)}"


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str | Path):
        yield str(value)
