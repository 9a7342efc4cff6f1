"""Hashes that tell whether files have changed, mostly without reading them."""

import os
import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from fedcav.cache import cached, file_sha256, fingerprint
from fedcav.errors import reading

_COARSEST_TICK_NS = 2 * 10**9  # FAT's


def stamp(paths: Iterable[Path]) -> str:
    """Return a hash of the files' paths, sizes and times, which changes when any of the files does.

    It covers the time of the last change of status, which a copy that keeps dates cannot set back. A file written
    within the last tick of the file system's clock could change again under the same times, so that one is read.
    """
    digest = sha256()
    for path in paths:
        with reading(path):
            status = path.stat()
        times_ns = status.st_mtime_ns, status.st_ctime_ns
        is_fresh = any(abs(time.time_ns() - time_ns) < _COARSEST_TICK_NS for time_ns in times_ns)
        facts = status.st_size, status.st_ino, times_ns, is_fresh and file_sha256(path)
        digest.update(os.fsencode(path.absolute()) + repr(facts).encode())
    return digest.hexdigest()


def content_sha256(paths: list[Path]) -> str:
    """Return a hash of the files' bytes. They are read again only when their stamp has changed."""

    def build(folder: Path) -> None:
        (folder / "sha256").write_text(fingerprint([file_sha256(path) for path in paths]))

    return (cached("hashes", stamp(paths), build) / "sha256").read_text()
