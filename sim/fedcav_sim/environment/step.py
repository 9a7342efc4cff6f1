"""What happened from one decision to the next, for a reward to judge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from fedcav_sim.engine.records import AttemptRecord, Outcome
from fedcav_sim.simulation.simulation import Simulation


@dataclass(frozen=True)
class Step:
    """The stretch of a run from a decision to the next, or to the end."""

    elapsed_s: float
    """Its length in simulated time."""
    attempts: list[AttemptRecord]
    """The rows of attempts.csv whose outcome was settled in it. In async mode, earlier decisions began most of them."""
    is_last: bool
    """Whether the run ends with this step."""
    simulation: Simulation
    """The run, to be read: `simulation.testbed.log.attempts` holds every attempt so far."""
    _measure_gain: Callable[[], float]

    @cached_property
    def aggregated(self) -> list[AttemptRecord]:
        """Those of `attempts` that went into the model."""
        return [attempt for attempt in self.attempts if attempt.outcome == Outcome.AGGREGATED]

    @property
    def energy_j(self) -> float:
        """What `attempts` spent on radio and computing."""
        return sum(attempt.radio_j + attempt.compute_j for attempt in self.attempts)

    @property
    def traffic_bytes(self) -> int:
        """What `attempts` downloaded and uploaded."""
        return sum(attempt.down_bytes + attempt.up_bytes for attempt in self.attempts)

    @cached_property
    def score_gain(self) -> float:
        """How much better the task's headline metric is than in the last step that read this. It needs training."""
        return self._measure_gain()
