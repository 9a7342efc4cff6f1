"""What a step is worth."""

import math
from abc import abstractmethod
from typing import Annotated

from pydantic import Field, SerializeAsAny

from fedcav.components import Component, one_of
from fedcav_sim.environment.step import Step


class Reward(Component):
    """The reward of each step. Define `value`. It may keep notes in private attributes: each episode has a copy."""

    @abstractmethod
    def value(self, step: Step) -> float:
        """Return the step's reward, which must be a finite number."""


class _GainLessCosts(Reward):
    cost_per_s: float = Field(0, ge=0)
    """This much is taken off the reward for each simulated second."""
    cost_per_j: float = Field(0, ge=0)
    """This much is taken off the reward for each joule that the vehicles spend."""
    cost_per_mb: float = Field(0, ge=0)
    """This much is taken off the reward for each megabyte that the vehicles download or upload."""

    @abstractmethod
    def gain(self, step: Step) -> float: ...

    def value(self, step: Step) -> float:
        costs = self.cost_per_s * step.elapsed_s + self.cost_per_j * step.energy_j
        return self.gain(step) - costs - self.cost_per_mb * step.traffic_bytes / 1e6


class Updates(_GainLessCosts):
    """One for each update that is aggregated."""

    def gain(self, step: Step) -> float:
        return len(step.aggregated)


class FairUpdates(_GainLessCosts):
    """Proportional fairness: an episode earns the sum over the vehicles of log2(1 + their aggregated updates)."""

    _heard: dict[int, int] = {}

    def gain(self, step: Step) -> float:
        gain = 0.0
        for attempt in step.aggregated:
            heard = self._heard[attempt.vehicle] = self._heard.get(attempt.vehicle, 0) + 1
            gain += math.log2(1 + 1 / heard)
        return gain


class ScoreGain(_GainLessCosts):
    """The gain in the task's headline metric. An episode earns its last score less its first. It needs training."""

    def gain(self, step: Step) -> float:
        return step.score_gain


REWARDS: dict[str, type[Reward]] = {"updates": Updates, "fair_updates": FairUpdates, "score_gain": ScoreGain}
AnyReward = Annotated[SerializeAsAny[Reward], one_of(Reward, REWARDS)]
