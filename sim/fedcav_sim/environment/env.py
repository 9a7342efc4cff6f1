"""The Gymnasium environment."""

import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box
from pydantic import ValidationError

from fedcav.errors import FedcavError, InputError, is_count
from fedcav_sim.commands.run import Options
from fedcav_sim.engine.selectors import Work
from fedcav_sim.engine.selectors.learned import Encoding
from fedcav_sim.engine.selectors.learned.features import USUAL_FEATURES
from fedcav_sim.engine.selectors.recorded import Choice
from fedcav_sim.environment.episode import Episode
from fedcav_sim.environment.episodes import Episodes
from fedcav_sim.environment.rewards import AnyReward
from fedcav_sim.environment.step import Step
from fedcav_sim.results.folder import Results
from fedcav_sim.scenario.loader import ScenarioSource
from fedcav_sim.scenario.mistakes import mistakes_in
from fedcav_sim.scenario.overrides import Overrides
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.simulation import Decision, Simulation

type Named = str | Mapping[str, Any]
"""A component as a scenario names it: a name, or a map of `name` and options."""
type Action = np.ndarray | Mapping[int, Work | None]

_SEEDS = 2**63
_LEAST_DRAWN_SEED = 2**32  # so that training never draws a seed that is kept for testing


class _Arguments(Encoding):
    reward: AnyReward


