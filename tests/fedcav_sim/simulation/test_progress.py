"""The legs of each attempt, against attempts.csv and against cases that can be worked out by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedcav_sim
from fedcav_sim.results.progress import load_progress
from fedcav_sim.simulation import progress
from report_support import drive
from support import CLEAR, standing, write_tracks

pytestmark = pytest.mark.usefixtures("bare_runs")

SLOW = {"network.measured": {"up": 0.5, "startup_s": 0.25}}


def legs_of(results):
    legs = load_progress(results.folder).legs
    table = pd.DataFrame({name: values for name, values in vars(legs).items() if name != "states"})
    since_s = table.groupby("attempt")["until_s"].shift().fillna(table["attempt"].map(results.attempts["start_s"]))
    names = {column: np.array(legs.states)[table[column]] for column in ("phase", "state")}
    return table.assign(lasted_s=table["until_s"] - since_s, **names)


def cutoffs_of(results):
    return pd.DataFrame(vars(load_progress(results.folder).cutoffs)).set_index("attempt")


def assert_legs_add_up(results):
    legs, attempts = legs_of(results), results.attempts
    assert (legs[["lasted_s", "moved_bytes"]] >= 0).all(axis=None)
    assert attempts["down_bytes"].sum() > 0
    for column, amount, chosen in [
        ("down_bytes", "moved_bytes", "phase == 'downloading'"),
        ("up_bytes", "moved_bytes", "phase == 'uploading'"),
        ("download_s", "lasted_s", "phase == 'downloading'"),
        ("train_s", "lasted_s", "phase == 'training'"),
        ("upload_s", "lasted_s", "phase == 'uploading'"),
        ("parked_s", "lasted_s", "state == 'parked'"),
        ("uncovered_s", "lasted_s", "state == 'out_of_coverage'"),
        ("waiting_s", "lasted_s", "state == 'waiting'"),
    ]:
        sums = legs.query(chosen).groupby("attempt")[amount].sum().reindex(attempts.index, fill_value=0)
        np.testing.assert_allclose(sums, attempts[column], rtol=0, atol=2e-6, err_msg=column)
    carried = legs.query("site >= 0")["moved_bytes"].sum()
    assert carried == pytest.approx(results.sites[["down_bytes", "up_bytes"]].to_numpy().sum(), abs=len(attempts))


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        SLOW | {"network.on_outage": "restart", "federation.mode": "async"},
        {"network": "ideal", "federation.deadline_s": 1},
    ],
)
def test_the_legs_add_up_to_each_attempts_row(dataset, overrides, monkeypatch):
    monkeypatch.setattr(progress, "_MOST_READINGS", 20)
    assert_legs_add_up(drive(Path("run"), dataset, overrides))


@pytest.mark.parametrize("key, value", [("federation.relay", True), ("federation.mode", "gossip")])
def test_so_do_those_of_transfers_between_vehicles(dataset, key, value):
    leaving = {second: (0 if second < 3 else 400, 0) for second in range(30)}
    tracks = write_tracks([leaving, standing(120, until_s=30)])
    network = CLEAR | {"measured": None, "cell": "off", "rsu": {"sites": [[0, 0]], "power_dbm": 5}}
    results = drive(Path("run"), dataset, {"traffic.source": str(tracks), "network": network, key: value})
    assert results.attempts["peer"].notna().any()
    assert_legs_add_up(results)


def test_a_run_with_no_traffic_has_legs_too(dataset):
    scenario = {"data": {"source": dataset}, "fleet": {"size": 2}, "network": "ideal", "federation": {"rounds": 2}}
    assert_legs_add_up(fedcav_sim.run(scenario, out="run", train=False))


def test_a_link_has_its_rate_in_every_leg_and_the_deadline_leaves_the_rest(dataset):
    results = drive(Path("run"), dataset, SLOW)
    legs = legs_of(results).query("attempt == 0 and moved_bytes > 0")
    assert len(legs) > 16
    np.testing.assert_allclose(8 * legs["moved_bytes"] / legs["lasted_s"], 0.5e6, rtol=1e-3)
    row, cutoff = results.attempts.loc[0], cutoffs_of(results).loc[0]
    assert (row["outcome"], cutoff["is_late"]) == ("deadline", True)
    assert cutoff[["down_left_bytes", "train_left_s", "up_left_bytes"]].tolist() == [0, 0, 10**6 - row["up_bytes"]]
    assert 0 < row["up_bytes"] < 10**6


def test_what_is_left_of_a_download_and_of_training(dataset):
    in_download = cutoffs_of(drive(Path("early"), dataset, {"federation.deadline_s": 0.75})).loc[0]
    assert in_download.tolist() == [1, 250_000, 0, 10**6]
    in_training = cutoffs_of(drive(Path("later"), dataset, {"federation.deadline_s": 2})).loc[0]
    assert in_training.tolist() == pytest.approx([1, 0, 1 / 3, 10**6], abs=1e-5)


def test_giving_up_is_no_deadline_and_an_arrival_is_no_cutoff(dataset):
    results = drive(Path("run"), dataset, {"network.give_up_s": 5})
    assert results.attempts["outcome"].tolist()[:3] == ["aggregated", "trip_ended", "left_coverage"]
    assert cutoffs_of(results)["is_late"].to_dict() == {1: False, 2: False}
