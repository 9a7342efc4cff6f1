"""Keys that have no effect in the chosen mode are named."""

import pytest

from fedcav_sim import load_scenario
from fedcav_sim.scenario.unused import unused_keys
from support import ROOT, run_here, with_a_dataset


@pytest.mark.parametrize(
    ("mode", "override", "other_mode"),
    [
        ("sync", "federation.max_staleness=2", "async"),
        ("sync", "network.v2v.range_m=50", "gossip"),
        ("gossip", "federation.relay=true", "sync"),
        ("gossip", "network.server_mbps=5", "sync"),
        ("centralized", "federation.codec=int8", "sync"),
        ("centralized", "fleet.faults.share=0.2", "sync"),
    ],
)
def test_a_key_is_named_only_in_a_mode_that_does_not_read_it(mode, override, other_mode):
    (note,) = unused_keys(load_scenario({}, [f"federation.mode={mode}", override]))
    assert override.startswith(note.partition(" has no effect")[0])
    assert unused_keys(load_scenario({}, [f"federation.mode={other_mode}", override])) == []


def test_no_shipped_scenario_has_one(dataset):
    for path in (ROOT / "scenarios").glob("*.yaml"):
        assert unused_keys(load_scenario(path, with_a_dataset(path, dataset))) == [], path


def test_a_run_says_so_and_names_its_faulty_vehicles(dataset):
    scenario = {"data": {"source": dataset}, "network": "ideal", "fleet": {"size": 8, "faults": {"share": 0.25}}}
    federation = {"rounds": 1, "max_staleness": 1, "clients_per_round": 3}
    results = run_here(scenario, {"federation": federation}, train=False)
    assert "federation.max_staleness has no effect: no update is stale in mode sync." in results.summary["notes"]
    assert (results.vehicles["faulty"].sum(), results.summary["vehicles_trained"]) == (2, 3)
