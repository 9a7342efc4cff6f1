"""Random streams named by what they are for, so that using one never shifts another."""

from hashlib import blake2b

import numpy as np


def derive(seed: int, *identity: object) -> int:
    """A 63-bit seed that depends only on `seed` and on the text of each part of `identity`."""
    text = "\x1f".join(str(part) for part in (seed, *identity))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def stream(seed: int, *identity: object) -> np.random.Generator:
    """A generator that depends only on `seed` and `identity`, such as `stream(seed, "weather", 3)`."""
    return np.random.default_rng(derive(seed, *identity))


def uniform(seed: int, *identity: object) -> float:
    """One number in [0, 1), much cheaper than opening a stream for it."""
    return (derive(seed, *identity) >> 10) / 2**53
