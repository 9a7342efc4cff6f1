from pathlib import Path

import numpy as np
import pytest

from fedcav_sim import InputError, load_scenario
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.traffic.settings import TrafficSettings
from fedcav_sim.traffic.source import load_traffic
from support import timeline

SHORT = {"duration_s": 120, "traffic": {"source": "ring", "horizon_s": 0}, "fleet": {"size": 32}}


def tracks(source, speed_mps, vehicles=32, seed=0, **keys):
    """Each vehicle's rows as a column, and its positions as x + iy."""
    trace = load_traffic(TrafficSettings(source=source, speed_mps=speed_mps, **keys), 120, seed, vehicles).trace
    rows = trace.rows.reshape(120, vehicles)[:, np.argsort([int(name) for name in trace.ids])]
    return rows, rows["x_m"] + 1j * rows["y_m"]


@pytest.mark.parametrize("source", ["ring", "grid"])
def test_speed_changes_only_how_far_along_its_route_each_vehicle_is(source):
    crowded = {"vehicles": 150, "ring_length_m": 400, "grid_blocks": 2, "grid_block_m": 60}
    found = {speed_mps: tracks(source, speed_mps, **crowded) for speed_mps in (0, 3, 30)}
    for speed_mps, (rows, _) in found.items():
        assert (rows["speed_mps"] == speed_mps).all()
    standing_m, slow_m, fast_m = (places_m for _, places_m in found.values())
    assert (standing_m == slow_m[0]).all()
    assert np.abs(slow_m[::10] - fast_m[:12]).max() < 0.02
    assert np.abs(np.diff(slow_m, axis=0)).mean() == pytest.approx(3, rel=0.01)


def test_a_one_way_ring_is_evenly_filled_and_turns_at_the_speed_over_its_radius():
    _, places_m = tracks("ring", 30, ring_one_way=True)
    radius_m = 2000 / (2 * np.pi)
    assert np.abs(places_m) == pytest.approx(radius_m, abs=2)
    assert np.diff(np.sort(np.angle(places_m[0]))) == pytest.approx(2 * np.pi / 32, rel=0.02)
    assert np.angle(places_m[1:] / places_m[:-1]) == pytest.approx(30 / radius_m, rel=0.015)


def test_a_smaller_fleet_is_part_of_a_larger_one_and_the_seed_moves_both():
    large, small, other = (tracks("grid", 30, size, seed)[1] for size, seed in ((32, 0), (5, 0), (5, 1)))
    assert np.array_equal(small, large[:, :5])
    assert (np.abs(small[0] - other[0]) > 1).all()


def test_speed_leaves_sites_devices_test_frames_and_time_driving_alone():
    found = []
    for speed_mps in (0, 30):
        simulation = timeline(SHORT, {"traffic.speed_mps": speed_mps, "data.camera.test_frames": 12})
        record = simulation.run()
        assert (simulation.testbed.world.steps_driven == 120).all()
        assert not any("jammed" in note for note in record.summary["notes"])
        frames = simulation.inputs.data.test_examples
        sites_m = simulation.inputs.network.site_positions_m
        found.append([sites_m.tolist(), list(record.tables["vehicles"]["device"]), frames[0].image.tobytes()])
    assert found[0] == found[1]


def test_a_live_run_drives_as_the_recorded_one_and_obeys_an_event():
    limit = [{"road": "east-north", "speed_mps": 5, "start_s": 60}]
    recorded, live = (timeline(SHORT, {"traffic.events": events}) for events in ([], limit))
    live.finish()
    planned, driven = (simulation.testbed.world.trace.rows.reshape(120, 32) for simulation in (recorded, live))
    assert np.abs(planned["x_m"][:60] - driven["x_m"][:60]).max() <= 0.0101
    assert driven["speed_mps"][-1].min() == 5


def test_the_resolved_scenario_runs_as_it_is_and_a_file_named_ring_is_still_a_file():
    Path("resolved.yaml").write_text(scenario_yaml(load_scenario(SHORT)))
    assert load_scenario("resolved.yaml").traffic.model_dump(include={"source", "speed_mps"}) == {
        "source": "ring",
        "speed_mps": 15,
    }
    Path("ring").write_text("time,id,x,y\n")
    assert load_scenario(SHORT).traffic.source == Path("ring").resolve()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"traffic.source": "downtown", "traffic.speed_mps": 15}, "speed_mps: is for a closed fleet"),
        ({"fleet.trip_share": 0.5}, "trip_share: every vehicle of a closed fleet"),
        ({"traffic.demand.profile": "rush"}, "traffic.demand: does not apply"),
        ({"fleet.size": 100_000, "duration_s": 1800}, "more than the limit"),
    ],
)
def test_what_does_not_suit_a_closed_fleet_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        _ = ScenarioInputs(load_scenario(SHORT, overrides)).traffic
