"""Arrays and facts as one compressed blob, which web/unpack.js reads too.

It is gzip of a line of JSON and then each array. Integers are stored as differences from the one before, and every
array byte plane by byte plane, which together make a track several times smaller.
"""

import gzip
import json
from math import prod
from typing import Any

import numpy as np

type Arrays = dict[str, np.ndarray]


def pack(facts: dict[str, Any], arrays: Arrays) -> bytes:
    """Return `facts`, which JSON can hold, and the arrays as one blob."""
    layout = [(name, array.dtype.name, array.shape) for name, array in arrays.items()]
    parts = [json.dumps({"facts": facts, "arrays": layout}, separators=(",", ":"), allow_nan=False).encode(), b"\n"]
    for array in arrays.values():
        flat = array.flatten()
        if flat.dtype.kind != "f":
            flat[1:] = np.diff(flat)  # it may wrap around, and the sum then wraps back
        parts += [plane.tobytes() for plane in flat.view(np.uint8).reshape(-1, flat.itemsize).T]
    return gzip.compress(b"".join(parts), compresslevel=1, mtime=0)


def unpack(blob: bytes) -> tuple[dict[str, Any], Arrays]:
    """Return what `pack` was given."""
    line, _, body = gzip.decompress(blob).partition(b"\n")
    header = json.loads(line)
    arrays = {}
    start = 0
    for name, kind, shape in header["arrays"]:
        flat = np.empty(prod(shape), kind)
        for plane in flat.view(np.uint8).reshape(-1, flat.itemsize).T:
            plane[:] = np.frombuffer(body, np.uint8, len(flat), start)
            start += len(flat)
        arrays[name] = (flat if flat.dtype.kind == "f" else flat.cumsum(dtype=kind)).reshape(shape)
    return header["facts"], arrays
