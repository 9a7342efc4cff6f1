"""A co-simulator for federated object detection on connected vehicles.

The names below are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedcav import __version__
from fedcav.errors import FedcavError, InputError

if TYPE_CHECKING:
    from fedcav.data.contents import describe_dataset
    from fedcav_sim.preview import Preview, check
    from fedcav_sim.profiler import Profile, profile
    from fedcav_sim.progress import ProgressLog
    from fedcav_sim.results.folder import Results, load_results
    from fedcav_sim.results.rebuild import report
    from fedcav_sim.runner import run
    from fedcav_sim.scaffold import new
    from fedcav_sim.scenario.loader import load_scenario
    from fedcav_sim.sweeper import Sweep, sweep

__all__ = [
    "FedcavError",
    "InputError",
    "Preview",
    "Profile",
    "ProgressLog",
    "Results",
    "Sweep",
    "__version__",
    "check",
    "describe_dataset",
    "load_results",
    "load_scenario",
    "new",
    "profile",
    "report",
    "run",
    "sweep",
]

_HOMES = {
    "Results": "fedcav_sim.results.folder",
    "load_results": "fedcav_sim.results.folder",
    "load_scenario": "fedcav_sim.scenario.loader",
    "ProgressLog": "fedcav_sim.progress",
    "run": "fedcav_sim.runner",
    "check": "fedcav_sim.preview",
    "Preview": "fedcav_sim.preview",
    "sweep": "fedcav_sim.sweeper",
    "Sweep": "fedcav_sim.sweeper",
    "describe_dataset": "fedcav.data.contents",
    "report": "fedcav_sim.results.rebuild",
    "new": "fedcav_sim.scaffold",
    "profile": "fedcav_sim.profiler",
    "Profile": "fedcav_sim.profiler",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
