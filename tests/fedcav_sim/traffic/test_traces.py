import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from fedcav.errors import InputError
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.settings import Kind, TrafficSettings
from fedcav_sim.traffic.source import load_traffic
from support import ROOT

DOWNTOWN = ROOT / "maps/downtown"


def trace_of(path, duration_s=None, seed=0):
    return load_traffic(TrafficSettings(source=path), duration_s, seed).trace


def from_xml(tmp_path, steps):
    body = "".join(f'<timestep time="{time}">{content}</timestep>\n' for time, content in steps)
    (tmp_path / "fcd.xml").write_text(f"<fcd-export>\n{body}</fcd-export>")
    return trace_of(tmp_path / "fcd.xml")


def vehicle(x, y=0, name="a", tag="vehicle", more='angle="90" speed="10"'):
    return f'<{tag} id="{name}" x="{x}" y="{y}" {more}/>'


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name in ("fcd.xml", "fcd.xml.gz", "fcd.csv", "fcd.csv.gz", "fcd.parquet"):
        sumo.run(
            "sumo",
            {"configuration-file": DOWNTOWN / "downtown_fixed.sumocfg", "end": 60, "fcd-output": folder / name},
            folder,
            name,
        )
    return folder


@pytest.mark.parametrize("name", ["fcd.xml.gz", "fcd.csv", "fcd.csv.gz", "fcd.parquet"])
def test_every_format_of_sumos_gives_the_same_trace(recordings, name):
    expected, trace = trace_of(recordings / "fcd.xml"), trace_of(recordings / name)
    assert trace.ids == expected.ids
    assert set(trace.trips["kind"]) == set(range(5))
    assert (trace.trips["kind"] == expected.trips["kind"]).all()
    for field in trace.rows.dtype.names:
        assert trace.rows[field] == pytest.approx(expected.rows[field], abs=0.0101)


def test_the_trace_holds_what_another_reader_finds(recordings):
    table, trace = (
        pd.read_csv(recordings / "fcd.csv", sep=";").dropna(subset="vehicle_id"),
        trace_of(recordings / "fcd.xml"),
    )
    expected = {(r.timestep_time, r.vehicle_id, r.vehicle_x, r.vehicle_y) for r in table.itertuples()}
    assert {
        (step, trace.ids[r["trip"]], r["x_m"], r["y_m"]) for step in range(trace.steps) for r in trace.at(step)
    } == expected


@pytest.mark.parametrize(
    "times", [("07:30:01.50", "07:30:02.50"), ("0:07:30:01.5", "0:07:30:02.5"), ("27001.5", "27002.5")]
)
def test_times_and_utm_coordinates_are_read_exactly(tmp_path, times):
    trace = from_xml(tmp_path, [(time, vehicle(646449.74 + i, 5493167.41)) for i, time in enumerate(times)])
    assert (trace.begin_s, trace.step_s, trace.steps) == (27001.5, 1, 2)
    assert (trace.rows["x_m"].tolist(), trace.rows["y_m"].tolist()) == ([646449.74, 646450.74], [5493167.41] * 2)


def test_fine_steps_are_thinned_to_a_second(tmp_path):
    trace = from_xml(tmp_path, [(f"{t / 10:.1f}", vehicle(t) if t > 4 else "") for t in range(38)])
    assert (trace.step_s, trace.rows["x_m"].tolist(), trace.trips["first_step"].tolist()) == (1, [10, 20, 30], [1])


def test_teleports_and_reused_ids_are_not_interpolated(tmp_path):
    places = {0: 0, 1: 10, 2: 5000, 3: 5010, 5: 200, 6: 210}
    trace = from_xml(tmp_path, [(t, vehicle(places[t], more="") if t in places else "") for t in range(7)])
    assert [trace.at(step)["x_m"].tolist() for step in range(7)] == [[0], [10], [5000], [5010], [], [200], [210]]
    assert trace.ids == ["a", "a"]
    assert trace.rows["speed_mps"].max() == 10
    assert set(trace.rows["heading_deg"]) == {90}


