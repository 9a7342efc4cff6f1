"""Versions, updates and client state, as files that every process reads.

The operating system keeps them in memory while it has room and on disk when it has not, so no process grows with the
number of versions or updates alive.
"""

import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from fedcav.files import write_atomically
from fedcav.layout import Arrays


def write_arrays(path: Path, arrays: Arrays) -> None:
    write_atomically(path, save({name: np.ascontiguousarray(values) for name, values in arrays.items()}))


def read_arrays(path: Path | None) -> Arrays:
    return load_file(path) if path else {}


def read_weights(path: Path) -> np.ndarray:
    return read_arrays(path)["weights"]


def checksum(path: Path) -> int:
    return zlib.crc32(np.memmap(path, mode="r").data)
