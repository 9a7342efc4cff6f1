import math
import subprocess
import sys
import warnings
from collections import Counter
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from fedcav.errors import FedcavError, InputError
from fedcav_sim import ScenarioInputs, Simulation, load_scenario
from fedcav_sim.engine.selectors import Work
from fedcav_sim.engine.selectors.learned import FEATURES
from support import ROOT, run_here, slow_box, standing, write_tracks

ID = "fedcav_sim:FedCav-v0"
PLUGINS = ROOT / "examples" / "plugins"
TOWN = {
    "duration_s": 100,
    "traffic": {"source": "downtown", "horizon_s": 0, "survey_seed": "own"},
    "fleet": {"size": 12},
    "network": {"line_of_sight": "always"},
    "train": {"min_images": 4},
    "federation": {"clients_per_round": 3, "deadline_s": 8},
}


def make(scenario=TOWN, overrides=None, **arguments):
    return gymnasium.make(ID, scenario=scenario, overrides=overrides, **arguments).unwrapped


def play(env, act, seed=None):
    """Each observation, reward and info of an episode."""
    observation, info = env.reset(seed=seed)
    steps = [(observation, 0, info)]
    is_over = False
    while not is_over:
        observation, reward, is_over, is_cut, info = env.step(act(observation))
        assert not is_cut
        steps.append((observation, reward, info))
    return steps


def earned(steps):
    return sum(reward for _, reward, _ in steps)


def by_age(observation):
    return observation[:, 4] + 0.001


@pytest.fixture
def boxes(dataset):
    """Three standing vehicles whose attempts can be worked out by hand."""
    scenario = slow_box(dataset) | {
        "duration_s": 90,
        "traffic": {"source": str(write_tracks([standing(0), standing(10), standing(20)])), "ids": "vehicles"},
        "federation": {"period_s": 30, "deadline_s": 25, "clients_per_round": 2, "codec": "int8", "download": "fp16"},
        "network": {"measured": {"up": 80}},
    }
    assert ScenarioInputs(load_scenario(scenario)).card  # measured here, it needs no worker
    return scenario


@pytest.mark.parametrize("controls", [(), ("band_share", "power_dbm", "frequency_share", "upload_after_s")])
def test_it_passes_gymnasiums_checker_with_no_warning(controls):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(TOWN, {"traffic.seed": 0}, controls=controls, features=sorted(FEATURES.keys() - {"loss"})))


def test_a_seed_repeats_its_episodes_and_those_that_follow():
    env = make()
    first = [play(env, by_age, 0), play(env, by_age), play(env, by_age)]
    other = make()
    assert data_equivalence(first, [play(other, by_age, 0), play(other, by_age), play(other, by_age)], exact=True)
    assert data_equivalence(first[0], play(env, by_age, 0), exact=True)
    assert not data_equivalence(first[1][1:], first[2][1:])
    assert [episode[0][2]["traffic_seed"] for episode in first] == [0, 0, 0]
    assert all(observation in env.observation_space for episode in first for observation, *_ in episode)


def test_a_reset_with_no_seed_gives_the_run_of_the_seeds_that_it_names():
    town = TOWN | {"seed": 1, "traffic": {"source": "downtown", "horizon_s": 0}, "network": {}}
    env = make(town)
    assert play(env, by_age)[0][2]["seed"] == 1
    traffic = env.simulation.inputs.traffic
    info = play(env, lambda _: env.selector_choice())[0][2]
    assert env.simulation.inputs.traffic is traffic
    plain = Simulation(ScenarioInputs(load_scenario(town, {"seed": info["seed"], "traffic.seed": 1})))
    assert env.simulation.run().tables["attempts"].equals(plain.run().tables["attempts"])


@pytest.mark.parametrize(
    ("mode", "selection"), [("sync", "random"), ("async", "best_channel"), ("buffered", "contact")]
)
def test_replaying_a_selector_gives_its_attempts_byte_for_byte(mode, selection, tmp_path):
    overrides = {"federation.mode": mode, "seed": 1}
    own = run_here(TOWN, overrides | {"federation.selection": selection}, tmp_path / "own", train=False)
    assert len(own.attempts) > 10
    env = make(TOWN, {"federation.mode": mode, "federation.selection": "round_robin"})
    selector = load_scenario(TOWN, {"federation.selection": selection}).federation.selection

    def act(_):
        if selection == "contact":  # it sets work too
            return selector.select(env.decision.candidates, env.decision.count)
        return env.action_for(own.attempts["vehicle"][own.attempts["start_s"] == env.simulation.time_s])

    steps = play(env, act, seed=1)
    saved = env.save(tmp_path / "replayed")
    assert (saved.folder / "attempts.csv").read_bytes() == (own.folder / "attempts.csv").read_bytes()
    assert env.simulation.run().tables["attempts"]["end_s"].tolist() == pytest.approx(own.attempts["end_s"].tolist())
    assert earned(steps) == (own.attempts["outcome"] == "aggregated").sum()
    assert sum(info["aggregated"] + info["lost"] for *_, info in steps[1:]) == len(own.attempts)
    assert (saved.folder / "report.html").exists()


