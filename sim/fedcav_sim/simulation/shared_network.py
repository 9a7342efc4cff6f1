"""The last network that was built. The next cell of a sweep usually has the same sites and coverage."""

import threading
from pathlib import Path

from fedcav.components import Component
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.network import Network
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.simulation.provenance import values_within
from fedcav_sim.traffic.source import Traffic

_last = threading.local()  # coverage is filled in as it is needed, so two threads cannot share it


def network_for(settings: NetworkSettings, surveyed: Traffic, seed: int) -> Network:
    """The network that these settings give in this traffic. A run changes only its own copy, from `for_fleet_of`."""
    key = settings.model_dump_json(), surveyed.trace, surveyed.streets.folder, seed
    has_plugin = any(component.source_files for component in values_within(settings, Component))
    may_have_changed = has_plugin or any(values_within(settings, Path))
    if may_have_changed or getattr(_last, "key", None) != key:
        _last.network = Network(RadioEnvironment(settings, surveyed.trace, surveyed.streets, seed))
        _last.key = key
    return _last.network
