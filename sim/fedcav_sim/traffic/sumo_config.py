"""A SUMO config, reduced to the options that shape the traffic."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from fedcav.cache import file_sha256
from fedcav.errors import InputError, reading
from fedcav_sim.traffic.departures import read_departures
from fedcav_sim.traffic.xmlstream import open_bytes, parse, parse_time_s

_ALIASES = {"net-file": "n net", "route-files": "r routes", "additional-files": "a additional", "route-steps": "s"}
_ALIASES |= {"weight-files": "w weights", "begin": "b", "end": "e"}
_LONG_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_INPUT_FILES = ("net-file", "route-files", "additional-files", "weight-files", "load-state", "device.fcd-replay.files")
# Outputs, logs, windows, ports and seeds: each would write beside the user's files, wait, or not repeat.
_DROPPED = re.compile(
    r".*(output|dump|device\.fcd\.).*|.*log|(netstate|save-|gui-|xml-validation|vehroutes|duration-log|step-log).*"
    r"|tripinfo|personinfo|personroutes|summary|person-fcd|log-file|remote-port|num-clients|random|abs-rand|seed|srand"
    r"|human-readable-time|precision.*|verbose|help|version|print-options|quit-on-end|start|game|[HlvtXgQGSVW]"
    r"|(no|suppress|aggregate)-warnings|language|device\.tripinfo\..*"
)
# Of those, the ones whose absence changes what the user would see drive.
_FILTER = re.compile(r"(person-)?device\.fcd\.(probability|explicit|knownveh|radius|begin)|fcd-output\.filter.*")
_LATE_START_S = 600
_REFERENCE = re.compile(rb'<(?:include|rerouter|variableSpeedSign|calibrator)\b[^>]*?\b(?:href|file)="([^"]+)"')


@dataclass(frozen=True)
class SumoConfig:
    """The options of a SUMO config that shape the traffic. Outputs, logs, ports and seeds are left out."""

    origin: Path
    """The file that the user named. Paths among the options are relative to its folder."""
    options: dict[str, str]
    notes: tuple[str, ...] = ()
    """Sentences on the options that were set aside, where the user would expect an effect."""

    @classmethod
    def read(cls, path: Path) -> SumoConfig:
        given = _read_options(path)
        options = {name: value for name, value in given.items() if not _DROPPED.fullmatch(name)}
        if "net-file" not in options:
            raise InputError(f"{path}: this config names no net-file")
        for name in options.keys() & _INPUT_FILES:
            options[name] = unquote(options[name])  # SUMO saves a space as %20
        config = cls(path, options, _notes_on_ignored(given))
        for name in _INPUT_FILES:
            if missing := [file for file in config.files(name) if not file.is_file()]:
                raise InputError(f"{path}: {name} names {missing[0]}, which does not exist")
        # A day's demand that starts at 07:00 has no use for the night.
        if "begin" not in options and (first_s := config._late_start_s()):
            options["begin"] = str(int(first_s // 60 * 60))
        return config

    @classmethod
    def of_network(cls, path: Path) -> SumoConfig:
        return cls(path, {"net-file": as_listed(path.name)})

    def options_through(self, link: Path) -> dict[str, str]:
        """The file options for a SUMO that starts elsewhere, given the config's folder or a link to it."""
        names = self.options.keys() & _INPUT_FILES
        return {name: ",".join(map(as_listed, self.files(name, link))) for name in names}

    @property
    def is_bare(self) -> bool:
        """Whether it has roads and no demand."""
        return not self.options.keys() & {"route-files", "load-state"} and next(self._departures_s(), None) is None

    def _departures_s(self) -> Iterator[float]:
        """When each vehicle or flow of vehicles departs, in the order of the files. 0 if no time is given."""
        for file in self.files("route-files") + self.files("additional-files"):
            yield from (departure.time_s or 0 for departure in read_departures(file) if departure.is_vehicle)

    def _late_start_s(self) -> float | None:
        """The earliest departure, unless any is early. The files need not be sorted."""
        first_s = None
        for time_s in self._departures_s():
            if time_s < _LATE_START_S:
                return None
            first_s = min(first_s or time_s, time_s)
        return first_s

    def files(self, option: str, folder: Path | None = None) -> list[Path]:
        names = re.split("[,;]", self.options.get(option, ""))
        return [(folder or self.origin.parent) / name.strip() for name in names if name.strip()]

    def time_s(self, option: str, default: float) -> float:
        return parse_time_s(self.options[option]) if option in self.options else default

    def input_hashes(self) -> dict[str, str]:
        """The hash of every file that SUMO will read, those that other files refer to included."""
        hashes: dict[str, str] = {}
        pending = [file for option in _INPUT_FILES for file in self.files(option)]
        while pending:
            file = pending.pop(0)
            name = os.path.relpath(file, self.origin.parent)
            if name not in hashes and file.is_file():
                hashes[name] = file_sha256(file)
                if file not in self.files("net-file"):
                    pending += [file.parent / reference for reference in _references(file)]
        return hashes


def as_listed(path: Path | str) -> str:
    """A path as SUMO takes it in a list of files."""
    if re.search("[,;]", str(path)):
        advice = "Rename it, or set FEDCAV_CACHE or TMPDIR."
        raise InputError(f"{path}: SUMO reads a comma or semicolon as the end of a path. {advice}")
    return str(path)


def _read_options(path: Path) -> dict[str, str]:
    """Every option by its long name. SUMO takes a value from an attribute, or from the element's text."""

    def check(tag: str, attributes: dict[str, str]) -> None:
        value = attributes.get("value", attributes.get("v"))
        if value and _LONG_NAMES.get(tag, tag) in ("begin", "end", "step-length"):
            time_s = parse_time_s(value)
            if tag == "step-length" and time_s < 0.001:
                raise ValueError(f"step-length should be 0.001 s or more, not '{value}'")

    parse(path, check)  # first, since it knows the line of a mistake
    options = {}
    with reading(path, ElementTree.ParseError, ValueError), open_bytes(path) as file:
        for element in ElementTree.parse(file).iter():
            if value := element.get("value", element.get("v", (element.text or "").strip())):
                tag = element.tag.rpartition("}")[2]
                check(tag, {"value": value})
                options[_LONG_NAMES.get(tag, tag)] = os.path.expandvars(value)
    return options


def _notes_on_ignored(options: dict[str, str]) -> tuple[str, ...]:
    notes = []
    if options.get("remote-port", "0") != "0":
        notes.append(
            "The SUMO config's remote-port is ignored: no TraCI client can connect, so the traffic lacks whatever "
            "one would add or change. Steer it with traffic.hook."
        )
    if filters := [name for name in options if _FILTER.fullmatch(name)]:
        notes.append(
            f"Every road user is in the trace, in spite of the SUMO config's {' and '.join(filters)}. "
            "fleet.size and fleet.trip_share say how many vehicles are connected."
        )
    return tuple(notes)


def _references(path: Path) -> list[str]:
    """The names of the files that this one includes or refers to."""
    found = []
    tail = b""
    with reading(path), open_bytes(path) as file:
        while block := file.read(1 << 22):
            found += _REFERENCE.findall(tail + block)
            tail = block[-4096:]
    return [os.fsdecode(name) for name in found]
