import json
import re
import shutil
from pathlib import Path

import pytest
import typer
from PIL import Image, ImageChops
from typer.testing import CliRunner

from fedcav.errors import InputError
from fedcav_sim.cli.report import report as command
from fedcav_sim.commands.report import report
from fedcav_sim.reporting import vega
from fedcav_sim.reporting.coverage import coverage_figure
from fedcav_sim.reporting.sweep_page import write_sweep_report
from fedcav_sim.results.comparison import Cell, compare, load_cells
from fedcav_sim.results.folder import load_results
from fedcav_sim.results.static_map import StaticMap
from fedcav_sim.results.targets import Target
from report_support import HOSTILE, drive, write_run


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
    assert 'href="./../../r3/report.html?' not in found.page.read_text()
    report("r3")
    assert str(report("runs/comparison")) == str(found)
    assert 'href="./../../r3/report.html?' in found.page.read_text()
    assert report("runs/comparison", target_map50=0.1).comparison.runs["time_to_target_s"].tolist() == [100] * 4


def test_keys_that_only_change_together_are_one_variant():
    scenarios = [{"mode": "sync", "deadline_s": 60}, {"mode": {"name": "buffered", "size": 4}, "deadline_s": None}]
    found = report(*runs(*scenarios, names=["plain", "eager"]), out="both").comparison
    assert found.paired[["key", "baseline", "value"]].drop_duplicates().values.tolist() == [
        ["variant", "plain", "eager"]
    ]
    page = re.sub("<td [^>]*>", "<td>", Path("both/report.html").read_text())
    assert "<td>plain</td><td>deadline_s: 60; mode: sync</td>" in page
    assert "<td>eager</td><td>deadline_s: null; mode: buffered (size: 4)</td>" in page
    third = write_run(Path("third"), scenario={"mode": "async", "deadline_s": 30}, name="plain").folder
    assert report("r0", "r1", third).comparison.runs["variant"].tolist() == ["r0", "r1", "third"]


def test_repeats_of_one_seed_are_not_taken_for_replicates():
    found = report(*runs({"seed": 3}, {"seed": 3})).comparison
    assert (found.keys, set(found.means["n"])) == (["run"], {1})


@pytest.mark.parametrize(
    ("key", "entry", "values"),
    [
        ("code", "source_sha256", ["a" * 64, "b" * 64]),
        ("libraries", "libraries", [{"fedcav-sim": "0", "torch": "1"}, {"fedcav-sim": "0", "torch": "2"}]),
        ("device", "device", ["cpu", "cuda"]),
        ("precision", "precision", ["fp32", "bf16"]),
        ("inputs", "input_sha256", [{"sites.csv": "a"}, {"sites.csv": "b"}]),
    ],
)
def test_runs_of_different_origins_are_not_pooled_as_seeds(key, entry, values):
    folders = runs(*({"seed": seed} for seed in range(4)))
    for folder, value in zip(folders, values * 2, strict=True):
        path = folder / "summary.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {entry: value}))
    found = report(*folders).comparison
    assert found.keys == [key]
    assert found.means.query("metric == 'map50'")[["n", "mean"]].values.tolist() == [
        [2, pytest.approx(0.4)],
        [2, pytest.approx(0.5)],
    ]


def test_seeds_that_differ_in_a_library_that_only_their_plug_in_imports_are_not_pooled():
    folders = runs({"seed": 0, "mode": "mine"}, {"seed": 1, "mode": "mine"}, {"seed": 0, "mode": "sync"})
    for folder, version in zip(folders, "12", strict=False):
        path = folder / "summary.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"libraries": {"fedcav-sim": "0", "cvxpy": version}}))
    assert set(report(*folders).comparison.means["n"]) == {1}


def test_exported_figures_follow_the_tables_and_no_other_file_is_touched():
    folder = report(*runs({"size": 1}, {"size": 20}), out="both").comparison.folder
    (figures := folder / "figures").mkdir()
    for name in ("mine.pdf", "curves.pdf"):
        (figures / name).write_text("mine")
    found = report(folder, figures=True, metrics="time_to_target_s")
    pdf, png = (figures / f"time_to_target_s-by-size.{form}" for form in ("pdf", "png"))
    assert (found.figures, found.comparison.outdated_figures) == (
        [figures / "curves.png", pdf, png],
        [figures / "curves.pdf"],
    )
    pdf.write_text("mine")
    before = png.read_bytes()
    found = write_sweep_report(compare(folder, load_cells(folder)[0], Target(0.1)))  # as a further sweep does
    assert png.read_bytes() != before and found.outdated_figures == [pdf]
    assert f"chart that has gone: {pdf}" in str(found)
    assert png in write_sweep_report(compare(folder, [Cell({}, Path("r0"))])).outdated_figures
    assert [path.read_bytes() == b"mine" for path in sorted(figures.glob("[!.]*"))] == [True, False, True, True, False]


def test_figures_that_cannot_be_redrawn_here_are_named_and_stop_nothing(monkeypatch):
    def refuse():
        raise vega.NoEngineError

    first = report(*runs({"size": 1}, {"size": 20}), figures=True, metrics="time_to_target_s")
    monkeypatch.setattr(vega, "require_engine", refuse)
    assert first.figures[-1] in report(first.page.parent, target_map50=0.1).comparison.outdated_figures


def test_a_rebuild_keeps_what_is_still_true():
    folder = report(*runs({"size": 1}, {"size": 20})).comparison.folder
    (published := folder / "published.csv").touch()
    report(folder, target_map50=0.1)
    assert published.exists()
    compare(folder, load_cells(folder)[0][:1])
    assert not published.exists()


def test_the_choice_of_columns_is_kept_until_it_is_changed():
    folder = report(*runs({"fleet": {"size": 1}}, {"fleet": {"size": 2}}), metrics="lost_share,map50").comparison.folder
    assert report(folder).comparison.main_table().header == ["Fleet size", "Seeds", "Attempts lost (%)", "mAP50"]
    assert r"Fleet size & Pairs & Attempts lost (points) & mAP50 \\" in (folder / "paired.tex").read_text()
    assert len(report(folder, metrics="").comparison.main_metrics) == 6


def test_a_notebook_shows_results_briefly_and_names_stay_text():
    found = report(*runs(*({"mode": name} for name in HOSTILE), names=HOSTILE))
    for shown in (found, found.comparison, found.comparison.paired_table(), load_results("r0")):
        assert len(repr(shown)) < 200
        assert "&lt;/script&gt;&lt;b&gt;x" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    assert found.chart("map50-by-mode")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        report("r0").chart("acuracy")


def test_the_coverage_map_shows_and_names_a_site_far_from_the_roads():
    site = {"name": "market", "link": "rsu", "at_m": [-900, 50]}
    axes = coverage_figure(StaticMap([0, 0, 100, 100], [], [], [], [], [site], [[50, 50, 1]]), 8).axes[0]
    assert axes.get_xlim()[0] < -900 and [text.get_text() for text in axes.texts] == ["market"]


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
        ([one, other], {"metrics": ["lost"]}, "the metric 'lost' is unknown"),
        ([one], {"metrics": "map50"}, "not to one"),
        ([one], {"out": "new"}, "rebuilt in place"),
        ([one], {"target_map50": 0.5}, "not to one"),
        ([one], {"gif": True}, "no map"),
        ([run], {"gif_from_s": 99}, "within the run's 60 s"),
    ]:
        with pytest.raises(InputError, match=message):
            report(*folders, **options)
    assert not Path("runs").exists()
