"""Tuning a task whose best learning rate is known, and the validation sets that it is scored on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedcav_sim
from fedcav.errors import InputError
from fedcav.runtime.pool import Inline
from fedcav_sim.cli.main import app
from fedcav_sim.commands.run import Options
from fedcav_sim.commands.search import Search, Trial
from fedcav_sim.scenario.space import Range, SearchSpace
from support import run_here

BOWL = """
import os
import numpy as np
lazy import torch
from fedcav.tasks import ArrayDataset, SupervisedTask

class Bowl(SupervisedTask):
    '''One weight, from 0, whose loss is (w - 1)². Each step of plain SGD multiplies its error by 1 - 2 lr0.'''

    metrics = {"distance": "Distance"}
    lower_is_better = ("distance",)
    fault: str = "none"
    random_start: bool = False

    def load(self):
        return ArrayDataset(np.ones((10, 1)), np.ones((10, 1)), np.ones((3, 1)), np.full((3, 1), 100.0))

    def build(self):
        module = torch.nn.Linear(1, 1, bias=False)
        module.weight.data *= self.random_start
        return module

    def loss(self, outputs, targets):
        if self.fault == "raises":
            raise ValueError("no loss today")
        if self.fault == "dies":
            os._exit(1)
        return (outputs - targets).square().mean() / len(outputs)  # a step follows the sum over its batch

    def score(self, outputs, targets):
        with open("scored.txt", "a") as file:
            print(targets.max(), file=file)
        return {"distance": np.nan if self.fault == "diverges" else float(abs(outputs - targets).mean())}

class Hill(Bowl):
    metrics = {"height": "Height"}
    lower_is_better = ()

    def score(self, outputs, targets):
        return {"height": -super().score(outputs, targets)["distance"]}
