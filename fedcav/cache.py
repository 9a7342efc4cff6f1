"""Results that are slow to make, kept on disk under a hash of everything that they were made from."""

import atexit
import hashlib
import json
import os
import platform
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
lazy import psutil

from fedcav import __version__
from fedcav.errors import FedcavError, InputError, reading
from fedcav.files import sync_tree
from fedcav.versions import code_sha256, library_versions, modules_used_by

_MANIFEST = "manifest.json"
_ENTRY = "[0-9a-f]" * 32
_LIMIT_GB = 50
_CLEARING_PERIOD_S = 60
_FOREIGN_LEASE_S = 7 * 86_400  # of another machine, whose processes cannot be looked up
_HOST = platform.node()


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
    """A hash of all the code that the modules beside `module_file` run, for the key of an entry that they build.

    It covers their source, that of our modules which they import, and the versions of Python and the libraries.
    """
    source = code_sha256(modules_used_by(Path(module_file).parent))
    return fingerprint([source, platform.python_version(), library_versions()])


def cached(kind: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for these `inputs`, building it now if it is missing or damaged.

    Processes that want the same entry take turns, and an entry appears whole or not at all.
    """
    entry = cache_folder() / kind / fingerprint([__version__, inputs])[:32]
    _clear_leftovers(cache_folder(), time.monotonic() // _CLEARING_PERIOD_S)
    with suppress(OSError):  # a cache that is only read is never trimmed either
        entry.parent.mkdir(parents=True, exist_ok=True)
        _lease(entry)
    if _is_whole(entry):
        return entry
    try:
        with FileLock(entry.with_suffix(".lock")):
            if not _is_whole(entry):
                _build_whole(entry, build)
    except OSError as error:
        raise FedcavError(
            f"{entry.parent}: cannot add to the cache ({error}). If its disk is full or read-only, set FEDCAV_CACHE."
        ) from error
    trim()
    return entry


def _build_whole(entry: Path, build: Callable[[Path], None]) -> None:
    draft = entry.with_suffix(".draft")
    for leftover in (entry, draft):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir()
    try:
        build(draft)
        (draft / _MANIFEST).write_text(json.dumps(_stamps(draft)))
        sync_tree(draft)
        draft.rename(entry)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@lru_cache(1)  # a sweep asks the cache thousands of times
def _clear_leftovers(folder: Path, _period: float) -> None:
    """Remove the drafts and leases of processes that were killed. A builder that lives holds its draft's lock."""
    for draft in folder.glob(f"*/{_ENTRY}.draft"):
        with suppress(OSError), FileLock(draft.with_suffix(".lock"), timeout=0):
            shutil.rmtree(draft)
    for lease in folder.glob(f"*/{_ENTRY}.*.lease"):
        with suppress(OSError, ValueError):
            if not _is_held(lease):
                lease.unlink()


def trim() -> None:
    """Remove the entries used longest ago until the cache is within its limit. One that is in use stays."""
    try:
        excess_bytes = -1e9 * float(given := os.environ.get("FEDCAV_CACHE_GB") or _LIMIT_GB)
    except ValueError:
        raise InputError(f"FEDCAV_CACHE_GB should be a number, not '{given}'") from None
    entries = []
    for manifest in cache_folder().glob(f"*/{_ENTRY}/{_MANIFEST}"):
        with suppress(OSError):
            size_bytes = sum(size for size, _ in _stamps(manifest.parent).values())
            entries.append((manifest.stat().st_mtime, size_bytes, manifest.parent))
            excess_bytes += size_bytes
    for _, size_bytes, entry in sorted(entries):
        if excess_bytes <= 0:
            break
        with suppress(OSError), FileLock(entry.with_suffix(".lock"), timeout=0):
            if not any(map(_is_held, entry.parent.glob(f"{entry.name}.*.lease"))):
                shutil.rmtree(entry)
                excess_bytes -= size_bytes


def _lease(entry: Path) -> None:
    """Mark the entry as in use for as long as this process lives."""
    if not (lease := entry.with_name(f"{entry.name}.{_HOST}-{os.getpid()}.lease")).exists():
        atexit.register(lease.unlink, missing_ok=True)
    lease.touch()
    os.utime(entry / _MANIFEST)


def _is_held(lease: Path) -> bool:
    host, _, process = lease.stem.partition(".")[2].rpartition("-")
    return psutil.pid_exists(int(process)) if host == _HOST else time.time() - lease.stat().st_mtime < _FOREIGN_LEASE_S


def _stamps(folder: Path) -> dict[str, list[int]]:
    """The size and modification time of each file in an entry, by which damage is noticed."""
    files = {path.name: path.stat() for path in folder.iterdir() if path.name != _MANIFEST}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in files.items()}


def _is_whole(entry: Path) -> bool:
    try:
        return json.loads((entry / _MANIFEST).read_text()) == _stamps(entry)
    except OSError, ValueError:
        return False
