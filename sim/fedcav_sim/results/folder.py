"""A run's folder: making a fresh one, writing its files whole, and reading them back."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.errors import InputError, read_text, reading
from fedcav.files import write_atomically
from fedcav_sim.results import detection, phrases, progress, replay
from fedcav_sim.results.record import RunRecord
from fedcav_sim.results.typeset import for_notebook

FORMAT_VERSION = 2
"""Format 1 has no row for time 0 in results.csv, and no `train_loss`. It is read as it is."""
LOCK = ".lock"
"""The file, inside a run's folder, that the process which runs it holds."""
WEIGHTS = "weights"
"""The folder, inside a run's own, that holds its models."""
TABLES = ("results", "attempts", "classes", "slices", "vehicles", "sites")
TEXT_COLUMNS = ("class", "device", "site", "link", "outcome", "attribute", "value")
_FORMULA = r"^(?=[=+\-@\t\r'])"


@dataclass(repr=False)
class Results:
    """What a run's folder holds. Each table is the CSV file of its name, and empty if the task has no such file."""

    folder: Path
    summary: dict[str, Any]
    results: pd.DataFrame
    attempts: pd.DataFrame
    classes: pd.DataFrame
    slices: pd.DataFrame
    vehicles: pd.DataFrame
    sites: pd.DataFrame

    @property
    def final_classes(self) -> pd.DataFrame:
        """The rows of `classes` for the last evaluation."""
        return last_evaluation(self.classes)

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {phrases.headline(self.summary)}>"

    def _repr_html_(self) -> str:
        held = f"From {self.folder}: summary, {', '.join(TABLES)}."
        return for_notebook(phrases.headline(self.summary), *phrases.caveats(self.summary), held)


def last_evaluation(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table's rows for its latest `sim_time_s`, or all of them if it has no such column."""
    return table[table["sim_time_s"] == table["sim_time_s"].max()] if "sim_time_s" in table else table


def refuse_if_taken(out: str | Path | None) -> None:
    """Refuse a path that exists and is anything but an empty folder."""
    if out is None or not Path(out).exists():
        return
    if not Path(out).is_dir() or any(entry.name != LOCK for entry in Path(out).iterdir()):
        raise InputError(f"{out}: already exists, and nothing is ever overwritten. Name a new or empty folder.")


def make_folder(folder: Path) -> Path:
    """Make a folder and its parents if need be, and return it. A failure is an `InputError`."""
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def create(out: str | Path | None, name: str) -> Path:
    """Make and return the folder `out`, or else the first of runs/name, runs/name-2, ... that does not exist."""
    refuse_if_taken(out)
    if out is not None:
        return make_folder(Path(out))
    with reading(make_folder(Path("runs"))):
        for number in count(1):
            folder = Path("runs", name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, in a folder that is made if need be."""
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)


def write_text(path: Path, text: str) -> None:
    """Write a file whole or not at all, as UTF-8."""
    write_atomically(path, text.encode())


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = _map_texts(table, lambda text: re.sub(_FORMULA, "'", text))
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    """Read a file that `write_table` wrote, and take its leading apostrophes off."""
    with reading(path, ValueError):
        types = dict.fromkeys(TEXT_COLUMNS, str) | {"staleness": "Int64", "peer": "Int64"}
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    return _map_texts(table, lambda text: text.removeprefix("'"))


def _map_texts(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    changed = {}
    for name, kind in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(kind):
            texts = {cell for cell in table[name].tolist() if isinstance(cell, str)}
            if any(change(text) != text for text in texts):
                changed[name] = table[name].map(lambda cell: change(cell) if isinstance(cell, str) else cell)
    return table.assign(**changed) if changed else table


def save(folder: Path, record: RunRecord) -> Results:
    """Write a run's folder, and read it back. The summary goes last: a folder that has one is complete."""
    for name, content in record.files.items():
        write_bytes(folder / name, content)
    if record.replay:
        write_bytes(folder / replay.FILE, replay.pack_parts(vars(record.replay)))
    if record.progress:
        write_bytes(folder / progress.FILE, replay.pack_parts(vars(record.progress)))
    for name, table in record.tables.items():
        write_table(folder / f"{name}.csv", table)
    summary = {"format_version": FORMAT_VERSION, **record.summary}
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
    return load_results(folder)


def load_results(folder: str | Path) -> Results:
    """Read the folder of a finished run."""
    path = Path(folder) / "summary.json"
    if not path.is_file():
        raise InputError(f"{folder}: has no summary.json, so it is not the folder of a finished run")
    with reading(path, json.JSONDecodeError):
        summary = json.loads(read_text(path))
    if summary.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path}: has format {summary.get('format_version')}; this release reads 1 and {FORMAT_VERSION}"
        )
    paths = {name: Path(folder, f"{name}.csv") for name in TABLES}
    absent = {name: pd.DataFrame() for name in detection.COLUMNS if not paths[name].exists()}
    tables = {name: read_table(path) for name, path in paths.items() if name not in absent}
    return Results(Path(folder), deepcopy(detection.SUMMARY) | summary, **tables, **absent)
