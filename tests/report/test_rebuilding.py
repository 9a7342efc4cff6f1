import re
import shutil
from pathlib import Path

import pytest
import typer
from PIL import Image, ImageChops
from typer.testing import CliRunner

from fedcav.errors import InputError
from fedcav_sim.cli.report import report as command
from fedcav_sim.results.comparison import compare, load_cells
from fedcav_sim.results.rebuild import report
from report_support import drive, write_run


@pytest.fixture(scope="module")
def original(tmp_path_factory, dataset):
    return drive(tmp_path_factory.mktemp("driven"), dataset).folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def runs(*scenarios, names=None):
    return [
        write_run(
            Path(f"r{index}"), (0.1, 0.3 + index / 10), scenario=scenario, name=names[index] if names else "run"
        ).folder
        for index, scenario in enumerate(scenarios)
    ]


def test_a_copied_folder_rebuilds_the_same_page_with_no_cache(run, original, monkeypatch, tmp_path):
    monkeypatch.setenv("FEDCAV_CACHE", str(tmp_path / "empty"))
    (run / "report.html").unlink()
    app = typer.Typer()
    app.command()(command)
    assert f"Report: {run / 'report.html'}" in CliRunner().invoke(app, [str(run)]).stdout
    assert (run / "report.html").read_bytes() == (original / "report.html").read_bytes()
    assert not list(run.rglob(".*"))


def test_each_chart_of_the_page_becomes_a_figure_one_column_wide(run):
    figures = report(run, figures=True).figures
    names = {*re.findall(r'data-chart="([\w-]+)"', (run / "report.html").read_text()), "coverage", "timeline"}
    assert {path.name for path in figures} == {f"{name}.{form}" for name in names for form in ("pdf", "png")}
    for name in names:
        assert Image.open(run / f"figures/{name}.png").width == pytest.approx(3.4 * 300, abs=2)
        width_pt = re.search(rb"MediaBox \[ ?0 0 ([\d.]+)", (run / f"figures/{name}.pdf").read_bytes())[1]
        assert float(width_pt) == pytest.approx(3.4 * 72, abs=0.5)


def test_the_gif_has_a_frame_for_each_step_and_vehicles_move_in_it(run):
    (path,) = report(run, gif_from_s=10, gif_to_s=24).figures
    gif = Image.open(path)
    first = gif.convert("RGB")
    gif.seek(14)
    assert gif.n_frames == 15
    assert ImageChops.difference(first, gif.convert("RGB")).crop((0, 0, 500, gif.height)).getbbox()


def test_separate_runs_are_keyed_by_the_settings_that_differ():
    found = report(*runs(*({"seed": seed, "fleet": {"size": size, "x": 1}} for size in (5, 9) for seed in (0, 1))))
    assert (found.comparison.keys, found.page) == (["fleet.size"], Path("runs/comparison/report.html"))
    assert found.comparison.paired.query("metric == 'map50'")[["n", "mean"]].values.tolist() == [
        [2, pytest.approx(0.2)]
    ]
    assert 'href="./../../r3/report.html"' not in found.page.read_text()
    report("r3")
    assert str(report("runs/comparison")) == str(found)
    assert 'href="./../../r3/report.html"' in found.page.read_text()
    assert report("runs/comparison", target_map50=0.1).comparison.runs["time_to_target_s"].tolist() == [100] * 4


def test_keys_that_only_change_together_are_one_variant():
    scenarios = [{"mode": "sync", "deadline_s": 60}, {"mode": {"name": "buffered", "size": 4}, "deadline_s": None}]
    found = report(*runs(*scenarios, names=["plain", "eager"]), out="both").comparison
    assert found.paired[["key", "baseline", "value"]].drop_duplicates().values.tolist() == [
        ["variant", "plain", "eager"]
    ]
    assert "<td>deadline_s</td><td>60</td><td>null</td>" in Path("both/report.html").read_text()
    assert "<td>mode</td><td>sync</td><td>buffered (size: 4)</td>" in Path("both/report.html").read_text()
    third = write_run(Path("third"), scenario={"mode": "async", "deadline_s": 30}, name="plain").folder
    assert report("r0", "r1", third).comparison.runs["variant"].tolist() == ["r0", "r1", "third"]


def test_repeats_of_one_seed_are_not_taken_for_replicates():
    found = report(*runs({"seed": 3}, {"seed": 3})).comparison
    assert (found.keys, set(found.means["n"])) == (["run"], {1})


def test_a_comparisons_charts_become_figures():
    figures = report(*runs({"size": 1}, {"size": 20}), figures=True).figures
    assert {"curves-1.pdf", "map50-by-size.png", "map50-paired-size.pdf"} <= {path.name for path in figures}
    assert all(path.stat().st_size > 1000 for path in figures)


def test_a_rebuild_keeps_what_is_still_true():
    folder = report(*runs({"size": 1}, {"size": 20})).comparison.folder
    (published := folder / "published.csv").touch()
    (figures := folder / "figures").mkdir()
    report(folder)
    assert published.exists() and figures.exists()
    report(folder, target_map50=0.1)
    assert published.exists() and not figures.exists() and (folder / "figures-outdated-1").exists()
    compare(folder, load_cells(folder)[0][:1])
    assert not published.exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("replay.bin", lambda content: content[:-40], "ended before"),
        ("replay.bin", lambda _: b"nonsense", "Not a gzipped file"),
        ("attempts.csv", lambda content: content.replace(b"end_s", b"stop_s"), "has no column end_s"),
        ("attempts.csv", lambda content: content.replace(b"\n0,0.0", b"\n0,soon"), "start_s should hold only numbers"),
        ("attempts.csv", lambda content: content.replace(b"\n0,0.0", b"\n0,"), "start_s"),
        ("attempts.csv", lambda content: content.replace(b"\n0,0.0", b"\n9,0.0"), "vehicle"),
        ("attempts.csv", lambda content: content.splitlines()[0], "has 0 rows, but summary.json counts 4"),
        ("summary.json", lambda content: content.replace(b'"outcomes"', b'"other"'), "lacks outcomes"),
    ],
)
def test_a_damaged_file_is_named(run, name, damage, message):
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        report(run)


def test_mistakes_are_refused_before_anything_is_written(run):
    one, other = runs({"seed": 0}, {"seed": 1})
    for folders, options, message in [
        (["nowhere"], {}, "nowhere: has no summary.json"),
        ([one, "nowhere"], {}, "nowhere: has no summary.json"),
        ([one, one], {}, "r0: is named twice"),
        ([one, other], {"out": run}, "already exists"),
        ([one, other], {"gif": True}, "a GIF shows one run"),
        ([one, other], {"target_map50": 0}, "above 0"),
        ([one], {"out": "new"}, "rebuilt in place"),
        ([one], {"target_map50": 0.5}, "not to one"),
        ([one], {"gif": True}, "no map"),
        ([run], {"gif_from_s": 99}, "within the run's 60 s"),
    ]:
        with pytest.raises(InputError, match=message):
            report(*folders, **options)
    assert not Path("runs").exists()
