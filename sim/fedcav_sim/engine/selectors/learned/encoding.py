"""A decision as arrays. The Gymnasium environment and a policy's selector share it, so they cannot disagree."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError, field_validator

from fedcav.errors import InputError, suggest
from fedcav.settings import Settings
from fedcav_sim.engine.selectors.base import Candidates
from fedcav_sim.engine.selectors.learned.features import USUAL_FEATURES, AnyFeature, Feature
from fedcav_sim.fleet.allocation import Allocation
from fedcav_sim.fleet.work import Work

CONTROLS: dict[str, tuple[float, float]] = {
    "band_share": (0.01, 1),
    "power_dbm": (0, 23),
    "frequency_share": (0.1, 1),
    "upload_after_s": (0, 60),
    "epochs": (1, 5),
    "images": (16, 256),
}
"""What a policy can set for each vehicle that it chooses, with the usual range."""


class Encoding(Settings):
    """What a policy observes, and what its action means.

    An observation has a row for each vehicle of the fleet. Its first column is 1 for a candidate, the others are the
    features, and the row of any other vehicle is 0. An action has a priority for each vehicle, and then a number for
    each vehicle for each control, from -1 for the low end of its range to 1 for the high end.
    """

    features: list[AnyFeature] = Field(list(USUAL_FEATURES), min_length=1, validate_default=True)
    """The policy observes these features, as the columns after the first. Each is a built-in name, or
    `my_file.py:MyFeature`."""
    controls: dict[str, tuple[float, float]] = {}
    """The policy sets these controls besides choosing the vehicles. Give a list of names, or a map from each to its
    lowest and highest value."""
    threshold: float | None = Field(0, ge=-1, lt=1)
    """A vehicle is chosen only if its priority is above this number. With `null` every place is filled."""

    @field_validator("controls", mode="before")
    @classmethod
    def _with_usual_ranges(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        if isinstance(given, list | tuple):
            given = dict.fromkeys(map(str, given))
        if not isinstance(given, Mapping):
            return given
        if unknown := [name for name in given if name not in CONTROLS]:
            raise ValueError(f"'{unknown[0]}' is unknown. {suggest(str(unknown[0]), CONTROLS)}")
        return {name: CONTROLS[name] if ends is None else ends for name, ends in given.items()}

    @field_validator("controls")
    @classmethod
    def _within_limits(cls, controls: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for name, (low, high) in controls.items():
            if not low < high:
                raise ValueError(f"the range of {name} should rise, not go from {low:g} to {high:g}")
            for end in (low, high):
                try:
                    _work_of({name: end})
                except ValidationError as failure:
                    raise ValueError(f"{name} cannot be {end:g}: {failure.errors()[0]['msg']}") from None
        return controls

    def observation_shape(self, rows: int) -> tuple[int, int]:
        """The shape of an observation that has room for this many vehicles."""
        return rows, 1 + len(self.features)

    def action_shape(self, rows: int) -> tuple[int]:
        """The shape of an action that has room for this many vehicles."""
        return (rows * (1 + len(self.controls)),)

    def observe(self, candidates: Candidates, count: int, rows: int) -> np.ndarray:
        """The observation of a decision, with room for this many vehicles."""
        if candidates.fleet_size > rows:
            raise InputError(f"fleet.size: the policy has room for {rows} vehicles, not for {candidates.fleet_size}")
        columns = np.ones((1 + len(self.features), len(candidates.vehicles)), np.float32)
        for column, feature in zip(columns[1:], self.features, strict=True):
            _fill(column, feature, feature.values(candidates, count))
        observation = np.zeros(self.observation_shape(rows), np.float32)
        observation[candidates.vehicles] = columns.T
        return observation

    def choice(self, action: ArrayLike, candidates: Candidates, count: int, rows: int) -> dict[int, Work | None]:
        """The vehicles that an action chooses, each with its work. Luck breaks ties. Numbers are clipped to ±1."""
        blocks = self._checked(action, rows).clip(-1, 1).reshape(-1, rows)
        priorities = blocks[0, candidates.vehicles]
        if self.threshold is not None:
            priorities[priorities <= self.threshold] = -np.inf
        chosen = candidates.best(priorities, count).tolist()
        if not self.controls:
            return dict.fromkeys(chosen)
        ranges = zip(blocks[1:], self.controls.values(), strict=True)
        values = np.column_stack([np.interp(block[chosen], (-1, 1), ends) for block, ends in ranges]).tolist()
        works = (_work_of(dict(zip(self.controls, row, strict=True))) for row in values)
        return dict(zip(chosen, works, strict=True))

    def action(self, vehicles: Iterable[int], rows: int) -> np.ndarray:
        """An action that chooses these candidates, with each control in the middle of its range."""
        action = np.zeros(self.action_shape(rows), np.float32)
        action[:rows] = -1
        action[list(vehicles)] = 1
        return action

    def _checked(self, action: ArrayLike, rows: int) -> np.ndarray:
        rule = f"an action should be {self.action_shape(rows)[0]} finite numbers"
        try:
            numbers = np.asarray(action, float)
        except TypeError, ValueError:
            raise InputError(f"{rule}, not {action!r:.200}") from None
        if numbers.shape != self.action_shape(rows):
            raise InputError(f"{rule}, not an array of shape {numbers.shape}")
        if not np.isfinite(numbers).all():
            raise InputError(f"{rule}, but it holds {numbers[~np.isfinite(numbers)][0]}")
        return numbers


def _fill(column: np.ndarray, feature: Feature, values: ArrayLike) -> None:
    try:
        column[:] = values
        is_sound = np.abs(column).max() <= 1
    except TypeError, ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(
            f"features: '{feature.name}' should return a number from -1 to 1 for each of the {len(column)} "
            f"candidates, not {values!s:.200}"
        )


def _work_of(values: dict[str, float]) -> Work:
    allocated = {name: value for name, value in values.items() if name in Allocation.model_fields}
    counts = {name: round(value) for name, value in values.items() if name not in allocated}
    return Work.model_validate(counts | {"allocation": allocated or None})
