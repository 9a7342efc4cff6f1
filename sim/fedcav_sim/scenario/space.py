"""What `fedcav-sim tune` searches: a range or a list of choices for each of some keys of a scenario."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

from fedcav.errors import InputError, call_collecting_errors
from fedcav_sim.scenario.grid import Grid, as_axes
from fedcav_sim.scenario.keys import all_keys
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.scenario.unused import unused_keys

_NUMBER = r"\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_LIKE_A_RANGE = re.compile(r"(?=.*\d)[-+\d.eE]*\.\.[-+\d.eE]*")
_LOGARITHMIC_RATIO = 10
_MOST_COMBINATIONS_TRIED = 100
_NOT_SEARCHED = {
    "all trials are scored on the same examples": (
        "data.source",
        "data.test",
        "data.classes",
        "data.camera.test_frames",
        "traffic.seed",
        "traffic.survey_seed",
    ),
    "the best seed is only luck. With a list, such as seed=0,1, each trial is the mean": ("seed", "train.seed"),
}

type Values = dict[str, Any]
"""By dotted key."""


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`: all of them or, for a key of whole numbers, the multiples of `step`."""

    low: float
    high: float
    step: int | None = None

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and round(self.high / self.low, 9) >= _LOGARITHMIC_RATIO

    def __str__(self) -> str:
        return f"{self.low}..{self.high}"


class SearchSpace:
    """A scenario with the keys to search. Making one refuses every mistake in a key, a choice or the end of a range.

    Attributes:
        searched: The `Range` or the list of choices of each key.
        fixed: The value of each key that is simply set.
        seeds: Those that every trial runs.
        base: The scenario as it stands, with the keys that are simply set.
        extremes: A scenario for each seed, choice and end of a range, by which the inputs can be checked.
    """

    def __init__(self, scenario: ScenarioSource, space: Grid) -> None:
        self._source = scenario
        axes = as_axes(space)
        if "evaluation.examples" in axes:
            raise InputError("evaluation.examples: trials are always scored on `validation`, and best.yaml on `test`")
        seeds = axes.pop("seed") if len(axes.get("seed", ())) > 1 else []
        read = dict(zip(axes, call_collecting_errors(partial(_axis, *item) for item in axes.items()), strict=True))
        self.fixed = {key: axis[0] for key, axis in read.items() if isinstance(axis, list) and len(axis) == 1}
        self.searched = {key: axis for key, axis in read.items() if key not in self.fixed}
        if not self.searched:
            raise InputError("name a key to search, such as train.lr0=0.0001..0.1 or train.optimizer=sgd,adamw")
        self.base = self.scenario_with({})
        settings = self.base.validate()
        if settings.runs_app:
            raise InputError("federation.mode: a Flower app scores itself, so it has no validation set to tune on")
        self.seeds = _axis("seed", seeds, is_searched=False) if seeds else [settings.seed]
        tried = [(key, value) for key, axis in read.items() for value in _ends(axis)]
        checks = [partial(self._suited_to, key, value) for key, value in tried]
        checks += [partial(self._suited_to, "seed", seed) for seed in seeds]
        self.extremes = [self.base, *call_collecting_errors(checks)]
        for (key, _), raw in zip(tried, self.extremes[1:], strict=False):
            if isinstance(axis := read[key], Range):
                self.searched[key] = _in_the_type_of(key, axis, raw.validate())

    def scenario_with(self, values: Mapping[str, Any], examples: str = "validation") -> RawScenario:
        """Return the scenario with these values. An option that the chosen component lacks is left out."""
        return RawScenario(self._source, self.applying(self.fixed | dict(values)) | {"evaluation.examples": examples})

    def applying(self, values: Mapping[str, Any]) -> Values:
        """Return the values, but for options that the components which they choose do not have."""
        unknown = RawScenario(self._source, self.fixed | dict(values)).unknown_keys()
        return {key: value for key, value in values.items() if not any(_is_under(key, one) for one in unknown)}

    def own_values(self) -> Values | None:
        """Return the values that give the scenario as it stands, or None if any lies outside the space."""
        settings = self.base.validate()
        values = {}
        for key, axis in self.searched.items():
            if not self.applying({key: _ends(axis)[0]}):
                continue
            if isinstance(axis, Range):
                own = _value_in(settings, key)
                found = [own] if isinstance(own, int | float) and axis.low <= own <= axis.high else []
            else:
                found = [choice for choice in axis if self._changes_nothing({key: choice})]
            if not found:
                return None
            values[key] = found[0]
        return values if self._changes_nothing(values) else None

    def _changes_nothing(self, values: Values) -> bool:
        try:
            return self.scenario_with(values).validate().model_dump() == self.base.validate().model_dump()
        except InputError:
            return False

    def _suited_to(self, key: str, value: Any) -> RawScenario:
        """Return a scenario in which the key takes this value, with whichever choices of the other keys allow that."""
        errors = []
        for others in islice(self._combinations_besides(key), _MOST_COMBINATIONS_TRIED):
            values = others | {key: value}
            raw = self.scenario_with(values)
            try:
                if key not in self.applying(values):
                    RawScenario(self._source, self.applying(self.fixed | values) | {key: value}).validate()
                notes = unused_keys(raw.validate())
                if key in self.searched and (unused := [one for one in notes if _is_under(key, one.split()[0])]):
                    raise InputError(*unused)
            except InputError as error:
                errors.append((key not in self.applying(values), error))
            else:
                return raw
        raise min(errors, key=lambda found: found[0])[1]

    def _combinations_besides(self, key: str) -> Iterator[Values]:
        """Yield no change, then each combination of the other keys' choices."""
        yield {}
        choices = {other: axis for other, axis in self.searched.items() if other != key and isinstance(axis, list)}
        for chosen in product(*choices.values()):
            yield dict(zip(choices, chosen, strict=True))


