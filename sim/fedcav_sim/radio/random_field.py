"""Random fields that are fixed to the map, so that a bad corner is bad for everyone who passes it."""

from functools import cache, cached_property, lru_cache

import numpy as np
lazy from scipy.special import ndtr

from fedcav.seeds import derive, stream

type Offsets = np.ndarray | tuple[int, int]

_SIDE = 1024
_CELLS_PER_DECORRELATION = 8


class RandomField:
    """Standard normal values whose correlation falls as exp(−distance ÷ decorrelation).

    One tile serves every use, each from its own offset. It repeats after 128 decorrelation distances.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @cached_property
    def _tile(self) -> np.ndarray:
        return _tile_of(self._seed)

    def offset(self, *identity: object) -> tuple[int, int]:
        return divmod(derive(self._seed, "channel", *identity) % _SIDE**2, _SIDE)

    def normal(self, points_m: np.ndarray, decorrelation_m: float, offsets: Offsets) -> np.ndarray:
        """The field's value at each point, read from the part of the tile that `offsets` picks."""
        cells = np.floor(points_m * (_CELLS_PER_DECORRELATION / decorrelation_m)).astype(np.int64) + offsets
        cells &= _SIDE - 1
        return self._tile[cells[..., 0], cells[..., 1]]

    def uniform(self, points_m: np.ndarray, decorrelation_m: float, offsets: Offsets) -> np.ndarray:
        """As `normal`, spread evenly from 0 to 1."""
        return ndtr(self.normal(points_m, decorrelation_m, offsets))


@lru_cache(1)  # for the next cell of a sweep
def _tile_of(seed: int) -> np.ndarray:
    white = stream(seed, "channel").standard_normal((_SIDE, _SIDE))
    return np.fft.irfft2(np.fft.rfft2(white) * _amplitudes()).astype(np.float32)


@cache
def _amplitudes() -> np.ndarray:
    """The filter that gives white noise the field's correlation."""
    lag = np.minimum(np.arange(_SIDE), _SIDE - np.arange(_SIDE)) / _CELLS_PER_DECORRELATION
    return np.sqrt(np.fft.rfft2(np.exp(-np.hypot(lag[:, None], lag))).real.clip(0))