def test_features_and_actions_mean_what_they_say(boxes):
    features = ["upload_time", {"name": "age", "scale_s": 10}, "images", "places", "progress"]
    env = make(boxes, features=features, controls={"frequency_share": (0.5, 1), "epochs": (1, 3)})
    observation, info = env.reset()
    upload_s = env.decision.candidates.payload_bytes()[1] * 8 / 80e6
    assert observation[1] == pytest.approx([1, upload_s / (upload_s + 25), 1, 16 / (16 + 256), 2 / 3, 0])
    assert (info["count"], info["mask"].tolist()) == (2, [True] * 3)
    observation, reward, *_ = env.step(np.array([0.2, 0, 0.9, *(-1, 0, 0), *(-1, 0, 7)]))
    attempts = env.simulation.testbed.log.attempts
    assert [(attempt.vehicle, attempt.epochs) for attempt in attempts] == [(0, 1), (2, 3)]
    age_s = 30 - attempts[0].aggregated_s
    assert (reward, observation[:, 2].tolist()) == (2, pytest.approx([age_s / (age_s + 10), 1, age_s / (age_s + 10)]))
    assert observation[0, 5] == pytest.approx(1 / 3)
    choice = env.encoding.choice([1, -1, -1, *(0, 0, 0), *(0, 0, 0)], env.decision.candidates, 2, 3)
    assert choice == {0: Work(epochs=2, allocation={"frequency_share": 0.75})}


def test_only_candidates_are_observed_or_chosen(boxes):
    env = make(boxes, {"federation.absences": [{"vehicles": [1]}]}, threshold=None)
    observation, info = env.reset()
    assert (observation[1].any(), info["mask"].tolist()) == (False, [True, False, True])
    env.step(np.array([-1, 1, -1]))
    assert [attempt.vehicle for attempt in env.simulation.testbed.log.attempts] == [0, 2]
    with pytest.raises(InputError, match=r"out of candidates\.vehicles"):
        env.step({1: None})


def test_rewards_add_up_to_what_the_tables_hold():
    def played(reward):
        env = make(TOWN, {"federation.mode": "async"}, reward=reward)
        play(env, by_age, 0)  # an earlier episode's notes are forgotten
        steps = play(env, by_age, 0)
        return earned(steps), env.simulation.run().tables["attempts"], steps[0][2]["time_s"]

    total, attempts, first_s = played({"name": "fair_updates", "cost_per_s": 0.1, "cost_per_j": 2, "cost_per_mb": 3})
    kept = attempts[attempts["outcome"] == "aggregated"]
    gain = sum(math.log2(1 + updates) for updates in Counter(kept["vehicle"]).values())
    sums = attempts[["radio_j", "compute_j", "down_bytes", "up_bytes"]].sum().tolist()
    assert total == pytest.approx(gain - 0.1 * (100 - first_s) - np.dot(sums, [2, 2, 3e-6, 3e-6]), rel=1e-5)
    fresh = (kept["images"] / 100 / (1 + kept["staleness"])).sum() - 0.5 * (len(attempts) - len(kept))
    assert played(f"{PLUGINS}/reward.py:FreshImages")[0] == pytest.approx(fresh)
    assert played(lambda step: step.is_last)[0] == 1


def test_with_training_an_episode_earns_its_gain_in_score(tmp_path, monkeypatch):
    monkeypatch.setattr("multiprocessing.process._current_process._config", {"daemon": True})  # so no worker starts
    scenario = {
        "task": {"name": f"{PLUGINS}/task.py:NextPosition", "tracks": 400},
        "network": "ideal",
        "fleet": {"size": 4},
        "federation": {"rounds": 3, "clients_per_round": 2},
    }
    with closing(make(scenario, train=True, device="cpu", features=["loss"])) as env:
        steps = play(env, lambda _: env.action_for([0, 3]))
        errors_m = env.save(tmp_path / "episode").results["error_m"]
    assert [reward for _, reward, _ in steps[1:]] == pytest.approx(-np.diff(errors_m), abs=1e-5)
    assert earned(steps) > 0
    assert (steps[1][0][:, 1] > 0).tolist() == [True, False, False, True]


