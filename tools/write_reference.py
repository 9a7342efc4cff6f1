"""Write docs/keys.md and docs/scenario.schema.json from the settings model: python tools/write_reference.py"""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from fedcav_sim.scenario.grid import SweepSettings
from fedcav_sim.scenario.keys import all_keys
from fedcav_sim.scenario.loader import load_scenario
from fedcav_sim.scenario.schema import BUILT_IN, scenario_schema

DOCS = Path(__file__).resolve().parents[1] / "docs"
INTRODUCTION = """\
# Scenario keys

<!-- Written by tools/write_reference.py. Edit the settings classes, not this page. -->

Every key, with its value in an empty scenario. `*` stands for a position in a list or a name in a map. The network's
values are those of the `urban` preset. [Scenarios](scenarios.md) explains the file as a whole.
"""
HEADER = "\n| Key | Default | Range | Meaning |\n|---|---|---|---|"
SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def row(key: str, field: FieldInfo, value: Any) -> str:
    bounds = [
        f"{sign} {getattr(rule, name):,}".removesuffix(".0")
        for rule in field.metadata
        for name, sign in SIGNS.items()
        if hasattr(rule, name)
    ]
    bounds += [choice for choice in getattr(field.annotation, "__args__", ()) if isinstance(choice, str)]
    if isinstance(value, dict) and "name" in value:
        value = value["name"]
    shown = "" if value in (None, [], {}) else f"`{json.dumps(value).replace(chr(34), '')}`"
    return f"| `{key}` | {shown} | {', '.join(bounds)} | {' '.join((field.description or '').split())} |"


def own_default(field: FieldInfo) -> Any:
    return None if field.is_required() or field.default_factory else field.default


def reference() -> Iterator[str]:
    defaults = load_scenario({}).model_dump(mode="json")
    defaults["traffic"]["source"] = None
    keys = dict(all_keys())
    leaves = [
        key for key in keys if not any(other.startswith(f"{key}.") and "*" not in other[len(key) :] for other in keys)
    ]
    yield INTRODUCTION.rstrip()

    def section_of(key: str) -> str:
        return key.split(".")[0] if "." in key else ""

    for section, group in groupby(sorted(leaves, key=lambda key: bool(section_of(key))), section_of):
        yield f"\n## {section or 'The run'}\n{HEADER}"
        for key in group:
            value: Any = defaults
            for part in key.split("."):
                value = value.get(part) if isinstance(value, dict) else None
            yield row(key, keys[key], own_default(keys[key]) if value is None else value)
    yield "\n## Options of components\n\nThey go beside the name: `algorithm: {name: fedasync, mixing: 1}`."
    yield HEADER
    for key, (_, kinds) in BUILT_IN.items():
        for kind in dict.fromkeys(kinds.values()):
            names = [name for name, own in kinds.items() if own is kind]
            label = names[0] if len(names) == 1 else kind.__name__.lower()
            for name, field in kind.model_fields.items():
                if name != "name":
                    yield row(f"{key}.{name}", field, own_default(field)).replace("` |", f"` ({label}) |", 1)
    yield f"\n## sweep\n\nSee [Sweeps](sweeps.md).\n{HEADER}"
    for key, field in all_keys(SweepSettings, "sweep."):
        if not key.startswith("sweep.forms."):
            yield row(key, field, None)


def pages() -> dict[Path, str]:
    return {
        DOCS / "keys.md": "\n".join(reference()) + "\n",
        DOCS / "scenario.schema.json": json.dumps(scenario_schema(), indent=1, ensure_ascii=False) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
