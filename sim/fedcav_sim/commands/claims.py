"""How the sweeps that share a folder keep out of each other's way: locks and progress files in its `.sweep/`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from fedcav.files import locked
from fedcav_sim.results.comparison import MANIFEST
from fedcav_sim.results.folder import make_folder, refuse_if_taken

MARK = ".sweep"


@dataclass(frozen=True)
class Claims:
    """The locks and progress files of a folder, as one sweep uses them. Other processes can use a copy."""

    _own_lock: Path

    @property
    def is_stopped(self) -> bool:
        """Whether the sweep's command has ended."""
        return not self._own_lock.exists()

    @contextmanager
    def claim(self, name: str, timeout_s: float) -> Iterator[None]:
        """Hold a cell, or the tables, against other sweeps.

        Raises:
            filelock.Timeout: If another still holds it after `timeout_s`. A negative one waits for as long as it takes.
        """
        with locked(self._file(name, "lock"), timeout_s):
            try:
                yield
            finally:
                with suppress(OSError):
                    self._file(name, "progress").unlink()

    def write_progress(self, name: str, done: float) -> None:
        """Record how far the cell is, from 0 to 1."""
        with suppress(OSError):
            self._file(name, "progress").write_text(str(done))

    def read_progress(self, name: str) -> float:
        """Return how far the cell is, from 0 to 1, whichever sweep runs it."""
        with suppress(OSError, ValueError):
            return float(self._file(name, "progress").read_text())
        return 0.0

    def clear_abandoned(self) -> None:
        """Remove the claims that killed sweeps have left: those that nobody holds."""
        for path in set(self._own_lock.parent.glob("*.lock")) - {self._own_lock}:
            with suppress(OSError), self.claim(path.stem, timeout_s=0):  # giving up a claim removes its files
                pass

    def _file(self, name: str, kind: str) -> Path:
        return self._own_lock.with_name(f"{name}.{kind}")


def refuse_if_foreign(folder: Path) -> None:
    """Refuse a folder that is neither new, nor empty, nor a sweep's. A copy of one may lack the empty `.sweep/`."""
    is_in_use = folder.is_file() or any(folder.glob("*"))  # asked first, since another sweep may be starting in it
    if is_in_use and not (folder / MARK).exists() and not (folder / MANIFEST).exists():
        refuse_if_taken(folder)


@contextmanager
def joining(folder: Path) -> Iterator[Claims]:
    """Mark the folder as a sweep's, and clear away what sweeps that were killed have left in it."""
    mark = make_folder(folder / MARK).absolute()
    with locked(own_lock := mark / f"{uuid4().hex}.lock"):
        claims = Claims(own_lock)
        try:
            claims.clear_abandoned()
            yield claims
        finally:
            claims.clear_abandoned()
