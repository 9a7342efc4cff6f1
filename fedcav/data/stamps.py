"""Hashes that tell whether files have changed, mostly without reading them."""

import os
import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from fedcav.cache import cached, file_sha256, fingerprint
from fedcav.errors import InputError

_COARSEST_TICK_NS = 2 * 10**9  # FAT's


def stamp(paths: Iterable[str]) -> str:
    """Return a hash of the files' paths, inodes, sizes and times, which changes when any of the files does.

    It covers the time of the last change of status, which a copy that keeps dates cannot set back. A file written
    within the last tick of the file system's clock could change again under the same times, so that one is read.
    """
    names = list(paths)
    settled_ns = time.time_ns() - _COARSEST_TICK_NS
    facts = []
    try:
        for name, status in zip(names, map(os.stat, names), strict=True):
            modified_ns = status.st_mtime_ns
            changed_ns = status.st_ctime_ns
            facts.append(f"{name} {status.st_size} {status.st_ino} {modified_ns} {changed_ns}")
            if (modified_ns > settled_ns or changed_ns > settled_ns) and _is_fresh(settled_ns, modified_ns, changed_ns):
                facts.append(file_sha256(Path(name)))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    return sha256(os.fsencode("\0".join(facts))).hexdigest()


def _is_fresh(settled_ns: int, *times_ns: int) -> bool:
    """Return whether one of the times is about now. A date far ahead comes from a wrong clock."""
    return any(settled_ns < time_ns < time.time_ns() + _COARSEST_TICK_NS for time_ns in times_ns)


def content_sha256(paths: list[str]) -> str:
    """Return a hash of the files' bytes. They are read again only when their stamp has changed."""

    def build(folder: Path) -> None:
        (folder / "sha256").write_text(fingerprint([file_sha256(Path(path)) for path in paths]))

    return (cached("hashes", stamp(paths), build) / "sha256").read_text()
