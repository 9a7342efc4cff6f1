import json
import re
import shutil

import jsonschema
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

import fedcav_sim
from fedcav_sim import InputError
from fedcav_sim.cli.main import app
from fedcav_sim.commands.new import _bring_map
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.scenario.schema import scenario_schema
from fedcav_sim.scenario.shipped import shipped_scenarios
from fedcav_sim.traffic import sumo
from manual_support.stand_ins import write_osm
from support import ROOT, cli, standing, with_a_dataset, write_tracks


def test_an_osm_import_keeps_building_heights_and_the_projection(tmp_path):
    from fedcav_sim.traffic.streets import read_streets

    fedcav_sim.new("city", write_osm(tmp_path / "a,b é.osm"), duration_s=120, fleet=5)
    streets = read_streets(tmp_path / "city/map.net.xml.gz", [tmp_path / "city/buildings.poly.xml.gz"])
    assert [building.height_m for building in streets.buildings] == [21] * 4
    assert (
        min(
            abs(complex(j.x_m, j.y_m) - complex(*streets.projection.to_metres(11.00208, 49.50135)))
            for j in streets.junctions
        )
        < 1
    )


@pytest.mark.parametrize("name", ["bologna_acosta/run.sumocfg", "erlangen/erlangen.sumo.cfg", "west_oakland.osm"])
def test_new_then_run_works_on_real_maps_and_writes_nothing_beside_them(real_data, tmp_path, name):
    maps = shutil.copytree(real_data / "sumo", tmp_path / "maps")
    before = {path: path.stat().st_mtime_ns for path in maps.rglob("*")}
    results = fedcav_sim.run(fedcav_sim.new("study", maps / name, duration_s=300), train=False)
    assert results.summary["outcomes"]["aggregated"] > 0
    assert {path: path.stat().st_mtime_ns for path in maps.rglob("*")} == before


@pytest.mark.parametrize(("source", "preset"), [("grid", "urban"), ("highway", "highway"), ("rural", "rural")])
def test_generated_demand_is_enough_for_the_fleet(source, preset):
    path = fedcav_sim.new("study", source, fleet=150, duration_s=240, profile="rush", mix={"car": 1})
    assert fedcav_sim.load_scenario(path).network.preset == preset
    assert fedcav_sim.run(path, train=False).summary["vehicles"] == 150
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(path.with_suffix(".schema.json").read_text()))


def test_new_says_that_its_grid_is_downtown_and_no_closed_fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(fedcav_sim, "new", lambda folder, source, **_: _bring_map(source, folder)["source"])
    networks = set()
    for source in ("grid", "downtown"):
        said = CliRunner().invoke(app, ["new", str(tmp_path), "--from", source], catch_exceptions=False).output
        assert ("closed fleet" in said) == (source == "grid")
        networks.add(next(tmp_path.glob("*.net.xml*")).read_bytes())
    assert len(networks) == 1


def test_new_from_a_trace_and_its_refusals_leave_nothing_behind(tmp_path):
    trace = write_tracks([standing(9 * n) for n in range(10)])
    scenario = fedcav_sim.load_scenario(fedcav_sim.new("study", trace))
    assert (scenario.fleet.size, scenario.duration_s, scenario.traffic.source) == (9, 100, trace)
    for arguments, cause in [
        ((trace, 10), "more than the 9"),
        (("gird", None), "Did you mean 'grid'"),
        (("grid", -1), "fleet.size"),
        (("ring", None), "a closed fleet needs no map"),
    ]:
        with pytest.raises(InputError, match=cause):
            fedcav_sim.new("other", arguments[0], fleet=arguments[1])
        assert not (tmp_path / "other").exists()
    with pytest.raises(InputError, match="ever overwritten"):
        fedcav_sim.new("study")


def test_new_refuses_a_fleet_that_would_jam_the_map_and_a_live_run_survives_a_comma(tmp_path):
    sumo.run("netgenerate", {"grid": "true", "grid.number": 3, "output-file": "n.net.xml"}, tmp_path, "grid")
    with pytest.raises(InputError, match=r"jams this map|more than the"):
        fedcav_sim.new("jam", "n.net.xml", fleet=250, duration_s=300)
    path = fedcav_sim.new("a,b", write_osm(tmp_path / "city.osm"), fleet=5, duration_s=120)
    assert len(fedcav_sim.run(path, ["traffic.live=true"], train=False).attempts) > 0


def test_a_config_whose_demand_starts_in_the_morning_begins_then(tmp_path):
    sumo.run("netgenerate", {"grid": "true", "grid.number": 3, "output-file": "n.net.xml"}, tmp_path, "grid")
    (tmp_path / "r.xml").write_text(
        '<routes><flow id="f" begin="07:00:30" end="08:00:00" period="3" from="A0A1" to="B2C2"/></routes>'
    )
    (tmp_path / "c.sumocfg").write_text('<configuration><n value="n.net.xml"/><r value="r.xml"/></configuration>')
    assert (
        fedcav_sim.run({"traffic.source": "c.sumocfg", "duration_s": 200}, train=False).summary["outcomes"][
            "aggregated"
        ]
        > 0
    )


