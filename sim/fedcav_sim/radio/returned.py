"""The checks on the arrays that the radio's plug-ins return."""

from contextlib import suppress
from typing import Any

import numpy as np

from fedcav.errors import InputError


def checked_numbers(answer: Any, count: int, rule: str) -> np.ndarray:
    """The answer as an array of `count` finite numbers, none below zero. An error's message begins with `rule`."""
    with suppress(TypeError, ValueError):
        numbers = np.asarray(answer)
        if numbers.dtype.kind in "iuf" and numbers.shape == (count,) and ((numbers >= 0) & (numbers < np.inf)).all():
            return numbers.astype(float)
    raise InputError(f"{rule} should return an array of {count} finite numbers, 0 or more, not {answer!r:.200}")


def checked_points_m(answer: Any, rule: str) -> np.ndarray:
    """The answer as rows of x and y. An error's message begins with `rule`."""
    with suppress(TypeError, ValueError):
        points_m = np.asarray(answer, float)
        if (points_m.shape[1:] == (2,) or points_m.shape == (0,)) and np.isfinite(points_m).all():
            return points_m.reshape(-1, 2)
    raise InputError(f"{rule} should return rows of x and y in metres, not {answer!r:.200}")
