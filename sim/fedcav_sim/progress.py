"""How far a run has come, for whoever wants to show it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fedcav.training.learner import Learner
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import Activity


@dataclass(frozen=True)
class Status:
    stage: str
    done: float | None = None
    """From 0 to 1, while the timeline runs."""
    sim_time_s: float = 0.0
    version: int = 0
    vehicles: dict[str, int] = field(default_factory=dict)
    """How many are in each state."""
    map50: float | None = None


OnProgress = Callable[[Status], None]


def status_of(engine: Engine) -> Status:
    version, rounds = engine.lineage.latest.number, engine.settings.rounds
    done = max(version / rounds if rounds else 0, engine.time_s / engine.duration_s if engine.duration_s else 0)
    if isinstance(engine.lineage, Learner):  # the timeline runs ahead of the training, which is what takes the time
        done *= (engine.lineage.computed + 1) / (version + 1)
    counts = np.bincount(engine.states, minlength=len(Activity))
    vehicles = {activity.name.lower().replace("_", " "): int(counts[activity]) for activity in Activity}
    scores = [checkpoint.score for checkpoint in engine.ledger.checkpoints if checkpoint.score]
    return Status("running", done, engine.time_s, version, vehicles, scores[-1].map50 if scores else None)
