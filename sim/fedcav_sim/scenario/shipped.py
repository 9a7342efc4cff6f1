"""The scenarios and maps that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_HOME = _PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parents[1]  # a wheel, or a checkout
DOWNTOWN_DEMAND = {
    "vehicles_per_hour": 4600,
    "pedestrians_per_hour": 7000,
    "profile": "rush",
    "mix": {"car": 0.42, "bus": 0.12, "truck": 0.14, "cyclist": 0.32},
}
"""The default `traffic.demand` of the map `downtown`. `downtown_fixed` is one half hour of it, whatever the seed."""


def shipped_scenarios() -> dict[str, Path]:
    """By name, such as `metro` or `studies/fedsto`. A file whose name starts with `_` is only a base for others."""
    folder = _HOME / "scenarios"
    paths = [*sorted(folder.glob("[!_]*.yaml")), *sorted(folder.glob("*/[!_]*.yaml"))]
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def shipped_maps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HOME.glob("maps/*/*.sumocfg"))}
