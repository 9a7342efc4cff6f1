"""A co-simulator for federated object detection on connected vehicles.

The names below are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedcav import __version__
from fedcav.errors import FedcavError, InputError

if TYPE_CHECKING:
    from fedcav_sim.preview import Preview, check
    from fedcav_sim.results.folder import Results, load_results
    from fedcav_sim.runner import run
    from fedcav_sim.scaffold import new
    from fedcav_sim.scenario.loader import load_scenario
    from fedcav_sim.sweeper import Sweep, sweep

__all__ = [
    "FedcavError",
    "InputError",
    "Preview",
    "Results",
    "Sweep",
    "__version__",
    "check",
    "load_results",
    "load_scenario",
    "new",
    "run",
    "sweep",
]

_HOMES = {
    "Results": "results.folder",
    "load_results": "results.folder",
    "load_scenario": "scenario.loader",
    "run": "runner",
    "check": "preview",
    "Preview": "preview",
    "sweep": "sweeper",
    "Sweep": "sweeper",
    "new": "scaffold",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
