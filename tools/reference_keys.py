"""The pages of a scenario's keys and of its components' options, from the settings classes."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

from pydantic.fields import FieldInfo

from fedcav.components import Component
from fedcav_sim.engine.selectors.learned.features import FEATURES
from fedcav_sim.environment.rewards import REWARDS
from fedcav_sim.scenario.grid import SweepSettings
from fedcav_sim.scenario.keys import all_keys
from fedcav_sim.scenario.loader import load_scenario
from fedcav_sim.scenario.schema import BUILT_IN

KEYS = """\
# Scenario keys

<!-- Written by tools/write_reference.py. Edit the settings classes, not this page. -->

This page lists every key of a scenario. A dotted name stands for nested sections, so this file and this command set
the same key:

```yaml
fleet:
  size: 20
```

```sh
fedcav-sim check urban_rush fleet.size=20
```

Each entry gives the key's value in an empty scenario, the values that it allows, and its meaning. An empty scenario
drives the map `downtown` and has the network preset `urban`. A `*` stands for a position in a list or a name in a map.

A key's name ends in its unit, such as `_s` for seconds, `_m` for metres or `_mbps` for Mbit/s. A number with no such
ending is a count or a pure number. A share or a chance runs from 0 to 1.
"""
OPTIONS_IN_BRIEF = """
## Options of components

A key such as `federation.algorithm` names a component, which may have options of its own.
[Component options](options.md) lists them.
"""
OPTIONS = """\
# Component options

<!-- Written by tools/write_reference.py. Edit the settings classes, not this page. -->

A component is a part that a scenario chooses by name, such as an algorithm or a codec. This page lists every built-in
component with its options. In a file, the options go beside the name:

```yaml
federation:
  algorithm: {name: fedprox, mu: 0.1}
```

On the command line, they go under the key that names the component:

```sh
fedcav-sim check urban_rush federation.algorithm=fedprox federation.algorithm.mu=0.1
```

The entries read as those of the [scenario keys](keys.md) do. The last two sections are no keys of a scenario, but
arguments of the [Gymnasium environment](api/environment.md). Each feature describes one candidate vehicle."""
COMPONENTS: dict[str, Mapping[str, type[Component]]] = {
    **{key: kinds for key, (_, kinds) in BUILT_IN.items() if kinds},
    "features": FEATURES,
    "reward": REWARDS,
}
_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, TypeAliasType):
        return _choices(annotation.__value__)
    if get_origin(annotation) is Literal:
        return [f"`{choice}`" for choice in get_args(annotation)]
    if get_origin(annotation) in (list, dict, tuple):
        return []
    inner = get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
    return [choice for one in inner for choice in _choices(one)]


def _bounds(field: FieldInfo) -> str:
    limits = ((sign, getattr(rule, name, None)) for rule in field.metadata for name, sign in _SIGNS.items())
    return " and ".join(f"{sign} {_number(limit)}" for sign, limit in limits if limit is not None)


def _number(value: float) -> str:
    return f"{value:,}".removesuffix(".0") if abs(value) < 1e9 else f"{value:.3g}".replace("e+0", "e").replace("+", "")


def _anchor(heading: str) -> str:
    return heading.replace(".", "")


def _entry(key: str, field: FieldInfo, value: Any) -> str:
    if isinstance(value, dict) and "name" in value:
        value = value["name"]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    choices = _choices(field.annotation)
    component = key.replace("network.rsu.", "network.cell.")
    facts = [
        "" if value in (None, [], {}, ()) else f"default `{json.dumps(value).replace('"', '')}`",
        _bounds(field),
        f"{'one of' if len(choices) > 1 else 'or'} {', '.join(choices)}" if choices else "",
        f"[built-in choices](options.md#{_anchor(component)})" if component in COMPONENTS else "",
    ]
    brackets = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    return f"- **`{key}`**{brackets}\\\n  {_sentences(field)}"


def _sentences(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


def _own_default(field: FieldInfo) -> Any:
    return None if field.is_required() or field.default_factory else field.default


def scenario_keys() -> dict[str, FieldInfo]:
    """Return every key and section of a scenario file, in the order of the page."""
    sweep = {key: field for key, field in all_keys(SweepSettings, "sweep.") if not key.startswith("sweep.forms.")}
    about = FieldInfo(description="This section makes the file a sweep, which runs the scenario with several settings.")
    return dict(all_keys()) | {"sweep": about} | sweep


def options_of(kind: type[Component]) -> dict[str, FieldInfo]:
    """Return a component's options, with those of its own sections."""
    return {key: field for key, field in all_keys(kind) if key != "name" and not key.startswith("sites.")}


def keys_page() -> Iterator[str]:
    """Yield the lines of the page of keys. A section, and each section directly within it, has a heading."""
    defaults = load_scenario({}).model_dump(mode="json")
    defaults["traffic"]["source"] = None
    keys = scenario_keys()
    sections = [key for key in keys if key.count(".") < 2 and any(other.startswith(f"{key}.") for other in keys)]
    sections = [key for key in sections if "*" not in key]

    def section_of(key: str) -> str:
        return max((one for one in sections if key.startswith(f"{one}.")), key=len, default="")

    def entries(section: str) -> Iterator[str]:
        for key in (key for key in keys if key not in sections and section_of(key) == section):
            value: Any = defaults
            for part in key.split("."):
                value = value.get(part) if isinstance(value, dict) else None
            is_section = any(other.startswith(f"{key}.") for other in keys)
            yield _entry(key, keys[key], None if is_section else _own_default(keys[key]) if value is None else value)

    yield KEYS
    yield "## The run\n"
    yield from entries("")
    for section in sections:
        yield f"\n{'###' if '.' in section else '##'} {section}\n\n{_sentences(keys[section])}\n"
        yield from entries(section)
    yield OPTIONS_IN_BRIEF.rstrip()


def options_page() -> Iterator[str]:
    """Yield the lines of the page of options. Names that stand for one class share a heading."""
    yield OPTIONS
    for key, kinds in COMPONENTS.items():
        yield f"\n## {key}"
        for kind in dict.fromkeys(kinds.values()):
            names = [name for name, own in kinds.items() if own is kind]
            summary = " ".join((kind.__doc__ or "").split("\n\n")[0].split())
            yield f"\n### {names[0] if len(names) == 1 else kind.__name__}\n\n{summary}"
            if len(names) > 1:
                yield f"Its names are {', '.join(f'`{name}`' for name in names)}."
            if options := options_of(kind):
                yield ""
                yield from (_entry(name, field, _own_default(field)) for name, field in options.items())
