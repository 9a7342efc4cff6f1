"""A task on the vehicles' own positions."""

import numpy as np
import pytest

from fedcav.errors import InputError
from fedcav_sim import load_scenario
from fedcav_sim.fleet.world import Road
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import ROOT, run_here, write_tracks

EXAMPLE = f"{ROOT}/examples/plugins/trajectory.py:Trajectory"


@pytest.fixture
def straight():
    """Each of 30 vehicles keeps a heading and a speed of its own for 40 s."""
    rng = np.random.default_rng(0)
    steps_m = [speed * np.exp(1j * rng.uniform(0, 6.3)) for speed in np.linspace(3, 20, 30)]
    source = write_tracks([{t: (t * step.real, t * step.imag) for t in range(41)} for step in steps_m])
    scenario = {"task": EXAMPLE, "traffic": {"source": source}, "network": "ideal", "fleet": {"size": 6}}
    return scenario | {"federation": {"period_s": 2}}


def test_a_vehicle_holds_the_windows_that_it_has_driven_and_the_test_is_on_other_vehicles(straight):
    inputs = ScenarioInputs(load_scenario(straight))
    held = inputs.data.client_data(None)
    road = Road(inputs.traffic.trace, inputs.fleet)
    for step in range(20):
        road.move_to(step)
        held.collect(road)
        assert held.counts.tolist() == [max(0, step - 6)] * 6
    for vehicle, speed_mps in enumerate(road.speed_mps):
        ahead = np.array([target for _, target in held.examples(held.images(vehicle), 0)])
        assert 10 * ahead == pytest.approx(np.tile(speed_mps * np.array([1, 0, 2, 0, 3, 0]), (13, 1)), abs=0.05)
    validation = ScenarioInputs(load_scenario(straight, {"evaluation.examples": "validation"})).dataset
    parts = (inputs.dataset.train_targets, inputs.dataset.test_targets, validation.test_targets)
    speeds = [{round((10 * first - 3) * 29 / 17) for first in part[:, 0].tolist()} for part in parts]
    assert [len(own) for own in speeds] == [6, 2, 1] and len(set.union(*speeds)) == 9


def test_the_example_learns(straight):
    errors_m = run_here(straight, {"train.epochs": 2}).results["ade_m"]
    assert errors_m.iloc[-1] < min(2, errors_m.iloc[0] / 5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task.window": 100}, "no trip of the fleet's lasts 99 s"),
        ({"task.interval_s": 1.5}, "a multiple of the trace's step, 1 s"),
        ({"data.partition": "dirichlet"}, "each vehicle has the positions that it drove through"),
    ],
)
def test_mistakes_are_named(straight, keys, message):
    with pytest.raises(InputError, match=message):
        _ = ScenarioInputs(load_scenario(straight, keys)).dataset
