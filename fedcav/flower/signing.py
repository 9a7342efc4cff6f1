"""Signatures for the pickled strategy that the server keeps between rounds.

A strategy may hold anything, so it is pickled, and loading a pickle can run code. Each is therefore signed with a key
in this user's cache, and one from somebody else's run folder is refused unread.
"""

import hmac
import secrets
from functools import cache
from pathlib import Path

import numpy as np

from fedcav.cache import cached
from fedcav.errors import InputError
from fedcav.layout import Arrays


def signed(pickled: bytes) -> Arrays:
    """Return the pickle and its signature, as arrays for the server's state."""
    return {"strategy": np.frombuffer(pickled, np.uint8), "signature": np.frombuffer(_signature(pickled), np.uint8)}


def verified(state: Arrays) -> bytes:
    """Return the pickle that `signed` stored in `state`, or raise an `InputError` if its signature is wrong."""
    pickled, signature = (state.get(name, np.empty(0)).tobytes() for name in ("strategy", "signature"))
    if not hmac.compare_digest(signature, _signature(pickled)):
        raise InputError(
            "--resume: this run's Flower strategy was saved by another user or with another cache, and loading it "
            "could run code. Start the run afresh."
        )
    return pickled


def _signature(pickled: bytes) -> bytes:
    return hmac.digest(_key(), pickled, "sha256")


@cache
def _key() -> bytes:
    def build(folder: Path) -> None:
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(secrets.token_bytes(32))

    return (cached("keys", Path.home(), build) / "key").read_bytes()  # users may share a cache
