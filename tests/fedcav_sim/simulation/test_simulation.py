"""A simulation that is stepped from outside."""

import gc
import math
import sys
import weakref

import pandas as pd
import pytest

from fedcav_sim import FedcavError, InputError, ScenarioInputs, Simulation, load_scenario
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.selectors import Work
from support import ROOT, slow_box, standing, timeline

MODES = ["sync", "async", "hierarchical", "gossip", f"{ROOT}/examples/plugins/protocol.py:Periodic"]


@pytest.mark.parametrize("mode", MODES)
def test_pausing_changes_nothing(mode):
    whole, stepped = (timeline("urban_rush", {"duration_s": 400, "federation.mode": mode}) for _ in range(2))
    for until_s in (0, 33.3, 80, 80, 200):
        stepped.advance(until_s)
        assert stepped.time_s >= until_s
        assert stepped.next_decision().count > 0
    assert stepped.finish().attempts == whole.finish().attempts
    assert stepped.testbed.log.evaluations == whole.testbed.log.evaluations


@pytest.mark.parametrize("mode", MODES)
def test_deciding_from_outside_equals_a_selector_with_the_same_rule(mode):
    overrides = {"duration_s": 400, "federation.mode": mode}
    inside = timeline("urban_rush", overrides | {"federation.selection": "best_channel"})
    outside = timeline("urban_rush", overrides)
    while decision := outside.next_decision():
        outside.decide(decision.candidates.best(decision.candidates.up_bps, decision.count))
    assert outside.is_over
    assert outside.finish().attempts == inside.finish().attempts


def test_advance_stops_at_the_time_asked_for_and_a_decision_may_set_the_work(dataset):
    simulation = timeline(slow_box(dataset), tracks=[standing(0), standing(1)])
    with pytest.raises(FedcavError, match="there is none"):
        simulation.decide([0])
    assert list(simulation.next_decision().candidates.vehicles) == [0, 1]
    with pytest.raises(InputError, match="out of candidates"):
        simulation.decide([7])
    simulation.decide({1: Work(images=8)})
    simulation.advance(1.5)
    (attempt,) = simulation.testbed.log.attempts
    assert (simulation.time_s, attempt.vehicle, attempt.images, attempt.outcome) == (1.5, 1, 8, "run_ended")
    simulation.advance(math.inf)
    assert (simulation.time_s, attempt.outcome, simulation.next_decision()) == (100, "aggregated", None)


def test_a_simulation_ends_in_plain_tables():
    record = Simulation(ScenarioInputs(load_scenario("urban_rush", {"duration_s": 400}))).run()
    assert all(type(table) is pd.DataFrame for table in record.tables.values())
    assert record.tables["attempts"]["outcome"].value_counts().to_dict() == record.summary["outcomes"]
    assert record.replay.tracks.grid.shape[1] == record.summary["vehicles"] == 40


def test_a_protocol_sees_at_most_fifteen_names(dataset):
    simulation = timeline(slow_box(dataset), tracks=[standing(0)])
    engine = Engine(simulation._dispatcher, simulation._aggregator, print)
    assert len([name for name in dir(engine) if not name.startswith("_")]) <= 15


def test_a_simulation_that_is_closed_at_a_decision_is_freed_in_silence(dataset, monkeypatch):
    complaints = []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)
    simulation = timeline(slow_box(dataset), tracks=[standing(0)])
    assert simulation.next_decision()
    testbed = weakref.ref(simulation.testbed)
    simulation.close()
    del simulation
    gc.collect()
    assert (testbed(), complaints) == (None, [])


def test_a_decision_cannot_read_a_vehicles_loss_where_images_are_pooled(dataset):
    simulation = timeline(slow_box(dataset), {"federation.mode": "centralized"}, tracks=[standing(0)])
    with pytest.raises(InputError, match="pools them"):
        _ = simulation.next_decision().candidates.last_loss
    simulation.close()
