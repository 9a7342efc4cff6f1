"""A reward for the Gymnasium environment: the images behind each update, worth less the staler it is.

gymnasium.make("fedcav_sim:FedCav-v0", scenario="urban_rush_async", reward="examples/plugins/reward.py:FreshImages")
"""

from fedcav_sim.environment import Reward, Step


class FreshImages(Reward):
    cost_per_loss: float = 0.5

    def value(self, step: Step) -> float:
        gain = sum(attempt.images / 100 / (1 + attempt.staleness) for attempt in step.aggregated)
        return gain - self.cost_per_loss * (len(step.attempts) - len(step.aggregated))