def _axis(key: str, values: list[Any], is_searched: bool = True) -> Any:
    """Return the `Range` that the values stand for, or else the values."""
    if not values or len(set(map(repr, values))) < len(values):
        raise InputError(f"{key}: should list one or more values, each once, not {values}")
    ends = _RANGE.fullmatch(str(values[0])) if len(values) == 1 else None
    for reason, keys in _NOT_SEARCHED.items():
        if is_searched and (ends or len(values) > 1) and any(_is_under(key, one) for one in keys):
            raise InputError(f"{key}: cannot be searched, since {reason}")
    if key == "task" and len(values) > 1:
        raise InputError("task: cannot be searched, since each has its own examples and metrics. Its options can be")
    if not ends and any(_LIKE_A_RANGE.fullmatch(str(value)) for value in values):
        raise InputError(f"{key}: a range stands alone and has a number at each end, such as 0.001..0.1")
    if not ends:
        return values
    low, high = (int(end) if end.lstrip("+-").isdecimal() else float(end) for end in ends.groups())
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{key}: the range {values[0]} should go from a lower number to a higher one")
    return Range(low, high)


def _ends(axis: Range | list[Any]) -> list[Any]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def _in_the_type_of(key: str, axis: Range, settings: Scenario) -> Range:
    """Return the range in whole numbers if the key holds one in these settings."""
    value = _value_in(settings, key)
    if isinstance(value, bool | str):
        raise InputError(f"{key}: holds no number, so it cannot take a range. List its choices, as {key}=a,b")
    if not (isinstance(value, int) and float(axis.low).is_integer() and float(axis.high).is_integer()):
        return axis
    fields = [field for name, field in all_keys() if re.fullmatch(re.escape(name).replace(r"\*", "[^.]+"), key)]
    steps = [rule.multiple_of for field in fields for rule in field.metadata if hasattr(rule, "multiple_of")]
    steps += [settings.model.stride_px] * key.endswith("imgsz")
    return Range(int(axis.low), int(axis.high), max(steps, default=1))


def _value_in(settings: Scenario, key: str) -> Any:
    value: Any = settings.model_dump(mode="json")
    for part in key.split("."):
        value = dict(zip(map(str, range(len(value))), value, strict=True)) if isinstance(value, list) else value
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _is_under(key: str, section: str) -> bool:
    return f"{key}.".startswith(f"{section}.")
