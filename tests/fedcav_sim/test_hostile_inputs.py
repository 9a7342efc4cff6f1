"""Damaged files, input past a limit and a disk that takes nothing all end in a message."""

import gzip
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcav.cache import cached
from fedcav.errors import MAX_TEXT_BYTES, FedcavError, InputError
from fedcav_sim import describe_dataset, load_scenario
from fedcav_sim.scenario.grid import plan_sweep
from fedcav_sim.traffic import sumo, tables
from fedcav_sim.traffic.settings import TrafficSettings
from fedcav_sim.traffic.source import load_traffic
from fedcav_sim.traffic.streets import read_streets
from fedcav_sim.traffic.sumo_config import SumoConfig
from support import ROOT, Bench, standing

NETWORK = """<net version="1.20">
<location netOffset="0,0" convBoundary="0,0,99,0" origBoundary="0,0,99,0" projParameter="!"/>
<edge id="ab" from="a" to="b"><lane id="ab_0" index="0" speed="9" length="99" shape="0,0 99,0"/></edge>
<junction id="a" type="dead_end" x="0" y="0" incLanes="" intLanes="" shape="0,0 0,1"/>
<junction id="b" type="dead_end" x="99" y="0" incLanes="ab_0" intLanes="" shape="99,0 99,1"/>
</net>"""
SHAPES = '<additional><poly id="b" type="building" shape="0,0 9,0 9,9"/><poi id="p" x="5" y="6"/></additional>'
WORDS = ["", "-1", "nan", "1e308", "[]", "{[1]: 2}", "é", "\0", '"', "\n", "*", "!!bool x", "!!int []", "!!timestamp x"]


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name).absolute()


def traffic(path):
    return load_traffic(TrafficSettings(source=path), None, 0)


def fcd(times_s):
    steps = (f'<timestep time="{t}"><vehicle id="a" x="{500 + 9 * t}" y="0"/></timestep>\n' for t in times_s)
    return f"<fcd-export>\n{''.join(steps)}</fcd-export>"


def rates(path):
    return Bench([standing(0, until_s=2)], {"measured": {"up": path, "stagger": False}})


READERS = {
    "s.yaml": (
        "fleet: {size: 3, work: {0: {epochs: 2}}}\nzones:\n  - weather: fog\nnetwork.rsu: wifi\n",
        load_scenario,
    ),
    "w.yaml": ("base: urban_rush\nsweep:\n  grid: {seed: [1]}\n  variants: {a: {fleet.size: 2}}\n", plan_sweep),
    "t.csv": ("time,id,x,y,type\n0,a,500,0,bus\n1,a,509,0,bus\n2,a,518,0,bus\n", traffic),
    "t.xml": (fcd(range(3)), traffic),
    "r.csv": ("time_s,rate_mbps\n0,12.5\n1,8\n", rates),
    "n.xml": (NETWORK, lambda path: read_streets(path, [])),
    "p.xml": (SHAPES, lambda path: read_streets(None, [path]).walls),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=int(os.environ.get("FEDCAV_FUZZ", 30)))
@given(st.data())
def test_a_file_with_one_word_changed_is_read_or_refused(name, data):
    text, read = READERS[name]
    start, end = data.draw(st.sampled_from([word.span() for word in re.finditer(r"[\w.]+", text)]))
    with suppress(InputError):
        read(write(name, text[:start] + data.draw(st.sampled_from(WORDS)) + text[end:]))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("s.yaml", "fog", "!!timestamp x", "line 3: the value is no valid timestamp"),
        ("w.yaml", "size: 2", "size: 0", r"w\.yaml, line 4: fleet\.size"),
        ("w.yaml", "urban_rush", "urban", r"w\.yaml, line 1: base: .*no such file"),
        ("t.csv", "bus", "bike", "no car, bus or truck"),
        ("n.xml", 'to="b"', 'to="c"', r"n\.xml: an element is missing"),
        ("p.xml", 'x="5"', 'x="nan"', "line 1: a point should be two finite numbers"),
        ("r.csv", "time_s,rate_mbps\n0,12.5\n1,8", "time_s;rate_kbps\n0;12.500\n1;8.000", "decimal or thousands"),
    ],
)
def test_a_refusal_gives_the_cause(name, old, new, cause):
    text, read = READERS[name]
    read(write(name, text))
    with pytest.raises(InputError, match=cause):
        read(write(name, text.replace(old, new)))