def test_persons_containers_missing_values_and_headings(tmp_path):
    step = (
        vehicle(1, name="007", more='angle="360.00" speed="-1073741824"')
        + vehicle(2, name="007", tag="person")
        + vehicle(3, name="box", tag="container")
        + vehicle(-1073741824, name="nowhere")
        + vehicle(4, name="7", more='angle="-90" type="city_bus"')
    )
    trace = from_xml(tmp_path, [(0, step), (1, step)])
    assert list(zip(trace.ids, trace.trips["kind"], strict=True)) == [
        ("007", Kind.CAR),
        ("007", Kind.PEDESTRIAN),
        ("7", Kind.BUS),
    ]
    assert (trace.at(0)["heading_deg"].tolist(), trace.at(0)["speed_mps"][0]) == ([0, 90, 270], 0)


@pytest.mark.parametrize("header", ["time,id,x,y", "Time (s),ID,Longitude,Latitude"])
def test_degrees_are_projected_never_read_as_metres(tmp_path, header):
    (tmp_path / "geo.csv").write_text(
        "\n".join([header, *(f"{t},a,{11 + t * 1e-4},{49.5 + t * 1e-4}" for t in range(11))])
    )
    trip = trace_of(tmp_path / "geo.csv").trips[0]
    assert np.linalg.norm(trip["to_m"] - trip["from_m"]) == pytest.approx(
        Geod(ellps="WGS84").inv(11, 49.5, 11.001, 49.501)[2], abs=0.05
    )


@pytest.mark.parametrize("name", ["fcd.xml", "fcd.xml.gz", "fcd.csv"])
def test_a_file_cut_off_names_the_last_good_time(recordings, tmp_path, name):
    content = (recordings / name.removesuffix(".gz")).read_bytes()
    cut = content[: content.index(b'time="41.00"' if "xml" in name else b"\n41.00;") + (60 if "xml" in name else 12)]
    (tmp_path / name).write_bytes(gzip.compress(cut)[:-8] if name.endswith(".gz") else cut)
    with pytest.raises(InputError, match=rf"{name}, line \d+: .*last whole step is at 40 s"):
        trace_of(tmp_path / name)