"""
SCENARIO = """
task: bowl.py:Bowl
network: ideal
fleet: {size: 1}
train: {optimizer: sgd, lr0: 0.02, momentum: 0, weight_decay: 0, clip_norm: null}
federation: {rounds: 3}
evaluation: {smoothing: 0}
"""
RATES = "train.lr0=0.01..1"


@pytest.fixture(autouse=True)
def _files(_own_working_folder):
    Path("bowl.py").write_text(BOWL)
    Path("bowl.yaml").write_text(SCENARIO)


@pytest.fixture
def tune(monkeypatch):
    """Tunes in this process, which has torch loaded already."""
    monkeypatch.setattr(Options, "open_pool", lambda *_: Inline())
    return lambda *space, out="study", **more: fedcav_sim.tune("bowl.yaml", space, out=out, device="cpu", **more)


def outcomes(study):
    return [(trial.values, trial.status, trial.score) for trial in study.trials]


def test_it_finds_the_known_rate_prunes_and_leaves_the_test_set_to_best_yaml(tune, monkeypatch):
    study = tune(RATES, trials=14)
    assert outcomes(study)[0] == ({"train.lr0": 0.02}, "complete", pytest.approx(0.96**3, abs=1e-5))
    assert study.best.values["train.lr0"] == pytest.approx(0.5, abs=0.1)
    assert "0 (as it stands)" in str(study)
    assert "A pruned trial was stopped early" in str(study)
    table = pd.read_csv("study/trials.csv")
    assert table["distance"].min() == study.best.score
    assert table.groupby("status")["evaluations"].max().to_dict() in ({"complete": 4, "pruned": n} for n in (2, 3))
    assert set(Path("scored.txt").read_text().split()) == {"1.0"}

    best = Path("study/best.yaml").absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    summary = run_here(best).summary
    assert (summary["scored_on"], summary["distance"]) == ("test", pytest.approx(99, abs=0.05))


def test_a_higher_score_wins_if_the_task_says_so_and_no_choice_is_tried_twice(tune):
    study = tune("task=bowl.py:Hill", "train.lr0=0.1,0.5,0.8")
    assert (len(study.trials), study.best.values) == (3, {"train.lr0": 0.5})
    assert "No combination is left" in str(study)


def test_a_trial_is_the_mean_over_the_seeds(tune):
    study = tune(RATES, "seed=0,1", "task.random_start=true", trials=1)
    finals = [fedcav_sim.load_results(f"study/trials/0/seed={seed}").summary["distance"] for seed in (0, 1)]
    assert finals[0] != finals[1]
    assert study.best.score == pytest.approx(np.mean(finals), abs=1e-5)


def test_a_stopped_study_goes_on_and_grows_as_if_it_had_not_stopped(tune):
    whole = tune(RATES, trials=3, out="whole")
    tune(RATES, trials=2)
    stored = json.loads(Path("study/study.json").read_text())
    stored["trials"][1] |= {"status": "running", "score": None, "curves": []}  # as a kill leaves it
    Path("study/study.json").write_text(json.dumps(stored))
    shutil.rmtree("study/trials")
    assert outcomes(tune(RATES, trials=3)) == outcomes(whole)
    assert sorted(path.name for path in Path("study/trials").iterdir()) == ["1", "2"]


def test_a_changed_study_is_refused_with_the_cause(tune):
    tune(RATES, trials=1)
    for space, cause in (
        (["train.lr0=0.01..2"], "the search of train.lr0: was 0.01..1, is 0.01..2"),
        ([RATES, "train.epochs=2"], "train.epochs: was 1, is 2"),
        ([RATES, "seed=0,1"], "the seeds"),
    ):
        with pytest.raises(InputError, match=cause):
            tune(*space)
    Path("bowl.py").write_text(BOWL + "\nCHANGED = True\n")
    with pytest.raises(InputError, match=r"the hash of bowl\.py"):
        tune(RATES)
    with pytest.raises(InputError, match="already exists"):
        tune(RATES, out=".")


def test_trials_that_fail_diverge_or_kill_their_worker_stop_no_other():
    space = "task.fault=none,raises,diverges,dies"
    done = CliRunner().invoke(app, ["tune", "bowl.yaml", space, "--workers", "2", "--device", "cpu"])
    assert done.exit_code == 0, done.output
    assert "ValueError: no loss today" in done.stdout
    statuses = pd.read_csv("runs/bowl-tune/trials.csv").set_index("task.fault")["status"].to_dict()
    assert statuses == {"none": "complete", "raises": "failed", "diverges": "diverged", "dies": "failed"}


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (["train.lr0=0.1"], "name a key to search"),
        (["train.momentun=0.1..0.9"], "Did you mean 'momentum'"),
        ([RATES, "train.epoch=2"], "Did you mean 'epochs'"),
        (["train.lr0=1..0.1"], "from a lower number"),
        (["train.lr0=0.1..99"], "less than or equal to 10"),
        (["train.lr0=0.1.."], "a number at each end"),
        (["train.epochs=1..2.5"], "integer"),
        (["train.optimizer=sgd,adam"], "train.optimizer"),
        (["task.fault=1..3"], "holds no number"),
        (["train.fliplr=0..1"], "has no effect"),
        (["federation.algorithm.mu=0.01..1"], "unknown key"),
        (["seed=0..9"], "only luck"),
        ([RATES, "seed=0,-1"], "seed"),
        ([RATES, "evaluation.examples=test"], "always scored on"),
        (["data.partition=iid,dirichlet"], "deals by class"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(tune, space, cause):
    with pytest.raises(InputError, match=cause):
        tune(*space)
    assert not Path("study").exists()


def test_a_range_takes_the_type_of_its_key():
    space = SearchSpace("urban_rush", ["train.imgsz=96..640", "train.batch=2..64", "train.fliplr=0..1"])
    assert list(space.searched.values()) == [Range(96, 640, 32), Range(2, 64, 1), Range(0, 1)]
    assert [axis.is_logarithmic for axis in space.searched.values()] == [False, True, False]
    assert Range(0.003, 0.03).is_logarithmic
    drawn = Search(space, False).next_values([Trial(0, space.own_values())])
    assert drawn["train.imgsz"] % 32 == 0
    assert 0 < drawn["train.fliplr"] < 1


def test_an_option_is_searched_only_where_the_chosen_component_has_it():
    space = SearchSpace("bowl.yaml", ["federation.algorithm=fedavg,fedprox", "federation.algorithm.mu=0.01..1"])
    trials = []
    for number in range(12):
        trials.append(Trial(number, Search(space, True).next_values(trials), "complete", number, [[number]]))
    assert trials[0].values == {"federation.algorithm": "fedavg"}
    assert all(space.scenario_with(one.values).validate().federation.algorithm.mu >= 0.01 for one in trials[1:])
