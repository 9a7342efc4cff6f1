"""The scenarios and maps that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_HOME = _PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parents[1]  # a wheel, or a checkout


def shipped_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HOME.glob("scenarios/*.yaml"))}


def shipped_maps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HOME.glob("maps/*/*.sumocfg"))}
