import runpy

import gymnasium
import pytest

from fedcav.errors import InputError
from fedcav_sim import load_scenario
from support import ROOT, run_here

pytest.importorskip("stable_baselines3")

SMALL = {"duration_s": 40, "traffic.source": "ring", "traffic.horizon_s": 0, "traffic.seed": 0, "fleet.size": 8}
SMALL |= {"train.min_images": 1, "network.link": "shannon", "federation.deadline_s": 4, "federation.period_s": 0}


def test_the_examples_policy_runs_as_a_selector_and_does_there_what_it_does_in_the_environment(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "learn_selection.py"))
    file = tmp_path / "policy.zip"
    selection = example["train"](file, 64, SMALL)
    model = example["PPO"].load(file)
    arguments = {"overrides": SMALL, "features": example["FEATURES"], "threshold": None}
    with gymnasium.make("fedcav_sim:FedCav-v0", **arguments) as env:
        observation, _ = env.reset(seed=3)
        is_over = False
        while not is_over:
            observation, _, is_over, *_ = env.step(model.predict(observation, deterministic=True)[0])
        played = env.unwrapped.simulation.run().tables["attempts"]
    overrides = SMALL | {"seed": 3, "federation.selection": selection}
    run = run_here("urban_rush", overrides, train=False)
    assert len(played) > 20
    assert run.attempts["vehicle"].tolist() == played["vehicle"].tolist()
    assert "policy.zip" in run.summary["input_sha256"] and "stable_baselines3" in run.summary["libraries"]

    example["compare"]({"learned": selection, "random": "random"}, range(2), SMALL)
    assert " to " in capsys.readouterr().out.splitlines()[-1]
    with pytest.raises(InputError, match="room for 8 vehicles, not for 9"):
        run_here("urban_rush", overrides | {"fleet.size": 9}, train=False)
    with pytest.raises(InputError, match=r"has observations of shape \(8, 8\).*give \(8, 9\)"):
        load_scenario("urban_rush", {"federation.selection": {"name": "sb3", "file": str(file)}})


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "notes.zip").write_text("no model")
    with pytest.raises(InputError, match=r"federation\.selection: .*notes\.zip is no saved ppo model"):
        load_scenario("urban_rush", {"federation.selection": {"name": "sb3", "file": "notes.zip"}})
