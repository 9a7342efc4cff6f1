"""Results that are slow to make, kept on disk under a hash of everything that they were made from."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fedcav import __version__
from fedcav.errors import reading

_MANIFEST = "manifest.json"


def cache_folder() -> Path:
    return Path(os.environ.get("FEDCAV_CACHE") or user_cache_path("fedcav-sim")).absolute()


def file_sha256(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(inputs: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()


@cache
def source_sha256(module_file: str) -> str:
    """A hash of the code beside `module_file`, so that an edit to what builds an entry retires that entry."""
    return fingerprint([file_sha256(path) for path in sorted(Path(module_file).parent.glob("*.py"))])


def cached(kind: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for these `inputs`, building it now if it is missing or damaged.

    Processes that want the same entry take turns, and an entry appears whole or not at all.
    """
    entry = cache_folder() / kind / fingerprint([__version__, inputs])[:32]
    if _is_whole(entry):
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        if _is_whole(entry):
            return entry
        draft = entry.with_suffix(".draft")
        for leftover in (entry, draft):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            build(draft)
            (draft / _MANIFEST).write_text(json.dumps(_sizes(draft)))
            draft.rename(entry)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return entry


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir() if path.name != _MANIFEST}


def _is_whole(entry: Path) -> bool:
    try:
        return json.loads((entry / _MANIFEST).read_text()) == _sizes(entry)
    except (OSError, ValueError):
        return False