def test_a_policy_does_in_a_run_what_it_did_in_the_environment():
    env = make(features=["age", f"{PLUGINS}/feature.py:RouteLeft"])
    weights = [-0.3, 0.4, 0.8]
    play(env, lambda observation: np.tanh(observation @ weights), 0)
    selection = {"name": f"{PLUGINS}/policy.py:Linear", "weights": weights, **env.selector_options}
    attempts = Simulation(ScenarioInputs(load_scenario(TOWN, {"federation.selection": selection}))).run().tables
    assert len(attempts["attempts"]) > 10
    assert attempts["attempts"].equals(env.simulation.run().tables["attempts"])


def test_vector_environments_agree_with_single_ones_across_an_episodes_end(boxes):
    def rewards(mode):
        with closing(gymnasium.make_vec(ID, 2, mode, scenario=boxes, reward="fair_updates")) as envs:
            envs.reset(seed=5)
            return [envs.step(np.array([[1, 1, -1], [1, -1, -1]]))[1] for _ in range(5)]

    alone = np.log2([2, 3 / 2, 4 / 3, 1, 2])  # the fourth step resets
    assert rewards("sync") == pytest.approx(np.outer(alone, [2, 1]))
    assert rewards("async") == pytest.approx(np.outer(alone, [2, 1]))


def test_a_reset_stops_the_live_sumo_of_the_episode_before():
    libsumo = pytest.importorskip("libsumo")
    with closing(make(TOWN, {"traffic.live": True})) as env:
        first = env.reset(seed=0)
        assert libsumo.isLoaded()
        assert data_equivalence(first, env.reset(seed=0))
    assert not libsumo.isLoaded()


@pytest.mark.parametrize("imports", ["fedcav_sim, sys; assert 'gymnasium' not in sys.modules", "sys"])
def test_the_id_works_in_either_order_of_import(imports):
    code = f"import {imports}; import gymnasium, fedcav_sim; gymnasium.spec('FedCav-v0')"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": ["sped"]}, "features.0: 'sped' is unknown. Did you mean 'speed'"),
        ({"controls": ["power"]}, "controls: 'power' is unknown. Did you mean 'power_dbm'"),
        ({"controls": {"band_share": (0, 1)}}, "controls: band_share cannot be 0"),
        ({"controls": {"epochs": (3, 1)}}, "the range of epochs should rise"),
        ({"reward": "update"}, "reward: 'update' is unknown"),
        ({"reward": "score_gain"}, "needs train=True"),
        ({"reward": lambda _: math.nan}, "reward: should be a finite number, not nan"),
        ({"features": ["loss"]}, "without training"),
        ({"features": ["wild.py:Wild"]}, "should return a number from -1 to 1 for each of the 3"),
        ({"overrides": {"train.min_images": 1000}}, "nothing to decide"),
    ],
)
def test_mistakes_in_the_arguments_are_named(boxes, tmp_path, arguments, message):
    (tmp_path / "wild.py").write_text(
        "from fedcav_sim.environment import Feature\n"
        "class Wild(Feature):\n"
        "    def values(self, candidates, count): return candidates.last_duration_s\n"
    )
    with pytest.raises(InputError, match=message):
        play(make(boxes, **arguments), lambda _: np.ones(3))


def test_a_fleet_whose_size_varies_with_the_seed_needs_rows_for_the_largest():
    scenario = TOWN | {"fleet": {"trip_share": 0.5}}
    env = make(scenario, rows=99)
    sizes = {}
    for seed in (0, 1, 2):
        observation, _ = env.reset(seed=seed)
        assert observation in env.observation_space
        env.step(np.ones(99))
        sizes[seed] = env.simulation.inputs.vehicles
    with pytest.raises(InputError, match=f"rows: .* {max(sizes.values())} vehicles"):
        make(scenario, {"seed": min(sizes, key=sizes.get)}).reset(seed=max(sizes, key=sizes.get))


def test_misuse_is_refused(boxes, tmp_path):
    env = make(boxes)
    with pytest.raises(ResetNeeded):
        env.step(np.ones(3))
    env.reset()
    for action, message in ((np.ones(4), r"shape \(4,\)"), ([1, math.nan, 1], "holds nan"), ("all", "'all'")):
        with pytest.raises(InputError, match=f"should be 3 finite numbers.*{message}"):
            env.step(action)
    with pytest.raises(FedcavError, match="none has finished"):
        env.save()
    play(env, lambda _: np.ones(3))
    with pytest.raises(ResetNeeded):
        env.step(np.ones(3))
    folder = env.save(tmp_path / "episode").folder
    assert run_here(folder, train=False).attempts.equals(env.save().attempts)
    with pytest.raises(InputError, match=r"choices\.jsonl: the run has a decision at 20 s, but line 2 is for 30 s"):
        run_here(folder, {"federation.period_s": 20}, train=False)
