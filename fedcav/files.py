"""Files that appear whole or not at all, files that outlast a power cut, and locks."""

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader sees the old content or the new, and never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.draft")
    try:
        with writing(path):
            draft.write_bytes(content)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if path.is_dir():
        with suppress(OSError):  # Windows and some network file systems cannot do this for a folder
            _sync(path, os.O_RDONLY)
    else:
        with writing(path):
            _sync(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)


def sync_tree(folder: Path, but: Collection[str] = ()) -> None:
    """Wait until the folder is on the disk with all that it holds, except its entries that are named in `but`."""
    for path in folder.iterdir():
        if path.name in but:
            continue
        if path.is_dir():
            sync_tree(path)
        elif path.is_file():
            sync(path)
    sync(folder)
    sync(folder.absolute().parent)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, timeout_s: float = -1) -> Iterator[None]:
    """Hold a lock against other processes, and remove its file afterwards.

    Raises:
        filelock.Timeout: If another still holds it after `timeout_s`. A negative one waits for as long as it takes.
    """
    lock = FileLock(path, timeout_s)
    lock.acquire()
    try:
        yield
    finally:
        try:
            path.unlink(missing_ok=True)  # while it is held, or a process that took it next would lose it
        except OSError:  # Windows removes no file that is open, so there it is safe to try once it is free
            lock.release()
            with suppress(OSError):
                path.unlink()
        lock.release()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Add `path` to the message of an OSError. A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}: {path}") from None
