import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fedcav.data.frames import IGNORED, Frame
from fedcav.tasks.detection.pictures import frame_sheet
from fedcav_sim.results.folder import read_table
from fedcav_sim.results.packing import pack, unpack
from fedcav_sim.results.replay import Changes, load_replay
from fedcav_sim.simulation import recording
from report_support import HOSTILE, attempt, drive


@pytest.fixture(scope="module")
def driven(tmp_path_factory, dataset):
    return drive(tmp_path_factory.mktemp("driven"), dataset)


def states_at(changes, time_s):
    return [changes.states[state] for state in changes.state[changes.rows_at(time_s)]]


def test_packing_gives_back_what_it_was_given():
    arrays = {
        "wraps": np.array([[65535, 0], [1, 65000]], np.uint16).T,
        "signed": np.array([-(2**31), 2**31 - 1, -1], np.int32),
        "real": np.array([0.1, np.nan, -np.inf]),
        "empty": np.empty(0, np.uint8),
    }
    facts, found = unpack(pack({"name": "a\nb"}, arrays))
    assert facts == {"name": "a\nb"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_the_replay_holds_what_happened(driven):
    replay = load_replay(driven.folder)
    assert driven.attempts["outcome"].tolist()[:3] == ["aggregated", "trip_ended", "left_coverage"]
    assert states_at(replay.changes, 0) == ["downloading"] * 3
    assert states_at(replay.changes, 2) == ["training"] * 3
    assert states_at(replay.changes, 10) == ["waiting", "parked", "out_of_coverage"]
    assert replay.changes.site[replay.changes.rows_at(10)].tolist() == [0, -1, -1]
    assert replay.tracks.at(np.arange(3), 12.5).tolist() == [[120, 0], [500, 500], [-300, 260]]
    assert replay.tracks.version[[0, -1]].tolist() == [0, 2]
    flows = replay.flows
    rates_bps = 2 ** (flows.rate / 100) - 1
    assert rates_bps[(flows.vehicle == 0) & (flows.upward == 1)] == pytest.approx([8e6, 8e6], rel=0.0035)
    assert flows.time_s[(flows.vehicle == 2) & (flows.upward == 1) & (rates_bps == 0)].tolist() == list(range(3, 20))
    assert {mbps for x_m, y_m, mbps in replay.atlas.coverage if x_m < -200 and y_m > 210} == {0}
    assert {mbps for x_m, _, mbps in replay.atlas.coverage if x_m > 0} == {8}


def test_over_budget_positions_and_rates_thin_out_and_states_do_not(driven, dataset, tmp_path, monkeypatch):
    for name, value in {"_MOST_POSITIONS": 50, "_MOST_RATES": 25, "_STEPS_AT_ONCE": 7}.items():
        monkeypatch.setattr(recording, name, value)
    thin, whole = load_replay(drive(tmp_path / "thin", dataset).folder), load_replay(driven.folder)
    assert (thin.tracks.period_s, thin.flows.period_s) == (4, 2)
    np.testing.assert_array_equal(thin.tracks.at(np.arange(3), 44), whole.tracks.at(np.arange(3), 44))
    np.testing.assert_array_equal(thin.flows.rate, whole.flows.rate[whole.flows.time_s % 2 == 0])
    np.testing.assert_equal(vars(thin.changes), vars(whole.changes))


def test_participation_adds_up_to_the_tables(driven):
    table = read_table(driven.folder / "participation.csv").set_index(["attribute", "value"])
    assert table.loc["device", HOSTILE[0]].tolist() == pytest.approx([4, 2, 3 / 60, 40])
    districts = table.loc["district"]
    assert districts[["attempts", "aggregated"]].sum().tolist() == [4, 2]
    assert districts["vehicle_hours"].sum() == pytest.approx(driven.vehicles["driving_s"].sum() / 3600, abs=1e-5)
    assert districts.loc["north-east"].tolist() == pytest.approx([1, 0, 2 / 3600, 0], abs=1e-6)


def test_with_no_traffic_states_come_from_the_attempts():
    changes = Changes.from_attempts(pd.DataFrame([attempt(1, 0), attempt(1, 10)]), 2)
    assert [states_at(changes, time_s)[1] for time_s in (0, 2, 9, 10, 20)] == [
        *("downloading", "training", "uploading", "downloading", "waiting")
    ]
    expected = [[1, 1.4], [0.4, 2 / 25], [0.6, 7 / 25], [0, 6 / 25]]
    np.testing.assert_allclose(changes.mean_counts(np.array([0, 5, 30.0])), expected, atol=1e-12)


def test_an_unlabelled_region_is_not_drawn_as_an_object():
    def is_blank(kind):
        frame = Frame(np.zeros((32, 32, 3), np.uint8), np.array([[kind, 4, 4, 20, 20, 0.0]]))
        return not np.asarray(frame_sheet([frame], ["car"]))[:, :500].any()

    assert (is_blank(IGNORED), is_blank(0)) == (True, False)


def test_a_page_needs_neither_matplotlib_nor_once_bundled_vl_convert(driven):
    script = (
        "import sys, fedcav_sim.commands.run, fedcav_sim.reporting.run_page as report\n"
        f"report.write_report(fedcav_sim.load_results({str(driven.folder)!r}))\n"
        "print({'matplotlib', 'vl_convert'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_page_says_what_is_estimated_and_what_an_algorithm_changed(driven, dataset, tmp_path):
    assert "rest on an estimated throughput for &lt;/script" in (driven.folder / "report.html").read_text()
    measured = {"fleet.devices": {"agx_orin": 1, "pi4": 0}, "federation.algorithm": "fednova"}
    other = drive(tmp_path / "other", dataset, measured)
    assert (other.summary["estimated_devices"], other.summary["model_bytes"]) == ([], 10**6)
    assert "estimated throughput" not in (other.folder / "report.html").read_text()
    assert [
        any("with sgd by default, and most others with muon" in note for note in run.summary["notes"])
        for run in (driven, other)
    ] == [False, True]
