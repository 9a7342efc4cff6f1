"""A policy of Stable-Baselines3 as a selector."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator
lazy import stable_baselines3

from fedcav.cache import file_sha256
from fedcav.settings import InputPath
from fedcav_sim.engine.selectors.learned.policy import Policy


class Sb3(Policy):
    """The likeliest action of a policy that Stable-Baselines3 has trained in the Gymnasium environment."""

    file: InputPath
    """The policy is read from this file, which `model.save` wrote. Loading it runs code that it holds, so use only a
    file that you trust."""
    algorithm: Literal["a2c", "ddpg", "ppo", "sac", "td3"] = "ppo"
    """The policy was trained by this algorithm of Stable-Baselines3."""
    _sha256: str = ""

    @model_validator(mode="after")
    def _load(self) -> Self:
        """It is loaded before the run, since building a network draws on the generator that a job may be using."""
        if not find_spec("stable_baselines3"):
            raise ValueError("needs Stable-Baselines3. Run: pip install 'fedcav-sim[sb3]'")
        if not self.file.is_file():
            raise ValueError(f"{self.file} is a folder. Name the .zip file that model.save wrote")
        self._sha256 = file_sha256(self.file)
        found = self._model.observation_space.shape, self._model.action_space.shape
        rows = (found[0] or (0,))[0]
        if found != (wanted := (self.observation_shape(rows), self.action_shape(rows))):
            raise ValueError(
                f"{self.file} has observations of shape {found[0]} and actions of shape {found[1]}, but these "
                f"features and controls give {wanted[0]} and {wanted[1]}. Give those that it was trained with"
            )
        return self

    @property
    def _model(self) -> Any:
        return _loaded(self.file, self._sha256, self.algorithm)

    def rows(self, fleet_size: int) -> int:
        return self._model.observation_space.shape[0]

    def act(self, observation: np.ndarray) -> np.ndarray:
        return self._model.predict(observation, deterministic=True)[0]


@lru_cache(8)
def _loaded(file: Path, _sha256: str, algorithm: str) -> Any:
    try:  # with its seed, loading would seed the process's global generators
        return getattr(stable_baselines3, algorithm.upper()).load(file, device="cpu", seed=None)
    except Exception as error:
        raise ValueError(f"{file} is no saved {algorithm} model: {type(error).__name__}: {error!s:.200}") from error
