"""A sweep's cells: the `sweep` section of a scenario file, and lists of values from the command line or from Python."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

from pydantic import Field, ValidationError

from fedcav.errors import InputError, call_collecting_errors, suggest
from fedcav.settings import Settings
from fedcav.yamlfile import parse_yaml
from fedcav_sim.scenario.keys import names_a_component
from fedcav_sim.scenario.loader import RawScenario, ScenarioSource
from fedcav_sim.scenario.mistakes import mistakes_in
from fedcav_sim.scenario.overrides import as_mapping, split_assignment

MAX_CELLS = 10_000
_MOST_MISTAKES_SHOWN = 10

type Grid = Mapping[str, Any] | Iterable[str]
"""`{"seed": [0, 1]}` or `["seed=0,1"]`. A key with one value is simply set."""
type CellSettings = tuple[dict[str, Any], RawScenario]
"""A cell's swept keys, and its scenario."""


class Form(Settings):
    """Changes to a whole sweep."""

    set: dict[str, Any] = {}
    """Every cell of the sweep takes these dotted keys and values."""
    grid: dict[str, list[Any]] = {}
    """This map gives dotted keys, each with a list of values. Every combination of them is a cell."""
    variants: dict[str, dict[str, Any] | None] = {}
    """This map gives named sets of dotted keys. They are one more axis of the grid, called `variant`."""
    target: float | None = None
    """The report gives the cost to reach this value of the task's headline metric. The default is a tenth worse than
    the best mean."""


class Published(Settings):
    """A figure from a paper."""

    where: dict[str, Any] = {}
    """The figure belongs beside the cell that has these values of the swept keys."""
    map50: float = Field(ge=0, le=1)
    """The paper gives this mAP50, on a scale from 0 to 1."""
    tested_on: str | None = None
    """The figure is for this part of the test set, such as `light=night`."""


class PublishedEffect(Settings):
    """What a paper finds that one swept key does to the task's headline metric."""

    key: str
    """The finding is about this swept key."""
    finding: str
    """This text gives the finding in the paper's own terms, such as `up to +15.1 %`."""


class SweepSettings(Form):
    """What `fedcav-sim sweep` runs from this file. `fedcav-sim run` leaves it aside."""

    forms: dict[str, Form] = {}
    """This map gives other forms of the sweep, which `--form` chooses by name. Each may have its own `set`, `grid`,
    `variants` and `target`."""
    metrics: list[str] = []
    """The main table has these columns, named as for `report --metrics`. By default it has the usual six."""
    target_map50: float | None = Field(None, gt=0, le=1)
    """This mAP50, from 0 to 1, does the same as `target`, for detection only."""
    source: str | None = None
    """This text says where the figures in `published` come from."""
    published: list[Published] = []
    """These published figures are printed beside the results, unless a form was chosen."""
    published_effect: PublishedEffect | None = None
    """This published finding is printed beside the paired differences that its key makes. It takes the place of
    `published`."""

    def model_post_init(self, _: Any) -> None:
        if self.published and self.published_effect:
            raise ValueError("give published or published_effect, not both")


@dataclass(frozen=True)
class Plan:
    """The cells of a sweep, with the name of its scenario and its `sweep` section in the chosen forms."""

    name: str
    settings: SweepSettings
    cells: list[CellSettings]


