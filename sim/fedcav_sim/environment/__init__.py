"""A scenario as a Gymnasium environment, in which an agent makes the server's choices."""

from fedcav_sim.engine.selectors.learned import Feature, Policy
from fedcav_sim.environment.env import FedCavEnv
from fedcav_sim.environment.rewards import Reward
from fedcav_sim.environment.step import Step

__all__ = ["Feature", "FedCavEnv", "Policy", "Reward", "Step"]
