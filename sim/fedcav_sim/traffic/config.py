"""A SUMO config, reduced to the options that shape the traffic."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fedcav.cache import file_sha256
from fedcav.errors import InputError, reading
from fedcav_sim.traffic.xmlstream import open_bytes, parse, parse_blocks, parse_time_s, root_tag

_LONG_NAMES = {
    **dict.fromkeys(("n", "net"), "net-file"),
    **dict.fromkeys(("r", "routes"), "route-files"),
    **dict.fromkeys(("a", "additional"), "additional-files"),
    **dict.fromkeys(("w", "weights"), "weight-files"),
    "b": "begin",
    "e": "end",
}
_INPUT_FILES = ("net-file", "route-files", "additional-files", "weight-files", "load-state", "device.fcd-replay.files")
# Outputs, logs, windows, ports and seeds: each would write beside the user's files, wait, or not repeat.
_DROPPED = re.compile(
    r".*(output|dump|device\.fcd\.).*|.*log|(netstate|save-|gui-|xml-validation|vehroutes|duration-log|step-log).*"
    r"|tripinfo|personinfo|personroutes|summary|person-fcd|log-file|remote-port|num-clients|random|abs-rand|seed|srand"
    r"|human-readable-time|precision.*|verbose|help|version|print-options|quit-on-end|start|game|[HlvtXgQGSV]"
)
_LATE_START_S = 600
_REFERENCE = re.compile(rb'<(?:include|rerouter|variableSpeedSign|calibrator)\b[^>]*?\b(?:href|file)="([^"]+)"')


@dataclass(frozen=True)
class SumoConfig:
    origin: Path
    """The file that the user named. Paths among the options are relative to its folder."""
    options: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> SumoConfig:
        options = {}

        def on_element(tag: str, attributes: dict[str, str]) -> None:
            value = attributes.get("value", attributes.get("v"))
            if value and not _DROPPED.fullmatch(tag):
                name = _LONG_NAMES.get(tag, tag)
                options[name] = os.path.expandvars(value)
                if name in ("begin", "end", "step-length") and parse_time_s(value) < 0.001 and name == "step-length":
                    raise ValueError(f"step-length should be 0.001 s or more, not '{value}'")

        parse(path, on_element)
        if "net-file" not in options:
            raise InputError(f"{path}: this config names no net-file")
        for name in options.keys() & _INPUT_FILES:
            options[name] = unquote(options[name])  # SUMO saves a space as %20
        config = cls(path, options)
        for name in _INPUT_FILES:
            if missing := [file for file in config.files(name) if not file.is_file()]:
                raise InputError(f"{path}: {name} names {missing[0]}, which does not exist")
        if "begin" not in options and (first_s := config.first_departure_s()) and first_s >= _LATE_START_S:
            options["begin"] = str(
                int(first_s // 60 * 60)
            )  # a day's demand that starts at 07:00 has no use for the night
        return config

    def options_through(self, link: Path) -> dict[str, str]:
        """The file options for a SUMO that starts elsewhere, given a link to the config's folder.

        A link, because SUMO reads a comma in the folder's own name as the start of another file.
        """
        names = self.options.keys() & _INPUT_FILES
        return {name: ",".join(map(as_listed, self.files(name, link))) for name in names}

    @property
    def is_bare(self) -> bool:
        """Whether it has roads and no demand."""
        return not self.options.keys() & {"route-files", "load-state"} and self.first_departure_s() is None

    def first_departure_s(self) -> float | None:
        """None if the config has no demand. SUMO wants route files sorted, so only the first entry of each is read."""
        files = self.files("route-files") + self.files("additional-files")
        return min((time_s for file in files if (time_s := _first_departure_s(file)) is not None), default=None)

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
        raise InputError(
            f"{path}: SUMO reads a comma or semicolon as the end of a path. Rename it, or set FEDCAV_CACHE or TMPDIR."
        )
    return str(path)


def _first_departure_s(path: Path) -> float | None:
    found: list[str] = []
    root = root_tag(path)

    def on_element(tag: str, given: dict[str, str]) -> None:
        if tag in ("vehicle", "trip", "flow", "include") or (tag == "interval" and root == "routes"):
            found.append(given.get("depart", given.get("begin", "0")))

    for _ in parse_blocks(path, on_element, block_bytes=1 << 16):
        if found:
            return parse_time_s(found[0]) if re.fullmatch(r"[\d.]+(:[\d.]+){0,3}", found[0]) else 0
    return None


def _references(path: Path) -> list[str]:
    found, tail = [], b""
    with reading(path), open_bytes(path) as file:
        while block := file.read(1 << 22):
            found += _REFERENCE.findall(tail + block)
            tail = block[-4096:]
    return [os.fsdecode(name) for name in found]