def test_check_previews_what_the_run_then_does():
    preview = fedcav_sim.check("urban_rush", ["duration_s=400"])
    results = fedcav_sim.run("urban_rush", ["duration_s=400"], train=False)
    assert (
        preview.finishing_share == (results.attempts.query("outcome != 'run_ended'")["outcome"] == "aggregated").mean()
    )
    assert preview.driving_share == pytest.approx(results.vehicles["driving_s"].mean() / 400)
    assert {"Coverage", "RSUs", "Cells", "Upload", "Data"} <= preview.findings.keys()
    assert "in 30 min 00 s, of which the run takes the first 6 min 40 s;" in preview.findings["Traffic"]
    assert [(path.name, Image.open(path).width > 800) for path in preview.pictures] == [
        ("coverage.png", True),
        ("frames.png", True),
    ]


def test_check_lists_the_mistakes_that_only_the_inputs_reveal_together(tmp_path):
    (tmp_path / "rsus.csv").write_text("x,y\n1,2\n3,oops\n")
    text = "duration_s: 60\nfleet: {size: 900}\nzones:\n  - area: harbor\nnetwork:\n  rsu: {sites: rsus.csv}\n"
    text += "traffic:\n  events: [{road: nowhere, closed: true}]\n"
    (tmp_path / "s.yaml").write_text(text)
    done = cli("check", "s.yaml", check=False)
    assert done.returncode == 2
    for part in (
        "line 2: fleet.size",
        "line 4: zones.0.area: the map has no polygon 'harbor'. Did you mean 'harbour'?",
        "rsus.csv, line 3: y 'oops'",
        "line 8: traffic.events.0.road",
    ):
        assert part in done.stderr


SCHEMA = jsonschema.Draft202012Validator(scenario_schema())


@pytest.mark.parametrize(
    "path", [*shipped_scenarios().values(), *ROOT.glob("examples/*.yaml")], ids=lambda path: path.stem
)
def test_the_schema_accepts_shipped_files_as_typed_and_as_resolved(path, dataset):
    for text in (path.read_text(), scenario_yaml(fedcav_sim.load_scenario(path, with_a_dataset(path, dataset)))):
        SCHEMA.validate(json.loads(json.dumps(yaml.safe_load(text))))


@pytest.mark.parametrize("content", [{"fleet": {"sise": 1}}, {"fleet": {"size": 0}}, {"federation": {"mode": "asinc"}}])
def test_the_schema_refuses_mistakes(content):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content, scenario_schema())


def test_every_reference_in_the_schema_leads_somewhere():
    assert set(re.findall(r'"#/\$defs/([^"]+)"', json.dumps(SCHEMA.schema))) <= SCHEMA.schema["$defs"].keys()


def test_the_schema_accepts_each_meaning_of_an_option():
    SCHEMA.validate({"fleet": {"attack": {"name": "scaling", "factor": -3}}})  # the factor of `noise` is positive


def test_the_storm_takes_coverage_away_and_the_gaps_lose_updates():
    storm = fedcav_sim.run("night_storm", train=False).attempts
    uncovered = storm[storm["uncovered_s"] > 0]
    assert len(uncovered) > 5
    assert uncovered["end_s"].min() >= 600 and uncovered["start_s"].max() < 1300
    for name in ("highway", "rural_gaps"):
        attempts = fedcav_sim.run(name, ["duration_s=600"], train=False).attempts
        assert (attempts["uncovered_s"][attempts["outcome"] == "aggregated"] > 5).mean() > 0.1
        assert (attempts["outcome"] != "aggregated").sum() > (attempts["outcome"] == "run_ended").sum()


def test_users_text_stays_text_in_the_report_and_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "</script><b>x", "'quoted", "NA"]
    sites = [{"name": name, "x_m": 130 * n, "y_m": 120} for n, name in enumerate(names)]
    (tmp_path / "<b>x.yaml").write_text(
        yaml.safe_dump({"duration_s": 60, "network": {"cell": "off", "rsu": {"sites": sites}}})
    )
    results = fedcav_sim.run("<b>x.yaml", train=False)
    assert results.sites["site"].tolist() == names
    assert "\n'=1+1," in (results.folder / "sites.csv").read_text()
    assert "<b>" not in (results.folder / "report.html").read_text()


@pytest.mark.parametrize(("name", "vehicles"), [("metro", 1000), ("urban_rush_async", 40)])
def test_the_other_shipped_scenarios_run_as_they_are(name, vehicles):
    shorter = {"duration_s": 700, "traffic.horizon_s": 0} if name == "metro" else {}  # SUMO is slow on it
    summary = fedcav_sim.run(name, shorter, train=False).summary
    assert (summary["vehicles"], summary["notes"]) == (vehicles, [])
    assert summary["outcomes"]["aggregated"] > 50


@pytest.mark.parametrize("stopped", [True, False])
def test_new_keeps_what_the_user_saves_in_the_folder_meanwhile(tmp_path, stopped):
    mine = tmp_path / "study" / ("notes.txt" if stopped else "scenario.yaml")

    def save(_):
        mine.parent.mkdir(exist_ok=True)
        mine.write_text("mine")
        if stopped:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt if stopped else InputError):
        fedcav_sim.new("study", duration_s=60, fleet=2, on_progress=save)
    assert [(path, path.read_text()) for path in mine.parent.iterdir()] == [(mine, "mine")]


@pytest.mark.parametrize("verb", ["run", "sweep", "check", "new", "report", "data", "profile"])
def test_help_has_no_stray_backslash_and_explains_the_arguments(verb):
    shown = " ".join(CliRunner().invoke(app, [verb, "--help"]).output.split())
    assert "Usage:" in shown
    assert "\\" not in shown
    assert verb != "run" or shown.count("network or trace. [required]") == 1
