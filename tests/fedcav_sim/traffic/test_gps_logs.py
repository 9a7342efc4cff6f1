"""Logs of real vehicles, with their gaps, jitter and headings."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import fedcav_sim
from fedcav.errors import InputError
from fedcav.runtime.pool import Pool
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.traffic import resample
from fedcav_sim.traffic.settings import Kind, TrafficSettings
from fedcav_sim.traffic.source import load_traffic
from support import ROOT, timeline

MIDNIGHT = datetime(2024, 3, 6, tzinfo=UTC).timestamp()


def load(header, lines, duration_s=None, **settings):
    Path("log.csv").write_text("\n".join([header, *lines]).strip() + "\n")
    return load_traffic(TrafficSettings(source="log.csv", **settings), duration_s, 0)


def eastwards(times_s, name="a"):
    """Lines of time, id, x and y at 10 m/s."""
    return [f"{time_s},{name},{1000 + 10 * time_s},0" for time_s in times_s]


def three_vans(line):
    """Each has a fix every 5 s, from a minute before midnight to a minute after."""
    fixes = [(van, time_s) for van in range(3) for time_s in range(-60, 61, 5)]
    return [
        line.format(
            row=row,
            van=van,
            s=int(MIDNIGHT) + time_s,
            days=45_357 + time_s / 86_400,
            since=time_s + 60,
            at=datetime.fromtimestamp(MIDNIGHT + time_s, UTC),
            place=f"{11 + time_s / 8000:.6f},{44 + van / 100}",
        )
        for row, (van, time_s) in enumerate(fixes)
    ]


@pytest.mark.parametrize(
    ("header", "line", "columns"),
    [
        ("id,trajectory_id,t,lon,lat", "{row},{van},{s},{place}", {}),
        ("id,trip_id,t,lon,lat", "{van},{row},{s},{place}", {}),
        ("id,taxi_id,t,lon,lat", "{since},{van},{s},{place}", {}),
        ("id,vehicle,t,lon,lat", "{van},van,{s},{place}", {}),
        ("id,time,lon,lat", "{van},{at:%d %b %Y %T},{place}", {}),
        ("id,time,lon,lat", "{van},{days:.10f},{place}", {}),
        ("taxi_id,timestamp,longitude,latitude", "{van},{at:%F %T},{place}", {}),
        ("VehicleID,DateTime,Lng,Lat", "{van},{at:%Y/%m/%d %T},{place}", {}),
        ("id,date,time,lon,lat", "{van},{at:%d.%m.%Y},{at:%T},{place}", {}),
        ("id,time,lon,lat", "{van},{at:%d/%m/%Y %T},{place}", {}),
        ("id,time,lon,lat", "{van},{at.month}/{at.day}/{at:%Y %I:%M:%S %p},{place}", {}),
        ("id,time,lon,lat", "{van},{at:%Y%m%d%H%M%S},{place}", {}),
        ("id,timestamp,lon,lat", "{van},{s}000,{place}", {}),
        ("id,timestamp,lon,lat", "{van},{s}000000000,{place}", {}),
        ("id,time_ms,lon,lat", "{van},{since}000,{place}", {}),
        ("id,车牌,Zeit,Länge,lat", "{row},{van},{s},{place}", {"id": "车牌", "time": "zeit", "lon": "Länge"}),
        ("", "{van},{at:%F %T},{place}", {"id": 1, "time": 2, "lon": 3, "lat": 4}),
    ],
)
def test_other_headings_and_clocks_give_the_same_trace(header, line, columns):
    expected = load("time,id,lon,lat", three_vans("{since},{van},{place}")).trace
    trace = load(header, three_vans(line), columns=columns).trace
    assert (trace.ids, trace.step_s, trace.steps) == (["0", "1", "2"], 1, 121)
    assert trace.rows.tobytes() == expected.rows.tobytes()


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("id,wagen,t,lon,lat", {}, "number the rows.*traffic.columns.id"),
        ("n,wagen,t,lon,lat", {}, "traffic.columns names others"),
        ("id,wagen,t,lon,lat", {"id": "wagon"}, "'wagon'"),
    ],
)
def test_a_column_that_cannot_be_guessed_is_asked_for(header, columns, cause):
    with pytest.raises(InputError, match=cause):
        load(header, three_vans("{row},{van},{s},{place}"), columns=columns)


def test_short_gaps_are_bridged_and_counted_and_a_long_one_ends_the_trip():
    times_s = [0, 5, 15, 20, 25, 70, 75, 80, 300, 305]
    traffic = load("time,id,x,y", eastwards(times_s))
    assert traffic.trace.trips[["first_step", "last_step"]].tolist() == [(0, 80), (300, 305)]
    assert traffic.trace.rows["x_m"][:81].tolist() == list(range(1000, 1801, 10))
    assert traffic.notes == [
        "Gaps in log.csv bridged by a straight line: 2, the longest of 45 s.",
        "Gaps in log.csv too long to bridge, each of which ends a trip: 1.",
    ]
    assert [len(load("time,id,x,y", eastwards(times_s), max_gap_s=gap_s).trace.trips) for gap_s in (0, 220)] == [4, 1]


@pytest.mark.parametrize(("header", "trips"), [("time,id,lon,lat", 1), ("time,id,x,y", 2)])
def test_a_gap_at_a_standstill_is_parking_only_in_a_table_in_metres(header, trips):
    assert len(load(header, [f"{time_s},a,11,44" for time_s in (0, 1, 3, 4, 20, 21)]).trace.trips) == trips


def test_a_jittering_clock_and_a_slower_logger_break_no_trip():
    jittered_s = (np.arange(400) + np.r_[0, np.random.default_rng(0).uniform(-0.45, 0.45, 398), 0]).round(3)
    trace = load("time,id,x,y", eastwards(jittered_s) + eastwards(range(0, 361, 90), "slow")).trace
    assert (trace.ids, trace.step_s, trace.steps) == (["a", "slow"], 1, 400)
    assert trace.rows["x_m"] == pytest.approx(1000 + 10 * trace.step_of(np.arange(len(trace.rows))), abs=0.02)
    assert trace.rows["speed_mps"] == pytest.approx(10, abs=0.02)


@pytest.mark.parametrize("xs", [("1,200.5", "1,210"), ("1.200,5", "1.210"), ("1 200,5", "1 210")])
def test_thousands_marks_that_leave_no_doubt(xs):
    trace = load("time;id;x;y", [f"{time_s};a;{x};0" for time_s, x in enumerate(xs)]).trace
    assert trace.rows["x_m"].tolist() == [1200.5, 1210]


def test_half_a_position_is_refused_with_the_cause():
    with pytest.raises(InputError, match="line 3: lon 'NaN' is not a number, though the other coordinate is"):
        load("time,id,lon,lat", ["0,a,11,44", "1,a,NaN,44"])


def test_the_same_drive_gives_the_same_trace_however_often_it_was_logged():
    often = load("time,id,x,y", eastwards(range(121))).trace
    seldom = load("time,id,x,y", eastwards(range(0, 121, 5))).trace
    assert (seldom.step_s, seldom.rows.tobytes()) == (1, often.rows.tobytes())


def test_fixes_in_one_second_count_as_their_mean():
    traffic = load("time,id,x,y", ["0,a,500,0", "1,a,508,0", "1,a,512,2", "2,a,520,0"])
    assert traffic.trace.rows[["x_m", "y_m"]].tolist() == [(500, 0), (510, 1), (520, 0)]
    assert traffic.notes == ["Rows of log.csv averaged with another of the same id and time: 1."]


def test_rows_without_a_fix_are_gaps_and_speeds_in_other_units_give_way_to_degrees():
    lines = [f"{time_s},a,11,{44 + time_s * 9e-5:.6f},36" for time_s in range(40)]
    lines[5:7] = ["5,a,0,0,0", "6,a,NA,NA,"]
    traffic = load("time,id,lon,lat,speed", lines)
    assert traffic.trace.rows["speed_mps"] == pytest.approx([10] * 40, abs=0.05)
    assert traffic.notes[0] == "Rows of log.csv left out for having no position: 2."
    assert "3.6 times" in traffic.notes[1]


def test_with_a_fix_a_minute_the_camera_follows_distance_and_updates_arrive():
    load("time,id,x,y", [line for name in "abc" for line in eastwards(range(0, 241, 60), name)])
    scenario = fedcav_sim.new("sparse", "log.csv")
    simulation = timeline(scenario, {"data.camera.spacing_m": 20})
    assert simulation.finish().updates
    assert simulation.testbed.data.counts.tolist() == [2400 // 20] * 2


def test_only_the_runs_duration_is_interpolated(monkeypatch):
    monkeypatch.setattr(resample, "MAX_INTERPOLATED_ROWS", 1000)
    lines = eastwards(range(0, 86_400, 60))
    assert len(load("time,id,x,y", lines, duration_s=100).trace.rows) == 100
    with pytest.raises(InputError, match="shorter duration_s"):
        load("time,id,x,y", lines)


def test_a_table_in_which_nothing_moves_keeps_its_period():
    assert load("time,id,x,y", ["0,a,5,5", "7200,a,5,5", "0,b,9,9", "7200,b,9,9"]).trace.step_s == 7200


def test_persons_in_columns_of_their_own_as_xml2csv_writes_them():
    header = "timestep_time;vehicle_id;vehicle_type;vehicle_x;vehicle_y;person_id;person_type;person_x;person_y"
    trace = load(header, ["0;c;t;300;0;;;;", "0;;;;;p;t;5;5", "2;c;t;320;0;;;;", "2;;;;;p;t;7;5", "4;;;;;;;;"]).trace
    assert (trace.ids, trace.trips["kind"].tolist()) == (["c", "p"], [Kind.CAR, Kind.PEDESTRIAN])
    assert trace.at(1)["x_m"].tolist() == [310, 6]


def fleet_of(header, **overrides):
    """Twenty ids set out one after another, and each comes back after a long break."""
    times_s = [0, 1, 2, 100, 101, 102]
    load(header, [f"{200 * taxi + t},taxi{taxi},{500 + 10 * t},0" for taxi in range(20) for t in times_s])
    scenario = fedcav_sim.load_scenario({"duration_s": 4000, "traffic.source": "log.csv"}, overrides)
    inputs = ScenarioInputs(scenario, Pool(1))
    ids = inputs.traffic.trace.ids
    return [[ids[trip] for trip in chain] for chain in inputs.fleet.chains], inputs.fleet.test_trips


def test_a_logged_id_is_one_vehicle_and_sumos_ids_are_chained_whole():
    chains, test_trips = fleet_of("time,id,x,y")
    assert (len(chains), len(test_trips)) == (18, 4)
    assert all(first == second for first, second in chains)
    (chain,), _ = fleet_of("timestep_time,vehicle_id,x,y")
    assert chain[::2] == chain[1::2]
    assert fleet_of("time,id,x,y", **{"traffic.ids": "trips"})[0] == [chain]
    assert fleet_of("timestep_time,vehicle_id,x,y", **{"traffic.ids": "vehicles"})[0] == chains


def test_no_trip_is_withheld_when_a_dataset_supplies_the_test_set(dataset):
    chains, test_trips = fleet_of("time,id,x,y", **{"data.source": dataset})
    assert (len(chains), len(test_trips)) == (20, 0)


@pytest.mark.parametrize("given", [{"columns": {"id": "taxi"}}, {"max_gap_s": 0}, {"ids": "vehicles"}])
def test_keys_for_recordings_are_refused_with_a_simulation(given):
    with pytest.raises(InputError, match=f"traffic.{next(iter(given))}: is for recorded traces"):
        load_traffic(TrafficSettings(source=ROOT / "maps/downtown/downtown_fixed.sumocfg", **given), 20, 0)