class FedCavEnv(gymnasium.Env[np.ndarray, Action]):
    """A scenario in which the agent is the selector. A step is a decision of the server's, and an episode is a run.

    Args:
        scenario, overrides, workers, device: As for `fedcav_sim.run`.
        train: Whether the model is trained. Without that, only the timeline is simulated.
        features, controls, threshold: What is observed, and what an action means; see `Encoding`.
        reward: A built-in name, `my_file.py:MyReward`, or a function of a `Step`. Default: `updates`, or with
            training `score_gain`.
        fresh_traffic: Whether a reset with no seed has SUMO make new traffic too.
        rows: How many vehicles there is room for, if the fleet's size varies with the seed. Default: the scenario's.

    Attributes:
        encoding: The features, controls and threshold, as validated.
    """

    metadata = {"render_modes": []}

    def __init__(
        self,
        scenario: ScenarioSource = "urban_rush",
        overrides: Overrides | None = None,
        train: bool = False,
        *,
        features: Sequence[Named] = USUAL_FEATURES,
        controls: Sequence[str] | Mapping[str, Sequence[float] | None] = (),
        threshold: float | None = 0,
        reward: Named | Callable[[Step], float] | None = None,
        fresh_traffic: bool = False,
        rows: int | None = None,
        workers: int | None = None,
        device: str = "auto",
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise InputError("render_mode: nothing is drawn live. Save an episode, and its report replays it on a map")
        self._reward_function = reward if callable(reward) and not isinstance(reward, type) else None
        if reward is None or self._reward_function:
            reward = "score_gain" if train else "updates"
        given = {"features": features, "controls": controls, "threshold": threshold, "reward": reward}
        try:
            self.encoding = _Arguments.model_validate(given)
        except ValidationError as failure:
            raise InputError("\n".join(f"{key}: {text}" for key, text in mistakes_in(failure.errors()))) from None
        self._options = Options(train, workers, device)
        self._episodes = Episodes(scenario, overrides, self._options)
        self._rows = self._episodes.vehicles if rows is None else rows
        if not (is_count(self._rows) and self._rows >= self._episodes.vehicles):
            raise InputError(f"rows: should be a whole number, at least the fleet's {self._episodes.vehicles}")
        self._fresh_traffic = fresh_traffic
        self._traffic_seed: int | None = None
        self._episode: Episode | None = None
        self._finished: tuple[Scenario, list[Choice]] | None = None
        self.observation_space = Box(-1, 1, self.encoding.observation_shape(self._rows), np.float32)
        self.action_space = Box(-1, 1, self.encoding.action_shape(self._rows), np.float32)

    @property
    def simulation(self) -> Simulation:
        """The episode's simulation, to be read. Once the episode has ended, its `run()` returns the tables."""
        if self._episode is None:
            raise ResetNeeded("there is no episode. Call reset()")
        return self._episode.simulation

    @property
    def decision(self) -> Decision:
        """The decision that the next step answers, with all that a selector would know of the candidates."""
        if self._episode is None or self._episode.decision is None:
            raise ResetNeeded("no episode is under way. Call reset()")
        return self._episode.decision

    @property
    def selector_options(self) -> dict[str, Any]:
        """The options under which a `Policy`, such as `sb3`, observes and acts as this environment does."""
        return self.encoding.model_dump(mode="json", exclude={"reward"})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin the run that the scenario gives with this seed.

        With no seed, the first episode has the scenario's. A later one draws a seed, and keeps the traffic.
        """
        if options:
            raise InputError(f"reset() takes no options, but was given {', '.join(map(str, options))}")
        super().reset(seed=seed)
        self._close_episode()
        seed, self._traffic_seed = self._seeds(seed)
        self._episode = self._episodes.start(seed, self._traffic_seed)
        self._abandon = weakref.finalize(self, self._episode.abandon)
        if (vehicles := self.simulation.inputs.vehicles) > self._rows:
            self._close_episode()
            raise InputError(
                f"rows: with seed {seed} the fleet has {vehicles} vehicles, but there is room for {self._rows}. "
                "Give the environment more rows, or set fleet.size"
            )
        self._reward = self._reward_function or self.encoding.reward.model_copy(deep=True).value
        observation, info = self._observed()
        return observation, info | {"seed": seed, "traffic_seed": self._traffic_seed}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Answer the decision, and run to the next. `action` may also be a map from vehicles to their `Work`."""
        decision = self.decision
        assert self._episode is not None
        if not isinstance(action, Mapping):
            action = self.encoding.choice(action, decision.candidates, decision.count, self._rows)
        step = self._episode.step(dict(action))
        if step.is_last:
            self._finished = self.simulation.inputs.scenario, self._episode.choices
        reward = self._reward(step)
        if not (isinstance(reward, Real | np.bool_) and math.isfinite(reward)):
            raise InputError(f"reward: should be a finite number, not {reward!r:.200}, at {self.simulation.time_s:g} s")
        observation, info = self._observed()
        info |= {"aggregated": len(step.aggregated), "lost": len(step.attempts) - len(step.aggregated)}
        return observation, float(reward), step.is_last, False, info | {"energy_j": float(step.energy_j)}

    def action_for(self, vehicles: Iterable[int]) -> np.ndarray:
        """An action that chooses these candidates."""
        return self.encoding.action(vehicles, self._rows)

    def selector_choice(self) -> dict[int, Work | None]:
        """What the scenario's own selector chooses in the open decision. `step` takes it as it is."""
        return self.simulation.selector_choice()

    def save(self, out: str | Path | None = None, *, train: bool | None = None) -> Results:
        """Write the last finished episode as a run's folder, by running its choices again, and return its tables.

        Args:
            out: A folder that is new or empty. Default: a fresh one under `runs/`.
            train: Whether that run trains. Default: as the environment does.
        """
        if self._finished is None:
            raise FedcavError("save() writes the last finished episode, and none has finished")
        options = self._options if train is None else replace(self._options, train=train)
        return self._episodes.save(*self._finished, out, options)

    def close(self) -> None:
        """End the episode, with any live SUMO, and the workers."""
        self._close_episode()
        self._episodes.close()

    def _close_episode(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            self._abandon.detach()
            episode.close()

    def _seeds(self, seed: int | None) -> tuple[int, int]:
        """The next episode's seed, and that of its traffic."""
        scenario = self._episodes.scenario
        kept = None
        if seed is None and self._traffic_seed is not None:
            seed = int(self.np_random.integers(_LEAST_DRAWN_SEED, _SEEDS))
            kept = None if self._fresh_traffic else self._traffic_seed
        elif seed is None:
            seed = scenario.seed
        elif seed >= _SEEDS:
            raise InputError(f"seed: should be less than 2**63, not {seed}")
        return seed, next(one for one in (scenario.traffic.seed, kept, seed) if one is not None)

    def _observed(self) -> tuple[np.ndarray, dict[str, Any]]:
        assert self._episode is not None
        if decision := self._episode.decision:
            observation = self.encoding.observe(decision.candidates, decision.count, self._rows)
        else:
            observation = np.zeros(self.encoding.observation_shape(self._rows), np.float32)
        count = decision.count if decision else 0
        return observation, {"time_s": self.simulation.time_s, "mask": observation[:, 0] > 0, "count": count}
