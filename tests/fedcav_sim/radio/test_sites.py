import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from fedcav.errors import InputError
from fedcav.runtime.pool import Pool
from fedcav_sim import load_scenario
from fedcav_sim.simulation.inputs import ScenarioInputs
from support import Bench, standing


def sites_of(tracks, sites, shapes=()):
    return Bench(tracks, {"cell": "off", "rsu": {"sites": sites}}, shapes).network.links[0].sites


def downtown(**sites):
    inputs = ScenarioInputs(load_scenario("urban_rush", {"duration_s": 400, "network.rsu.sites": sites}), Pool(1))
    return inputs.network.links[0].sites.positions_m, inputs.network.environment


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nnorth,10.5,200\n007,-3,4.25\n",
        "\ufeffSite survey;;\r\n;;\r\n Name ;X (m);Y (m)\r\nnorth;10,5;200\r\n;;\r\n007;-3;4,25\r\n",
        'y\tnote\tx\tid\n200\t"a, b"\t10.5\tnorth\n4.25\t\t-3\t007\n200\t\t10.5\tnorth again',
        "north,10.5,200\n007,-3,4.25\n",
        "\n10,5;200;north\n-3;4,25;007\n",
        'name,x,y\rnorth,"10,5",200\r007, -3 ,"4,25"\r',
    ],
)
def test_site_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "sites.csv").write_bytes(text.encode())
    sites = sites_of([standing(0)], "sites.csv")
    assert (sites.names, sites.positions_m.tolist()) == (["north", "007"], [[10.5, 200], [-3, 4.25]])


@pytest.mark.parametrize(
    "text",
    ["1.120,5;1.300,25\n-1.040,5;2.250,75\n", '"1,120.5","1,300.25"\n"−1,040.5","2,250.75"\n'],
    ids=["points", "commas and a typeset minus"],
)
def test_thousands_marks_in_a_site_list_with_no_header(tmp_path, text):
    (tmp_path / "sites.csv").write_text(text)
    assert sites_of([standing(0)], "sites.csv").positions_m.tolist() == [[1120.5, 1300.25], [-1040.5, 2250.75]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n\n3,\n", "line 4: y is empty"),
        ("x,y\n1,5,2,5\n", "has no heading"),
        ('x,y\n"1,234",5\n', "decimal or thousands"),
        ("x,y\n1,nan\n", "not a number"),
        ("x,y\n1,1e30\n", "should be from"),
        ("1,2,3\n4,5,6\n", "no header row"),
        ("x,y\n", "no rows"),
        ("X,Y\n11.33,44.49\n11.34,44.5\n", "head them lon and lat"),
        ("name,x,y\na,1,2\nTotal,5,9\n", "line 3: name 'Total'"),
        ("name,x,y\na,1,2\na,3,4\n", "two sites are named 'a'"),
        ("lon,lat\n11,49\n", "no projection"),
        ("x,y\n646449,5493167\n", "within 10 km"),
    ],
)
def test_bad_site_tables_name_the_cause(tmp_path, text, cause):
    (tmp_path / "sites.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        sites_of([standing(0)], "sites.csv")


def test_a_tower_export_is_projected_as_the_trace_is_and_far_towers_are_dropped(tmp_path):
    (tmp_path / "towers.csv").write_text(
        "radio,mcc,cell,lon,lat\nLTE,262,1,11.0005,49.5\nLTE,262,2,11.0005,49.5\nLTE,262,3,13.4,52.5\n"
    )
    bench = Bench([{t: (11 + t * 1e-4, 49.5) for t in range(9)}], {"cell": {"sites": "towers.csv"}, "rsu": "off"})
    row = bench.environment.trace.at(5)[0]
    assert bench.network.site_positions_m == pytest.approx(np.array([[row["x_m"], row["y_m"]]]), abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "LTE,262,1,5,77,0,11.0005,49.5,900,4,1,1459000000,1459000001,0\nNR,262,1,5,78,,13.4,52.5,900,4,1,1,1,0\n",
        "1.10005e+01,49.5\n13.4,52.5\n",
        "mast,49.5,11.0005\n",
    ],
    ids=["OpenCelliD", "lon first", "lat first"],
)
def test_a_tower_list_in_degrees_needs_no_header(tmp_path, text):
    (tmp_path / "towers.csv").write_text(text)
    bench = Bench([{t: (11 + t * 1e-4, 49.5) for t in range(9)}], {"cell": {"sites": "towers.csv"}, "rsu": "off"})
    row = bench.environment.trace.at(5)[0]
    assert bench.network.site_positions_m == pytest.approx(np.array([[row["x_m"], row["y_m"]]]), abs=0.01)


def test_degrees_with_no_header_and_far_from_the_traffic_are_not_taken_for_metres(tmp_path):
    (tmp_path / "towers.csv").write_text("13.4,52.5\n2.35,48.85\n")
    with pytest.raises(InputError, match="Add a header row"):
        sites_of([{t: (11 + t * 1e-4, 49.5) for t in range(9)}], "towers.csv")


def test_pois_of_one_type(tmp_path):
    (tmp_path / "p.xml").write_text(
        '<additional><poi id="a" type="rsu" x="5" y="6"/><poi id="b" type="shop" x="7" y="8"/></additional>'
    )
    assert sites_of([standing(0)], {"poi_type": "RSU"}, [tmp_path / "p.xml"]).names == ["a"]


def test_greedy_covers_the_most_vehicle_seconds_first():
    tracks = [
        standing(0, until_s=30),
        standing(1000, until_s=20),
        standing(1090, until_s=20),
        standing(3000, until_s=5),
    ]
    placed_m = sites_of(tracks, {"place": "greedy", "count": 2, "spacing_m": 200}).positions_m
    assert placed_m[:, 0] == pytest.approx([1045, 0], abs=50)


def test_along_makes_an_even_chain():
    placed_m = sites_of([{t: (10 * t, 5 * t) for t in range(500)}], {"place": "along", "spacing_m": 1000}).positions_m
    assert np.linalg.norm(np.diff(placed_m, axis=0), axis=1) == pytest.approx([1000] * 5, abs=25)


def test_a_grid_is_hexagonal_and_reaches_all_traffic():
    placed_m, environment = downtown(place="grid", spacing_m=300)
    assert pdist(placed_m).min() == pytest.approx(300, abs=0.2)
    assert cdist(environment.visited_m, placed_m).min(axis=1).max() < 300 / 3**0.5 + 20


def test_busiest_and_central_choose_such_junctions():
    assert {tuple(site) for site in downtown(place="busiest", count=2)[0].tolist()} < {
        (x, y) for x in (130, 540) for y in (120, 520)
    }
    assert np.linalg.norm(downtown(place="central", count=1)[0][0] - (415, 325)) < 200
