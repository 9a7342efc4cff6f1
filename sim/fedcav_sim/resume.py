"""An unfinished run's folder: finding it, holding it, and refusing to go on with it under other settings or inputs."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedcav.errors import InputError
from fedcav.yamlfile import parse_yaml, read_yaml
from fedcav_sim.results.folder import write_text
from fedcav_sim.scenario.overrides import flatten

WORKING = ".resume"
"""The folder, inside a run's own, that is there until the run has finished."""
_MOST_CHANGES_SHOWN = 12


def is_unfinished(folder: Path) -> bool:
    return (folder / WORKING).is_dir()


def is_finished(folder: Path) -> bool:
    return (folder / "summary.json").is_file() and not is_unfinished(folder)


def latest_unfinished(name: str) -> Path:
    found = [
        folder
        for folder in Path("runs").glob("*")
        if is_unfinished(folder) and (folder.name == name or folder.name.removeprefix(f"{name}-").isdecimal())
    ]
    if not found:
        raise InputError(f"--resume: runs/ holds no unfinished run of {name}. Name its folder with --out.")
    return max(found, key=lambda folder: (folder / WORKING).stat().st_mtime)


def refuse_other_settings(folder: Path, settings_yaml: str) -> None:
    if (path := folder / "scenario.yaml").exists():
        _refuse_changes(folder, dict(flatten(read_yaml(path)[0])), dict(flatten(parse_yaml(settings_yaml, "")[0])))


def refuse_other_origins(folder: Path, origins: dict[str, Any]) -> None:
    """`origins` are the hashes of the inputs, the versions of the libraries, and whether the run trains."""
    if is_finished(folder):
        summary = json.loads((folder / "summary.json").read_text("utf-8"))
        before = origins_of(summary["input_sha256"], summary["libraries"], summary["weights_sha256"] is not None)
        _refuse_changes(folder, before, origins)
    elif (path := folder / WORKING / "origins.json").exists():
        _refuse_changes(folder, json.loads(path.read_text("utf-8")), origins)


def origins_of(input_sha256: dict[str, str], libraries: dict[str, str], trains: bool) -> dict[str, Any]:
    return (
        {f"the hash of {name}": digest[:16] for name, digest in input_sha256.items()}
        | libraries
        | {"--no-train": not trains}
    )


def _refuse_changes(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        f"{key}: was {before.get(key)}, is {now.get(key)}" for key in before | now if before.get(key) != now.get(key)
    ]
    if changes:
        listed = "\n  ".join(changes[:_MOST_CHANGES_SHOWN] + ["..."] * (len(changes) > _MOST_CHANGES_SHOWN))
        raise InputError(f"{folder}: cannot be resumed, since these have changed:\n  {listed}")


@contextmanager
def working_in(folder: Path, settings_yaml: str, origins: dict[str, Any]) -> Iterator[float]:
    """Hold the folder against other processes. Yields the seconds that earlier ones worked in it.

    If the block ends without an error, the run is finished.
    """
    working = folder / WORKING
    working.mkdir(exist_ok=True)
    try:
        lock = FileLock(working / "lock", timeout=5).acquire()
    except Timeout:
        raise InputError(f"{folder}: another process is running it") from None
    with lock:
        refuse_other_settings(folder, settings_yaml)
        refuse_other_origins(folder, origins)
        write_text(folder / "scenario.yaml", settings_yaml)
        write_text(working / "origins.json", json.dumps(origins))
        earlier_s, clock = 0.0, working / "clock.json"
        with suppress(FileNotFoundError):
            earlier_s, started_s = json.loads(clock.read_text())
            earlier_s += max(0, (working / "journal.jsonl").stat().st_mtime - started_s)
        write_text(clock, json.dumps([earlier_s, time.time()]))
        yield earlier_s
        for draft in folder.glob(".*.draft"):
            draft.unlink()
        done = working.rename(folder / ".done")  # in one step, so that a kill never leaves part of it to resume from
    shutil.rmtree(done, ignore_errors=True)
