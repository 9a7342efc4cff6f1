"""Reports, comparisons and progress for a task that is not detection, and whose headline metric should be low."""

import json
import re
from math import inf, nan
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fedcav_sim
from fedcav.errors import InputError
from fedcav_sim.cli.display import print_summary
from fedcav_sim.cli.main import app
from fedcav_sim.commands.progress import Status, StatusText
from fedcav_sim.commands.report import report
from fedcav_sim.results.folder import load_results
from report_support import write_forecasting_run, write_run

OF_DETECTION = re.compile(r"mAP|map50|\bAP\b|\bbox(es)?\b|\bimages\b")

LINE = """
import numpy as np
lazy import torch
from fedcav.tasks import ArrayDataset, SupervisedTask

class Line(SupervisedTask):
    metrics = {"mae_m": "Mean error (m)"}
    lower_is_better = ("mae_m",)

    def load(self):
        inputs = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
        return ArrayDataset(inputs, 3 * inputs, inputs, 3 * inputs)

    def build(self):
        return torch.nn.Linear(1, 1)

    def loss(self, outputs, targets):
        return (outputs - targets).square().mean()

    def score(self, outputs, targets):
        return {"mae_m": float(abs(outputs - targets).mean())}
"""
OF_A_LINE = {"task": "line.py:Line", "network": "ideal", "fleet.size": 2, "federation.rounds": 2}


def markup(page):
    return page.read_text().partition("<body>")[2].partition("<script")[0]


@pytest.fixture
def runs():
    errors_m = {"slow": [(9.0, 6.0, 4.0), (9.0, 7.0, 5.0)], "fast": [(9.0, 2.5, 1.5), (9.0, 3.0, 2.5)]}
    return [
        write_forecasting_run(Path(f"{mode}{seed}"), own, seed, mode=mode)
        for mode, both in errors_m.items()
        for seed, own in enumerate(both)
    ]


def test_a_run_is_reported_by_its_own_metrics(runs, capsys):
    found = report(runs[0], figures=True)
    assert "The final model has ADE (m) 4 and Reward -8 on 10 examples." in found.result
    assert "<dt>ADE (m)</dt><dd>4</dd>" in markup(found.page)
    assert {"ade_m-over-time.pdf", "reward-over-time.png"} <= {path.name for path in found.figures}
    chart = found.chart("ade_m-over-time")
    assert ([row["y"] for row in chart.spec["data"]["values"]], chart.note) == ([9, 6, 4], "Lower is better.")
    print_summary(load_results(runs[0]))
    printed = capsys.readouterr().out
    assert "24 examples trained" in printed
    assert not OF_DETECTION.search(markup(found.page) + printed)


def test_the_default_target_lies_above_the_lowest_mean_and_is_reached_from_above(runs):
    found = report(*runs, out="all").comparison
    assert found.means.query("metric == 'ade_m'")["mean"].tolist() == [4.5, 2]
    assert found.paired.query("metric == 'ade_m'")["mean"].tolist() == [-2.5]
    assert found.runs["target_ade_m"].tolist() == [2.2] * 4
    assert found.runs["reached_target"].tolist() == [False, False, True, False]
    assert found.main_table().header[:3] == ["Mode", "Seeds", "ADE (m)"]
    assert "Lower is better for ADE (m). The target is ADE (m) 2.2, 110% of the best mean" in found.main_table().note
    assert "The mean final ADE (m) runs from 2 to 4.5." in markup(Path("all/report.html"))
    written = [path.read_text() for path in Path("all").glob("*.*") if path.suffix != ".html"]
    assert not OF_DETECTION.search("".join([*written, markup(Path("all/report.html"))]))