def plan_sweep(
    scenario: ScenarioSource,
    grid: Grid | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    forms: Sequence[str] = (),
) -> Plan:
    """Return every cell, validated. An option that only some cells' components have applies to those."""
    raw = RawScenario(scenario)
    try:
        settings = SweepSettings.model_validate(raw.sweep)
    except ValidationError as failure:
        mistakes = mistakes_in(failure.errors())
        raise raw.error_for([(f"sweep.{key}".strip("."), cause) for key, cause in mistakes]) from None
    settings = _with_forms(settings, forms, raw.name)
    named = settings.variants | {name: dict(changes) for name, changes in (variants or {}).items()}
    outside = as_axes(grid)
    axes = ({"variant": list(named)} if named else {}) | settings.grid | outside
    for key, values in axes.items():
        if not values or len(set(map(repr, values))) < len(values):
            raise InputError(f"{key}: should list one or more values, each once, not {values}")
    if unknown := [name for name in axes.get("variant", []) if str(name) not in named]:
        raise InputError(f"variant: '{unknown[0]}' is unknown. {suggest(str(unknown[0]), named)}")
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"the grid has {count:,} cells; the limit is {MAX_CELLS:,}")

    merely_set = {key for key, values in outside.items() if len(values) == 1 and key != "variant"}

    def build(values: tuple[Any, ...], left_out: Set[str] = frozenset()) -> CellSettings:
        chosen = dict(zip(axes, values, strict=True))
        keys = {key: value for key, value in chosen.items() if key not in merely_set}
        changes = as_mapping(named.get(name := str(chosen.pop("variant", None))))
        from_python = changes if name in (variants or {}) else {}
        if both := [key for key in changes if key in chosen and (key in keys or len(axes["variant"]) > 1)]:
            raise InputError(f"{both[0]}: is both swept and set by variant '{name}'")
        shared = {key: value for key, value in (settings.set | chosen).items() if key not in left_out}
        overrides = from_python | {key: shared[key] for key in outside if key in shared}
        return keys, RawScenario(scenario, overrides, shared | changes)

    def lacking(values: tuple[Any, ...]) -> set[str]:
        """Return the shared options that this cell's components do not have."""
        unknown = build(values)[1].unknown_keys() if options else set()
        return {key for key, option in options.items() if option in unknown}

    options = {key: option for key in settings.set | axes if (option := _component_option(key))}
    combinations = list(product(*axes.values()))
    try:
        lacks = call_collecting_errors(partial(lacking, values) for values in combinations)
        nowhere = set.intersection(*lacks)  # these stay in, and so are refused
        cells = [build(values, lacked - nowhere) for values, lacked in zip(combinations, lacks, strict=True)]
        call_collecting_errors(own.validate for _, own in cells)
    except InputError as error:
        raise InputError(*error.args[:_MOST_MISTAKES_SHOWN]) from None
    return Plan(raw.name, settings, cells)


def _with_forms(settings: SweepSettings, names: Sequence[str], scenario: str) -> SweepSettings:
    """Return the file's sweep with the forms of these names laid over it, in order."""
    whole = settings
    for name in names:
        if (form := settings.forms.get(name)) is None:
            raise InputError(f"--form: {scenario} has no form '{name}'. {suggest(name, settings.forms)}")
        grid = {key: values for key, values in whole.grid.items() if key not in form.set} | form.grid
        changed = {key: (whole.variants.get(key) or {}) | (own or {}) for key, own in form.variants.items()}
        changes: dict[str, Any] = {"set": whole.set | form.set, "grid": grid, "variants": whole.variants | changed}
        if form.target is not None:
            changes |= {"target": form.target, "target_map50": None}
        whole = whole.model_copy(update=changes)
    return whole


def _component_option(key: str) -> str | None:
    """Return the option of a component that this key sets, or sets a part of, such as `federation.algorithm.mu`."""
    paths = pairwise(accumulate(key.split("."), "{}.{}".format))
    return next((option for component, option in paths if names_a_component(component)), None)


def as_axes(grid: Grid | None) -> dict[str, list[Any]]:
    """Return the values of each dotted key."""
    if isinstance(grid, Mapping):
        return {key: _as_values(values) for key, values in grid.items()}
    pairs = map(split_assignment, [grid] if isinstance(grid, str) else grid or ())
    return {key: parse_yaml(f"[{text}]" if "," in text else f"- {text}", f"{key}={text}")[0] for key, text in pairs}


def _as_values(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, range) and values[MAX_CELLS:]:
        raise InputError(f"{values} has too many values; the limit is {MAX_CELLS:,} cells")
    return list(values) if isinstance(values, list | tuple | range) else [values]
