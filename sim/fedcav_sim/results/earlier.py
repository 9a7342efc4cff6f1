"""Copies of a sweep's tables, made before a command with other cells replaces them."""

import json
import shutil
from itertools import count, filterfalse
from pathlib import Path

from fedcav.errors import InputError
from fedcav.files import sync_tree
from fedcav_sim.results.comparison import CSV_TABLES, MANIFEST, Cell, load_cells
from fedcav_sim.results.folder import write_text

_WRITTEN = (
    "report.html",
    *(f"{name}.csv" for name in (*CSV_TABLES, "published")),
    *(f"{name}.{form}" for name in ("main", "means", "paired", "target") for form in ("md", "tex")),
)


def keep_earlier_tables(folder: Path, cells: list[Cell]) -> Path | None:
    """If the folder's tables hold a run that is not among `cells`, copy them to `earlier/N`, and return that folder."""
    try:
        stored, _ = load_cells(folder)
    except InputError:  # there are none, or none that can be read
        return None
    if {cell.folder for cell in stored if cell.error is None} <= {cell.folder for cell in cells}:
        return None
    kept = next(filterfalse(Path.exists, (folder / "earlier" / str(number) for number in count(1))))
    kept.mkdir(parents=True)
    for name in _WRITTEN:
        if (folder / name).is_file():
            shutil.copyfile(folder / name, kept / name)
    if (folder / "figures").is_dir():
        shutil.copytree(folder / "figures", kept / "figures")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    for cell in manifest["cells"]:
        cell["folder"] = f"../../{cell['folder']}"
    write_text(kept / MANIFEST, json.dumps(manifest, indent=1) + "\n")
    sync_tree(kept)
    return kept