def test_a_target_and_metrics_from_the_command_line_are_kept(runs):
    arguments = ["report", *map(str, runs), "--out", "all", "--target", "6", "--metrics", "reward,time_to_target_s"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    found = report("all", figures=True)
    assert found.comparison.runs["time_to_target_s"].tolist() == [200, 300, 200, 200]
    assert found.comparison.main_table().header[2:] == ["Reward", "Time to target (s)"]
    assert Path("all/figures/reward-by-mode.pdf") in found.figures


def test_a_curve_below_zero_stays_on_its_chart():
    runs = [write_forecasting_run(Path(f"r{seed}"), (1.0, -3.0 - seed), seed) for seed in (0, 1)]
    found = report(*runs)
    assert found.comparison.target.value == -3.15
    assert not any("scale" in layer["encoding"]["y"] for layer in found.chart("curves").spec["layer"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("last_m", "shown"), [(inf, "inf"), (nan, "4.00 (n = 1)"), (None, "4.00 (n = 1)")])
def test_a_run_that_diverged_still_has_a_page_and_a_row(runs, last_m, shown):
    diverged = write_forecasting_run(Path("diverged"), (9.0, last_m), seed=1, mode="slow")
    assert report(diverged).page.is_file()
    table = report(runs[0], diverged, *runs[2:]).comparison.main_table()
    assert table.rows[0][:3] == ["slow", "2", shown]


def test_runs_of_two_tasks_each_keep_their_own_metrics(runs):
    found = report(runs[0], write_run(Path("detector"), scenario={"seed": 0, "mode": "other"}).folder).comparison
    assert [row[2:4] for row in found.means_table(["ade_m", "map50"]).rows] == [["4", "–"], ["–", "0.300"]]


def test_what_does_not_suit_the_task_is_refused_before_anything_is_written(runs):
    for options, message in [
        ({"target_map50": 0.5}, "these runs have ade_m, reward. Use --target"),
        ({"target": 1, "target_map50": 0.5}, "not both"),
        ({"target": nan}, "a finite number"),
        ({"metrics": "ade"}, "Did you mean 'ade_m'"),
    ]:
        with pytest.raises(InputError, match=message):
            report(*runs, **options)
    path = runs[0] / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"lower_is_better": []}))
    with pytest.raises(InputError, match="a lower ade_m is better in only some"):
        report(*runs)
    assert not Path("runs").exists()


def test_a_sweep_of_a_users_task_compares_its_metric_and_mirrors_it():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    Path("line.py").write_text(LINE)
    done = fedcav_sim.sweep(OF_A_LINE, {"seed": [0, 1]}, target=9, workers=1, device="cpu", track=["tensorboard"])
    finals = [load_results(cell.folder).summary["mae_m"] for cell in done.cells]
    assert done.comparison.means.query("metric == 'mae_m'")["mean"].tolist() == [pytest.approx(sum(finals) / 2)]
    assert done.comparison.runs["reached_target"].all()
    assert not OF_DETECTION.search(str(done) + markup(done.folder / "report.html"))
    events = EventAccumulator(str(done.cells[0].folder / "tensorboard"), {"tensors": 0}).Reload().Tensors("mae_m")
    assert events[-1].tensor_proto.float_val[0] == pytest.approx(finals[0], abs=1e-5)


def test_a_sweep_refuses_a_target_or_a_metric_that_it_could_not_report_before_it_runs():
    Path("line.py").write_text(LINE)
    with pytest.raises(InputError, match="these runs have mae_m"):
        fedcav_sim.sweep(OF_A_LINE, target_map50=0.5)
    Path("other.py").write_text(LINE.replace("mae_m", "error"))
    with pytest.raises(InputError, match="'error'"):
        fedcav_sim.sweep(OF_A_LINE | {"task": "other.py:Line"})
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("scores", "shown"), [({"ade_m": 12.3456, "reward": 1}, "ade_m 12.35"), ({"map50": 0.3}, "mAP50 0.300")]
)
def test_progress_shows_the_headline_metric(scores, shown):
    assert StatusText()(Status("running", 0.5, scores=scores)) == [f" 50%  running  {shown}"]
