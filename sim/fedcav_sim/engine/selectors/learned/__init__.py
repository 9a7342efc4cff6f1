"""Selection by a learned policy: what it observes, how it acts, and the selectors that run it."""

from fedcav_sim.engine.selectors.learned.encoding import Encoding
from fedcav_sim.engine.selectors.learned.features import FEATURES, Feature
from fedcav_sim.engine.selectors.learned.policy import Policy

__all__ = ["FEATURES", "Encoding", "Feature", "Policy"]
