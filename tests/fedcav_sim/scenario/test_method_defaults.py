"""Scenarios of format 1 keep the methods' defaults of their release."""

from pathlib import Path

import pytest

from fedcav_sim import load_scenario
from fedcav_sim.scenario.loader import scenario_yaml


@pytest.fixture
def old():
    Path("old.yaml").write_text("format_version: 1\nbase: urban_rush\n")
    return "old.yaml"


@pytest.mark.parametrize("name", ["fedadam", "fedyogi", "FedAdam"])
def test_adaptive_rules_keep_their_rate_unless_one_is_given(old, name):
    algorithm = load_scenario(old, {"federation.algorithm": name}).federation.algorithm
    assert (algorithm.lr, algorithm.beta1) == (0.01, 0.9)
    algorithm = load_scenario(old, {"federation.algorithm": {"name": name, "beta1": 0}}).federation.algorithm
    assert (algorithm.lr, algorithm.beta1) == (0.01, 0)


@pytest.mark.parametrize("name", ["scaffold", "feddyn", "SCAFFOLD"])
def test_rules_against_drift_keep_sgd(old, name):
    chosen = {"federation.algorithm": name}
    assert load_scenario(old, chosen).train.optimizer == "sgd"
    assert load_scenario(old, chosen | {"train.optimizer": "adamw"}).train.optimizer == "adamw"
    assert load_scenario("urban_rush", chosen).train.optimizer == "muon"


def test_old_options_survive_being_stored(old):
    scenario = load_scenario(old, {"federation.algorithm": "scaffold", "federation.codec": "partial"})
    Path("stored.yaml").write_text(scenario_yaml(scenario))
    stored = load_scenario("stored.yaml")
    assert stored.federation.codec.parts == ["neck", "head", "classifier"]
    assert stored.train.optimizer == "sgd"


def test_a_flower_app_gets_none_of_the_keys_that_it_would_refuse():
    example = Path(__file__).parents[3] / "examples/flower/split_network.yaml"
    scenario = load_scenario({"format_version": 1, "base": str(example)})
    assert (scenario.runs_app, scenario.traffic.horizon_s, scenario.train.lrf) == (True, 0, None)
