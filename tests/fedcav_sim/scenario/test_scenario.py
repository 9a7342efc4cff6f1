import subprocess
import sys

import pytest
import yaml

from fedcav_sim import InputError, load_scenario
from fedcav_sim.scenario.grid import plan_sweep
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.scenario.shipped import shipped_scenarios
from support import ROOT, cli, with_a_dataset


def load(tmp_path, text, overrides=None):
    (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_scenario(tmp_path / "s.yaml", overrides)


@pytest.mark.parametrize("name", shipped_scenarios())
def test_a_resolved_scenario_loads_as_itself(tmp_path, name, dataset):
    resolved = scenario_yaml(load_scenario(name, with_a_dataset(name, dataset)))
    assert scenario_yaml(load(tmp_path, resolved)) == resolved


def test_every_mistake_is_reported_at_once_with_its_line_and_a_suggestion(tmp_path):
    text = "fleet:\n  sise: 40\nfederation:\n  mode: asinc\n  deadline_s: -5\n"
    text += "epochs: 3\nmodel: {name: yolov8z}\ntraffic:\n  source: s.yml\n"
    with pytest.raises(InputError) as caught:
        load(tmp_path, text, ["train.bach=4"])
    expected = [
        "override train.bach: unknown key. Did you mean 'batch'?",
        "line 2: fleet.sise: unknown key. Did you mean 'size'?",
        "line 4: federation.mode: 'asinc' is unknown. Did you mean 'async'?",
        "line 5: federation.deadline_s: should be greater than or equal to 0.001, not '-5'",
        "line 6: epochs: unknown key. Did you mean 'train.epochs'?",
        "line 7: model: 'yolov8z' is unknown. Did you mean 'yolov8",
        "s.yml does not exist. Did you mean 's.yaml'?",
    ]
    for line, part in zip(str(caught.value).splitlines()[1:], expected, strict=True):
        assert part in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("fleet:\n\tsize: 3", "line 2: a tab"),
        ("- 1", "key: value"),
        ("", "holds no settings"),
        ("network:\n  preset:", "line 2: network.preset: should be .*, but has no value"),
        ("fleet:\xa0\n  size: 3", "no-break space"),
        ("duration_s: .nan", "finite"),
        ("duration_s: 1e99", "less than or equal"),
        ("duration_s: 30:00", "valid number"),
        ("fleet: {size: true}", "not true or false"),
        ("fleet: {size: 1" + "0" * 5000 + "}", "fleet.size"),
        ("fleet: 40", "section"),
        ("seed: !!python/object/apply:os.getcwd []", "constructor"),
        ("seed: " + "[" * 5000, "nested more than 20"),
        ("seed: &a [*a]", "nested more than 20"),
        (
            "a: &a [1,1,1,1,1,1,1,1,1]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "100,000 values",
        ),
        ("#" * 1_100_000, "larger than the limit"),
        ("seed: 1".encode("utf-16"), "Save it as UTF-8"),
        ("federation: {mode: async, algorithm: fedavg}", "Use fedasync"),
        ("federation: {mode: async, algorithm: {mixing: 2}}", "federation.algorithm.mixing"),
        ("network: {measured: {up: -1}}", "network.measured.up: should be greater"),
        ("network: {rsu: {sites: {place: grid, at: [[0, 0]]}}}", "exactly one of"),
        ("zones: [{area: [[0, 0], [1, 1]]}]", "zones.0.area: .*at least 3"),
        ("data: {partition: {shares: [1, 1]}}", "partition: is for datasets"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_files_as_people_type_them(tmp_path):
    clean = load(
        tmp_path, "fleet: {size: 10}\nfederation: {mode: async}\ntrain: {lr0: 0.001}\nnetwork: {rsu: {enabled: false}}"
    )
    typed = '\ufeff# é\r\n---\r\nfleet.size: 010\r\n\r\nfederation:\r\n    mode: "Async "\r\n'
    typed += "train:\r\n  lr0: 1e-3\r\nnetwork: {preset: Urban, rsu: off}\r\ndata:\r\n"
    assert load(tmp_path, typed) == clean


def test_paths_are_relative_to_the_file_and_in_overrides_to_the_working_folder(tmp_path):
    (tmp_path / "study").mkdir()
    for folder in (tmp_path, tmp_path / "study"):
        (folder / "a.csv").touch()
        (folder / "b.csv").touch()
    scenario = load(tmp_path / "study", "traffic: {source: a.csv}", ["network.rsu.sites=b.csv"])
    assert (scenario.traffic.source, scenario.network.rsu.sites.file) == (tmp_path / "study/a.csv", tmp_path / "b.csv")


def test_overrides_reach_into_short_forms_and_presets(tmp_path):
    text = "network: {cell: nr}\nfederation: {mode: sync, algorithm: fedavg}\nmodel: yolov8n"
    scenario = load(tmp_path, text, ["network.cell.sites.count=2", "federation.mode=async", "model.name=yolo11n"])
    assert (
        scenario.network.cell.blocks,
        scenario.network.cell.sites.place.name,
        scenario.network.cell.sites.count,
    ) == (
        273,
        "grid",
        2,
    )
    assert (scenario.federation.algorithm.name, scenario.model.name) == ("fedasync", "yolo11n")
    assert load(tmp_path, "fleet: {compute_share: 1}", {"fleet": {"size": 3}}).fleet.compute_share == 1


@pytest.mark.parametrize(
    "overrides",
    [
        ["network.preset=rural"],
        ["network.preset=ideal"],
        ["network.cell.preset=nr"],
        ["train.optimizer=sgd"],
        ["federation.mode=async"],
        ["network.measured.up=5"],
    ],
)
def test_an_override_does_to_a_runs_own_file_what_it_does_to_the_original(tmp_path, overrides):
    resolved = scenario_yaml(load_scenario("urban_rush"))
    assert scenario_yaml(load(tmp_path, resolved, overrides)) == scenario_yaml(load_scenario("urban_rush", overrides))


def test_an_override_of_a_section_keeps_its_other_keys_and_one_fleet_rule_displaces_the_other():
    scenario = load_scenario("urban_rush", ["federation={mode: async}", "fleet.trip_share=0.1"])
    assert (scenario.federation.mode.name, scenario.federation.clients_per_round, scenario.fleet.size) == (
        "async",
        3,
        None,
    )


def test_defaults_that_depend_on_other_keys(tmp_path):
    plain, ideal = load(tmp_path, "seed: 0"), load(tmp_path, "network: {preset: ideal}\nfederation: {rounds: 3}")
    assert (plain.duration_s, plain.federation.deadline_s) == (1800, 60)
    assert (ideal.duration_s, ideal.federation.deadline_s) == (None, None)
    assert plain.traffic.source == ROOT / "maps/downtown/downtown.sumocfg"
    assert yaml.safe_load(scenario_yaml(plain))["federation"]["algorithm"] == "fedavg"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["urban_rsh"], "urban_rush"),
        (["urban_rush", "fleet.size"], "key=value"),
        (["urban_rush", "duration_s=60", "fleet.size=999", "--no-train"], "chain into"),
    ],
)
def test_a_mistake_exits_with_status_2_and_no_traceback_or_folder(tmp_path, arguments, hint):
    done = cli("run", *arguments, check=False)
    assert (done.returncode, hint in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not (tmp_path / "runs").exists()


def test_list_names_what_ships():
    listing = cli("list").stdout
    assert all(name in listing for name in [*shipped_scenarios(), "fedasync", "yolo11n", "orin_nano"])


@pytest.mark.parametrize("name", ["city.sumocfg", "city.sumo.cfg", "city.net.xml.gz", "city.csv", "city.parquet"])
def test_a_traffic_file_stands_for_the_scenario_that_names_it(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff")
    assert load_scenario(name, ["network.preset=rural"]) == load_scenario(
        {"traffic": {"source": name}, "network": {"preset": "rural"}}
    )
    plan = plan_sweep(name, ["seed=0,1"])
    assert (plan.name, len(plan.cells)) == ("city", 2)


def test_a_component_in_short_form_takes_options():
    scenario = load_scenario({"fleet": {"work": {"0": {"codec": "topk"}}}}, ["fleet.work.0.codec.share=0.25"])
    assert scenario.fleet.work["0"].codec.share == 0.25


def test_a_sweep_gives_an_option_to_the_components_that_have_it():
    grid = ["federation.algorithm=fedavg,fedprox", "federation.algorithm.mu=0.5,0.25"]
    algorithms = [typed.validate().federation.algorithm for _, typed in plan_sweep("urban_rush", grid).cells]
    assert [getattr(algorithm, "mu", None) for algorithm in algorithms] == [None, None, 0.5, 0.25]
    variants = {"plain": {}, "sparse": {"federation.codec": "topk"}}
    cells = plan_sweep({"federation": {"codec": "fp16"}}, ["federation.codec.share=0.25"], variants).cells
    assert [getattr(typed.validate().federation.codec, "share", None) for _, typed in cells] == [None, 0.25]
    with pytest.raises(InputError, match=r"federation\.algorithm\.nu: unknown key"):
        plan_sweep("urban_rush", [grid[0], "federation.algorithm.nu=1"])


def test_reading_a_scenario_imports_no_heavy_library():
    script = "import sys, fedcav_sim; fedcav_sim.load_scenario('adapt'); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "pydantic" in imported and not {"torch", "scipy", "pandas", "shapely", "cv2"}.intersection(imported)


def test_a_folder_of_results_does_not_hide_the_shipped_base_of_its_name(tmp_path):
    (tmp_path / "adapt").mkdir()
    (tmp_path / "mine.yaml").write_text("base: adapt\n")
    assert load_scenario("mine.yaml").model.name == "yolov8p"