def test_points_are_decimal_if_any_number_shows_it():
    assert rates(write("r.csv", "time_s;rate_mbps\n0.000;12.500\n1.000;8.000\n")).lone_mbps() == pytest.approx([12.5])


def test_a_mistake_in_a_base_is_placed_in_that_file():
    write("under.yaml", "seed: 0\nfleet:\n  size: 0\n")
    with pytest.raises(InputError, match=r"under\.yaml, line 3: fleet\.size"):
        load_scenario(write("over.yaml", "base: under.yaml\nfleet: {fit: true}\n"))


def test_the_steps_of_an_xml_trace_may_come_in_any_order():
    plain, shuffled = (traffic(write("t.xml", fcd(times_s))).trace for times_s in (range(4), (2, 3, 0, 1)))
    assert plain.rows.tobytes() == shuffled.rows.tobytes()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["fleet.work.0.codec=secagg"], "work.0.codec: vehicles that mask"),
        (["fleet.work.0.codec=int8", "federation.codec=secagg"], "work.0.codec: vehicles that mask"),
        (["fleet.work.0.download=fp16", "federation.mode=gossip"], "work.0: mode 'gossip'"),
        (["federation.codec=secagg", "federation.clients_per_round=1"], "two or more"),
        (["evaluation.every_s=0.001"], "100,000 evaluations"),
    ],
)
def test_settings_that_cannot_go_together(overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario("urban_rush", overrides)


def test_a_config_whose_step_is_zero():
    with pytest.raises(InputError, match="line 1: step-length"):
        SumoConfig.read(write("c.sumocfg", '<configuration><step-length value="0"/></configuration>'))


def test_a_damaged_gzip_file():
    packed = gzip.compress(READERS["t.csv"][0].encode())
    with pytest.raises(InputError, match=r"t\.csv\.gz: .*decompressing"):
        traffic(write("t.csv.gz", packed[:10] + b"\xff" * 4 + packed[14:]))


def test_a_home_folder_that_is_nobodys():
    for read in (load_scenario, describe_dataset):
        with pytest.raises(InputError, match="~no-such-user"):
            read("~no-such-user/x")


def test_input_past_a_limit_is_refused_before_it_is_held(monkeypatch):
    os.truncate(huge := write("huge.txt", ""), MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        rates(huge)
    with pytest.raises(InputError, match="no header row"):
        tables.read_whole_table(huge, tables.TableFormat(tables.POSITION_COLUMNS, tables.has_position, "x and y"))
    for limit in ("MAX_ROWS", "_ROWS_AT_ONCE"):
        monkeypatch.setattr(tables, limit, 2)
    rates(write("r.csv", READERS["r.csv"][0]))
    with pytest.raises(InputError, match="limit of 2 rows"):
        rates(write("r.csv", READERS["r.csv"][0] + "2,5\n"))


def test_a_cache_that_cannot_be_written_says_how_to_move_it(monkeypatch):
    monkeypatch.setenv("FEDCAV_CACHE", str(write("a file", "")))
    with pytest.raises(FedcavError, match="FEDCAV_CACHE"):
        cached("test", 1, lambda _: None)


def test_sumo_on_a_full_disk(monkeypatch, tmp_path):
    def leave_an_empty_file(program, options, *_):
        (Path("/", options["output-prefix"]).resolve() / options["fcd-output"]).touch()

    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path))
    monkeypatch.setattr(sumo, "run", leave_an_empty_file)
    with pytest.raises(FedcavError, match="TMPDIR"):
        traffic(ROOT / "maps/downtown/downtown_fixed.sumocfg")


def test_a_comma_that_sumo_would_split_a_path_at():
    with pytest.raises(InputError, match="comma"):
        traffic(write("a,b.net.xml", NETWORK))
