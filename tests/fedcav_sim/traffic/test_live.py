import numpy as np
import pytest

import fedcav_sim
from fedcav_sim.traffic import sumo
from support import ROOT, standing, timeline, write_tracks

BUSY = {"duration_s": 400, "traffic.horizon_s": 0, "federation.clients_per_round": 8}


def test_with_no_hook_a_live_run_has_the_recorded_trace_and_attempts():
    recorded, live = (timeline("urban_rush", BUSY | {"traffic.live": live}) for live in (False, True))
    assert recorded.finish().attempts == live.finish().attempts != []
    expected, trace = recorded.testbed.world.trace, live.testbed.world.trace
    assert np.array_equal(trace.offsets, expected.offsets)
    for field in expected.rows.dtype.names:
        assert np.abs(trace.rows[field] - expected.rows[field]).max() <= 0.0101  # the odd half rounds the other way


def test_live_and_recorded_agree_at_a_tenth_of_a_second_with_teleports_and_a_late_begin(tmp_path):
    sumo.run("netgenerate", {"grid": "true", "grid.number": 3, "output-file": "n.net.xml"}, tmp_path, "grid")
    blocker = '<trip id="b" depart="100" from="A0A1" to="A1A2"><stop lane="A0A1_0" endPos="60" duration="900"/></trip>'
    (tmp_path / "r.xml").write_text(
        f'<routes>{blocker}<flow id="f" begin="101.3" end="300" period="3.7" from="A0A1" to="B2C2"/></routes>'
    )
    options = {"net-file": "n.net.xml", "route-files": "r.xml", "begin": 100, "step-length": 0.1, "time-to-teleport": 5}
    (tmp_path / "c.sumocfg").write_text(
        "<configuration>" + "".join(f'<{k} value="{v}"/>' for k, v in options.items()) + "</configuration>"
    )
    recorded, live = (
        timeline({"traffic": {"source": "c.sumocfg", "live": live, "horizon_s": 0}, "duration_s": 150})
        for live in (False, True)
    )
    assert recorded.finish().attempts == live.finish().attempts
    assert np.array_equal(
        recorded.testbed.world.trace.rows[["x_m", "y_m", "trip"]], live.testbed.world.trace.rows[["x_m", "y_m", "trip"]]
    )


def test_the_shipped_hook_saves_updates_from_the_end_of_trips():
    example = ROOT / "examples/hold_until_uploaded.yaml"
    plain, held = (
        fedcav_sim.run(example, BUSY | {"duration_s": 600} | more, train=False).summary["outcomes"]
        for more in ({"traffic.hook": None}, {})
    )
    assert held.get("trip_ended", 0) < plain["trip_ended"] / 2
    assert held["aggregated"] > plain["aggregated"]


def speeds_on_the_road(events, from_s, to_s):
    simulation = timeline("urban_rush", {"duration_s": 400, "traffic.events": events})
    simulation.finish()
    trace = simulation.testbed.world.trace
    rows = trace.rows[trace.offsets[from_s] : trace.offsets[to_s]]
    on_it = (rows["x_m"] > 310) & (rows["x_m"] < 390) & (rows["y_m"] > 113.5) & (rows["y_m"] < 120)
    return rows["speed_mps"][on_it]


def test_events_close_a_road_limit_its_speed_and_end():
    road = {"road": "x2y1-x3y1", "start_s": 50, "end_s": 300}
    assert speeds_on_the_road([], 150, 300).max() > 10
    assert len(speeds_on_the_road([road | {"closed": True}], 150, 300)) == 0
    assert len(speeds_on_the_road([road | {"closed": True}], 300, 400)) > 0
    assert 2 < speeds_on_the_road([road | {"speed_mps": 3}], 150, 300).max() < 4.5


def test_a_recorded_trace_cannot_be_steered():
    with pytest.raises(fedcav_sim.InputError, match="not a recorded trace"):
        fedcav_sim.run({"traffic": {"source": write_tracks([standing(0)] * 2), "live": True}}, train=False)
