"""Train a selector with PPO, and compare it with the built-in ones on seeds that it has not seen.

    pip install 'fedcav-sim[sb3]'
    python examples/learn_selection.py --out learned

The aim is proportional fairness: many updates, from many vehicles. No detector is trained.
"""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from fedcav_sim.results.statistics import estimate

ENVIRONMENT = "fedcav_sim:FedCav-v0"
SCENARIO = "urban_rush"
OVERRIDES = {"duration_s": 600, "traffic.horizon_s": 0, "federation.period_s": 0}  # a round follows the last at once
FEATURES = ["download_time", "train_time", "upload_time", "last_duration", "times_heard", "speed", "progress"]
TRAINING_TRAFFICS = 4
FIRST_TEST_SEED = 100
BUILT_IN = ["random", "round_robin", "least_recent", "best_channel", "contact_time", "fedcs", "contact"]


class SharedNetworks(nn.Module):
    """An actor that scores each vehicle's row with the same weights, and a critic of the candidates' mean."""

    latent_dim_vf = 32

    def __init__(self, vehicles: int, columns: int) -> None:
        super().__init__()
        self.shape = -1, vehicles, columns
        self.latent_dim_pi = vehicles
        self.actor = nn.Sequential(nn.Linear(columns, 32), nn.Tanh(), nn.Linear(32, 1), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(columns, 32), nn.Tanh(), nn.Linear(32, self.latent_dim_vf), nn.Tanh())

    def forward(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.forward_actor(observations), self.forward_critic(observations)

    def forward_actor(self, observations: torch.Tensor) -> torch.Tensor:
        rows = observations.reshape(self.shape)
        return self.actor(rows)[..., 0] * rows[..., 0]

    def forward_critic(self, observations: torch.Tensor) -> torch.Tensor:
        rows = observations.reshape(self.shape)
        return self.critic(rows.sum(1) / rows[..., :1].sum(1).clamp(min=1))


class PerVehiclePolicy(ActorCriticPolicy):
    """What it learns of one vehicle holds for all. `MlpPolicy` would have to learn it again for each row."""

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = SharedNetworks(*self.observation_space.shape)

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()


def train(file: Path, steps: int, overrides: dict[str, Any]) -> dict[str, Any]:
    """Train a policy, save it, and return the `federation.selection` that runs it."""

    def make() -> gymnasium.Env:
        # Every episode is as long, so a cost of time changes no ranking. It shows at once that a round was slow.
        reward = {"name": "fair_updates", "cost_per_s": 0.1}
        return gymnasium.make(
            ENVIRONMENT, scenario=SCENARIO, overrides=overrides, features=FEATURES, threshold=None, reward=reward
        )

    with closing(VecNormalize(DummyVecEnv([make] * TRAINING_TRAFFICS), norm_obs=False, gamma=0.5)) as envs:
        shape = {"ortho_init": False, "log_std_init": -1.5}
        model = PPO(PerVehiclePolicy, envs, 2e-3, n_steps=64, n_epochs=4, gamma=0.5, policy_kwargs=shape, seed=0)
        model.learn(steps).save(file)
        return {"name": "sb3", "file": str(file), **envs.get_attr("unwrapped")[0].selector_options}


def earnings(selection: Any, seeds: range, overrides: dict[str, Any]) -> np.ndarray:
    """For each seed, a row of what this selector earns, and of its aggregated updates."""
    overrides = overrides | {"federation.selection": selection}
    totals = np.zeros((len(seeds), 2))
    with gymnasium.make(ENVIRONMENT, scenario=SCENARIO, overrides=overrides, reward="fair_updates") as env:
        for total, seed in zip(totals, seeds, strict=True):
            env.reset(seed=seed)
            is_over = False
            while not is_over:
                _, reward, is_over, _, info = env.step(env.unwrapped.selector_choice())
                total += reward, info["aggregated"]
    return totals


def compare(selections: dict[str, Any], seeds: range, overrides: dict[str, Any]) -> None:
    """Print each selector's means, and how much more the learned one earns on the same seeds."""
    print(f"Running {len(selections)} selectors on {len(seeds)} seeds ...", flush=True)
    earned = {name: earnings(selection, seeds, overrides) for name, selection in selections.items()}
    print(f"{'selector':<14}{'reward':>8}{'updates':>9}   learned less this one, with its 95 % interval")
    for name, totals in earned.items():
        lead = estimate(earned["learned"][:, 0] - totals[:, 0])
        interval = "" if name == "learned" else f"{lead.mean:+.1f} ({lead.low:+.1f} to {lead.high:+.1f})"
        print(f"{name:<14}{totals[:, 0].mean():8.1f}{totals[:, 1].mean():9.1f}   {interval}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("learned"), help="a new folder for the policy")
    parser.add_argument("--steps", type=int, default=4096, help="decisions to train on")
    parser.add_argument("--seeds", type=int, default=20, help="seeds to compare on")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    arguments.out.mkdir(parents=True)
    torch.set_num_threads(1)
    print(f"Training on {arguments.steps:,} decisions ...", flush=True)
    learned = train(arguments.out / "policy.zip", arguments.steps, OVERRIDES)
    scenario = {"base": SCENARIO, **OVERRIDES, "federation.selection": learned | {"file": "policy.zip"}}
    (arguments.out / "scenario.yaml").write_text(yaml.safe_dump(scenario, sort_keys=False))
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + arguments.seeds)
    compare({"learned": learned} | {name: name for name in BUILT_IN}, seeds, OVERRIDES)
    print(f"To train a detector under it: fedcav-sim run {arguments.out / 'scenario.yaml'}")


if __name__ == "__main__":
    main()
