"""A run's folder: making a fresh one, writing its files whole, and reading them back."""

import json
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from fedcav.errors import InputError, read_text, reading
from fedcav.files import write_atomically
from fedcav_sim.results import phrases, replay
from fedcav_sim.results.record import RunRecord
from fedcav_sim.results.typeset import for_notebook

FORMAT_VERSION = 1
LOCK = ".lock"
"""The file, inside a run's folder, that the process which runs it holds."""
TABLES = ("results", "attempts", "classes", "slices", "vehicles", "sites")
_TEXT_COLUMNS = ("class", "device", "site", "link", "outcome", "attribute", "value")
_FORMULA = r"^(?=[=+\-@\t\r'])"


@dataclass(repr=False)
class Results:
    """What a run's folder holds. Each table is the CSV file of its name."""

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
        return self.classes[self.classes["sim_time_s"] == self.classes["sim_time_s"].max()]

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {phrases.headline(self.summary)}>"

    def _repr_html_(self) -> str:
        held = f"From {self.folder}: summary, {', '.join(TABLES)}."
        return for_notebook(phrases.headline(self.summary), *phrases.caveats(self.summary), held)


def refuse_if_taken(out: str | Path | None) -> None:
    if out is None or not (path := Path(out)).exists():
        return
    if not path.is_dir() or any(entry.name != LOCK for entry in path.iterdir()):
        raise InputError(f"{out}: already exists, and nothing is ever overwritten. Name a new or empty folder.")


def create(out: str | Path | None, name: str) -> Path:
    """`out`, or the first of runs/name, runs/name-2, ... that does not exist."""
    refuse_if_taken(out)
    if out is not None:
        with reading(Path(out)):
            Path(out).mkdir(parents=True, exist_ok=True)
        return Path(out)
    with reading(Path("runs")):
        Path("runs").mkdir(exist_ok=True)
        for number in count(1):
            folder = Path("runs", name if number == 1 else f"{name}-{number}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    return folder


def write_text(path: Path, text: str) -> None:
    write_atomically(path, text.encode())


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off."""

    def as_text(cell: object) -> object:
        return re.sub(_FORMULA, "'", cell) if isinstance(cell, str) else cell

    texts = {name: table[name].map(as_text) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    write_text(path, table.assign(**texts).to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    with reading(path, ValueError):
        types = dict.fromkeys(_TEXT_COLUMNS, str) | {"staleness": "Int64", "peer": "Int64"}
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    texts = [name for name in table if isinstance(table[name].dtype, pd.StringDtype) or table[name].dtype == object]

    def as_typed(cell: object) -> object:
        return cell.removeprefix("'") if isinstance(cell, str) else cell

    return table.assign(**{name: table[name].map(as_typed) for name in texts})


def save(folder: Path, record: RunRecord) -> Results:
    """Write a run's folder, and read it back. The summary goes last: a folder that has one is complete."""
    for name, content in (record.files | ({replay.FILE: record.replay.blob()} if record.replay else {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, content)
    for name in TABLES:
        write_table(folder / f"{name}.csv", record.tables[name])
    write_text(
        folder / "summary.json", json.dumps({"format_version": FORMAT_VERSION, **record.summary}, indent=2) + "\n"
    )
    return load_results(folder)


def load_results(folder: str | Path) -> Results:
    """Read the folder of a finished run."""
    path = Path(folder) / "summary.json"
    if not path.is_file():
        raise InputError(f"{folder}: has no summary.json, so it is not the folder of a finished run")
    with reading(path, json.JSONDecodeError):
        summary = json.loads(read_text(path))
    if summary.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: has format {summary.get('format_version')}; this release reads {FORMAT_VERSION}")
    return Results(Path(folder), summary, *(read_table(Path(folder) / f"{name}.csv") for name in TABLES))
