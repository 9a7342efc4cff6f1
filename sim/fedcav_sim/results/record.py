"""A finished run as plain data."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fedcav_sim.results.progress import Progress
from fedcav_sim.results.replay import Replay


@dataclass
class RunRecord:
    """What a simulation ends in, and all that a run's folder is written from."""

    summary: dict[str, Any]
    """The content of summary.json."""
    tables: dict[str, pd.DataFrame]
    """Each CSV file, by its name."""
    replay: Replay | None = None
    """The map, and each vehicle's positions and states. None for a run with no traffic."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Any further files, by their paths in the folder."""
    progress: Progress | None = None
    """The bytes that each attempt moved over time, and what it had left if it was stopped."""