def driven(header, row):
    return "\n".join([header, *(row(t) for t in range(30))]) + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (driven("timestamp,id,x,y", lambda t: f"{t * 100},a,{t},0"), "time in ms"),
        (driven("time,id,x,y,speed", lambda t: f"{t},a,{10 * t},0,36"), "3.6 times"),
        (driven("time,id,x,y", lambda t: f"{t},a,{(116 + t / 1e4) * (t > 0)},{40 * (t > 0)}"), "without a fix"),
        ("time,id,x,y\n0,a,0,0\n1,a,9,0\n1,a,9,50\n", "'a' is in two places at 1 s"),
        ("time,id,x,y\n23:59:59,a,0,0\n00:00:00,a,9,0\n", "line 3: .*past midnight"),
        (
            driven("time,id,x,y,angle", lambda t: f"{t},a,{t},4812.5,90") + "30,a,30,48",
            "line 32: .*whole step is at 29 s",
        ),
    ],
    ids=["ms", "km/h", "no fix", "two places", "midnight", "cut"],
)
def test_tables_that_would_be_misread_are_refused(tmp_path, text, cause):
    (tmp_path / "gps.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        trace_of(tmp_path / "gps.csv")


def test_dates_are_times_and_a_gap_of_minutes_is_an_absence(tmp_path):
    text = driven("time,id,x,y", lambda t: f"2024-05-17T07:30:{t:02}Z,a,{t},0")
    (tmp_path / "gps.csv").write_text(text + "2024-05-17 07:30:00,b,5,5\n2024-05-17 07:32:29,b,9,9\n")
    trace = trace_of(tmp_path / "gps.csv")
    assert (trace.steps, trace.ids) == (150, ["a", "b", "b"])


def test_a_config_as_sumo_saves_it_with_included_types_and_an_interval(tmp_path):
    sumo.run("netgenerate", {"grid": "true", "grid.number": 3, "output-file": "my city.net.xml"}, tmp_path, "grid")
    (tmp_path / "types.xml").write_text('<additional><vType id="t1" vClass="bus"/></additional>')
    (tmp_path / "more.xml").write_text('<additional><include href="types.xml"/></additional>')
    flow = '<flow id="f" type="t1" period="9" from="A0A1" to="B2C2"/>'
    (tmp_path / "r.xml").write_text(f'<routes><interval begin="20" end="90">{flow}</interval></routes>')
    files = {"net-file": "my city.net.xml", "route-files": "r.xml", "additional-files": "more.xml"}
    sumo.run("sumo", files | {"save-configuration": "c.sumocfg"}, tmp_path, "config")
    assert set(trace_of(tmp_path / "c.sumocfg", 60).trips["kind"]) == {Kind.BUS}
    with pytest.raises(InputError, match="no vehicle drives from 0 s to 10 s"):
        trace_of(tmp_path / "c.sumocfg", 10)


def test_settings_that_would_not_apply_are_refused(tmp_path):
    (tmp_path / "utm.csv").write_text(driven("time,id,x,y", lambda t: f"{t},a,{646000 + t},5493000"))
    network, config = DOWNTOWN / "downtown.net.xml.gz", DOWNTOWN / "downtown_fixed.sumocfg"
    for settings, cause in [
        ({"source": config, "demand": {"vehicles_per_hour": 9}}, "has its own trips"),
        ({"source": config, "network": network}, "its own network"),
        ({"source": "utm.csv", "network": network}, "km from the trace"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_traffic(TrafficSettings(**settings), 20, 0)


def test_sumo_runs_once_for_each_content_and_writes_nothing_beside_its_inputs(tmp_path, monkeypatch):
    city = shutil.copytree(DOWNTOWN, tmp_path / "my city é")
    (city / "loops.xml").write_text(
        '<additional><inductionLoop id="l" lane="x0y0-x1y0_2" pos="5" period="9" file="loop.xml"/></additional>'
    )
    config = (city / "downtown_fixed.sumocfg").read_text().replace('.poly.xml.gz"', '.poly.xml.gz,loops.xml"')
    (city / "downtown_fixed.sumocfg").write_text(
        config.replace("</conf", '<tripinfo value="t.xml"/><log value="log.txt"/><random value="true"/></conf')
    )
    before, runs, real_run = sorted(city.iterdir()), [], sumo.run
    monkeypatch.setenv("SUMO_HOME", str(tmp_path))
    monkeypatch.setattr(sumo, "run", lambda *arguments: (runs.append(1), real_run(*arguments)))
    first = trace_of(city / "downtown_fixed.sumocfg", 20)
    moved = shutil.copytree(city, tmp_path / "moved")
    assert (trace_of(moved / "downtown_fixed.sumocfg", 20).rows == first.rows).all()
    assert (len(runs), sorted(city.iterdir())) == (1, before)
    (moved / "loops.xml").write_text("<additional/>")
    trace_of(moved / "downtown_fixed.sumocfg", 20)
    assert len(runs) == 2


def test_a_bare_network_gets_the_demand_asked_for():
    demand = {"vehicles_per_hour": 3600, "pedestrians_per_hour": 0, "mix": {"car": 3, "bus": 1}, "profile": "rush"}
    trips = load_traffic(TrafficSettings(source=DOWNTOWN / "downtown.net.xml.gz", demand=demand), 300, 0).trace.trips
    assert len(trips) == pytest.approx(300, abs=8)
    assert np.bincount(trips["kind"]) / len(trips) == pytest.approx([0.75, 0.25], abs=0.07)
    early, middle, late = np.histogram(trips["first_step"], 3, (0, 300))[0]
    assert middle > 1.2 * max(early, late)


def test_missing_system_libraries_give_the_line_that_installs_them(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sumo").write_text(
        "#!/bin/sh\necho 'sumo: error while loading shared libraries: libGL.so.1: cannot open' >&2\nexit 127"
    )
    (tmp_path / "bin/sumo").chmod(0o755)
    monkeypatch.setattr(sumo, "sumo_home", lambda: tmp_path)
    with pytest.raises(InputError, match=r"(?s)libGL\.so\.1.*sudo apt-get install libgl1"):
        trace_of(DOWNTOWN / "downtown_fixed.sumocfg", 7)


def test_real_cities(real_data):
    bologna = load_traffic(TrafficSettings(source=real_data / "sumo/bologna_acosta/run.sumocfg"), 200, 0)
    assert set(bologna.trace.trips["kind"]) == {Kind.CAR, Kind.BUS}
    erlangen = load_traffic(TrafficSettings(source=real_data / "sumo/erlangen/erlangen.sumo.cfg"), 100, 0)
    assert (len(erlangen.streets.buildings), erlangen.trace.step_s, erlangen.trace.steps) == (743, 1, 100)
