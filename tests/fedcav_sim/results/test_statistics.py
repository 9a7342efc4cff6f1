import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fedcav.errors import InputError
from fedcav_sim.commands.report import report
from fedcav_sim.results.comparison import Cell, compare, load_cells
from fedcav_sim.results.folder import read_table
from fedcav_sim.results.labels import labels
from fedcav_sim.results.statistics import estimate, jain, p_value
from fedcav_sim.results.targets import Target
from fedcav_sim.results.typeset import Table
from report_support import HOSTILE, attempt, write_run


def cell(root, keys, scores=(0.1, 0.2, 0.3), **options):
    return Cell(keys, write_run(root / f"cell{len(list(root.glob('cell*')))}", scores, **options).folder)


def only(table, **wanted):
    (row,) = [row for row in table.to_dict("records") if all(row[name] == value for name, value in wanted.items())]
    return row


@pytest.mark.parametrize("count", [2, 3, 10, 200])
def test_intervals_and_tests_are_scipys(count):
    values = np.random.default_rng(count).normal(0.3, 1, count)
    found, expected = estimate(values), stats.ttest_1samp(values, 0)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval(0.95)))
    assert p_value(found) == pytest.approx(expected.pvalue)


def test_one_seed_has_no_interval_and_equal_seeds_have_no_test():
    assert estimate([0.4, np.nan])[:2] == (1, 0.4)
    assert np.isnan([estimate([0.4]).low, estimate([]).mean, p_value(estimate([0.1] * 3))]).all()
    assert estimate([0.1] * 3) == (3, 0.1, 0, 0.1, 0.1)


def test_jains_index():
    assert [jain([3, 3, 3]), jain([5, 0, 0, 0]), jain([1, 2, 3])] == pytest.approx([1, 1 / 4, 36 / 42])
    assert np.isnan(jain([0, 0]))


def test_means_and_paired_differences_pair_by_seed_whatever_the_order(tmp_path):
    finals = np.random.default_rng(0).uniform(0.3, 0.6, (2, 2, 3)).round(6)
    cells = [
        cell(tmp_path, {"fleet.size": size, "federation.mode": mode, "seed": seed}, (0.1, finals[i, j, seed]))
        for i, size in enumerate((25, 100))
        for j, mode in enumerate(("sync", "async"))
        for seed in ((0, 1, 2), (2, 0, 1))[j]
    ]
    found = compare(tmp_path, cells)
    means, paired = (read_table(tmp_path / f"{name}.csv") for name in ("means", "paired"))
    row = only(means, metric="map50", **{"fleet.size": 100, "federation.mode": "sync"})
    assert (row["low"], row["high"]) == pytest.approx(stats.t.interval(0.95, 2, row["mean"], stats.sem(finals[1, 0])))
    assert row["mean"] == pytest.approx(finals[1, 0].mean())
    assert f"{row['mean']:.3f} ± {row['high'] - row['mean']:.3f}" in str(found)
    for wanted, expected in [
        ({"value": "async", "baseline": "sync", "fleet.size": 25}, stats.ttest_rel(finals[0, 1], finals[0, 0])),
        ({"value": "100", "baseline": "25", "federation.mode": "async"}, stats.ttest_rel(finals[1, 1], finals[0, 1])),
    ]:
        row = only(paired, metric="map50", **wanted)
        assert (row["low"], row["high"], row["p_value"]) == pytest.approx(
            (*expected.confidence_interval(), expected.pvalue)
        )
    assert found.target.value == pytest.approx(0.9 * finals.mean(axis=2).max(), abs=5e-4)
    first = found.runs.iloc[0]
    assert (first["lost_share"], first["wasted_bytes"], first["wasted_j"]) == (0.25, 3e6, 30)
    assert first["fairness"] == pytest.approx(9 / 20)


def test_an_attempt_under_way_at_the_end_is_on_neither_side_of_the_lost_share(tmp_path):
    outcomes = ["aggregated"] * 3 + ["deadline"] + ["run_ended"] * 2
    some = cell(tmp_path, {"seed": 0}, attempts=[attempt(0, 0, outcome) for outcome in outcomes])
    none = cell(tmp_path, {"seed": 1}, attempts=[attempt(0, 0, "run_ended")])
    runs = compare(tmp_path, [some, none]).runs
    assert runs["lost_share"].tolist() == pytest.approx([0.25, np.nan], nan_ok=True)
    assert runs["outcomes.run_ended"].tolist() == [2, 1]
    found = report(some.folder)
    assert "lost 1 of 4 attempts (25%), with 2 more under way at the end." in found.result
    assert '<dd>25%</dd><dd class="quiet">most often deadline' in found.page.read_text()
    assert "Attempts lost" not in report(none.folder).page.read_text()


def test_a_run_that_misses_the_target_is_counted_and_never_dropped(tmp_path):
    scores = {("a", 0): (0.5, 0.6, 0.7), ("a", 1): (0.1, 0.5, 0.4), ("b", 0): (0.6, 0.6, 0.6), ("b", 1): (0, 0, 0.4)}
    cells = [cell(tmp_path, {"variant": name, "seed": seed}, own) for (name, seed), own in scores.items()]
    found = compare(tmp_path, cells, Target(0.5))
    assert found.runs["reached_target"].tolist() == [True, True, True, False]
    costs = ("time_to_target_s", "bytes_to_target", "energy_to_target_j")
    assert [only(found.means, variant="a", metric=name)["mean"] for name in costs] == [150, 3e6, 75]
    short, pair = only(found.means, variant="b", metric=costs[0]), only(found.paired, metric=costs[0])
    assert (short["n"], short["missed"], short["at_least"], pair["n"], pair["missed"]) == (2, 1, 200, 2, 1)
    assert np.isnan([short["mean"], pair["mean"]]).all()
    assert "≥ 200 (1/2 reached)" in str(found)
    assert r"$\geq$ 200 (1/2 reached)" in (tmp_path / "means.tex").read_text()


def test_curves_join_each_runs_evaluations_and_hold_its_last(tmp_path):
    cells = [cell(tmp_path, {"seed": 0}, (0.1, 0.3)), cell(tmp_path, {"seed": 1}, (0.2, 0.6), every_s=150.0)]
    curve = compare(tmp_path, cells).curves.query("metric == 'map50'")
    assert curve["sim_time_s"].tolist() == [150, 200, 300]
    assert curve["mean"].tolist() == pytest.approx([(0.2 + 0.2) / 2, (0.3 + 0.2 + 0.4 / 3) / 2, (0.3 + 0.6) / 2])


def test_seeds_on_one_line_give_that_line_wherever_each_was_evaluated(tmp_path):
    times_s = [[0, 100, 200, 300, 400], [0, 130, 260, 390, 400], [0, 70, 140, 350, 400]]
    cells = [
        cell(tmp_path, {"seed": seed}, [time_s / 1000 for time_s in own_s], sim_time_s=own_s)
        for seed, own_s in enumerate(times_s)
    ]
    curve = compare(tmp_path, cells).curves.query("metric == 'map50'")
    for column in ("low", "mean", "high"):
        assert curve[column].tolist() == pytest.approx((curve["sim_time_s"] / 1000).tolist())


def test_failed_untrained_and_odd_cells(tmp_path):
    cells = [
        cell(tmp_path, {"deadline_s": None, "seed": 0}, (None,)),
        Cell({"deadline_s": None, "seed": 1}, tmp_path / "gone", "=out of memory"),
        cell(tmp_path, {"deadline_s": {"a": [1]}, "seed": 1}, (None,), attempts=[]),
    ]
    found = compare(tmp_path, cells)
    runs = pd.read_csv(tmp_path / "runs.csv", keep_default_na=False)
    assert runs["status"].tolist() == ["done", "failed", "done"]
    assert (runs["error"][1], runs["deadline_s"].tolist()) == ("'=out of memory", ["null", "null", "{a: [1]}"])
    assert "1 (1 failed)" in str(found)
    assert "mAP" not in str(found)
    assert found.paired["n"].sum() == 0
    assert "0 (1 failed)" in str(compare(tmp_path, cells[1:2]))


def test_a_moved_folder_rebuilds_the_same_files(tmp_path):
    root = tmp_path / "sweep"
    compare(root, [cell(root, {"variant": name, "seed": seed}) for name in HOSTILE for seed in (0, 1)], Target(0.15))
    report(root)
    before = {path.name: path.read_bytes() for path in root.glob("*.*")}
    moved = shutil.move(root, tmp_path / "elsewhere" / "sweep")
    report(moved)
    assert {path.name: path.read_bytes() for path in moved.glob("*.*")} == before
    assert set(pd.read_csv(moved / "means.csv")["variant"]) == {"</script><b>x", "'=1+1"}


def test_text_stays_text_in_markdown_and_latex():
    table = Table(["a_b"], [["<b>|*x*\n_y_"], ["[1] 5% \\input{x} & $"]])
    assert table.markdown().splitlines()[:3] == ["| a_b |", "| --- |", r"| \<b\>\|\*x\* \_y\_ |"]
    assert r"$\mu$ -{}-x \\" in Table(["a"], [["μ --x"]]).latex().splitlines()
    assert r"{[}1] 5\% \textbackslash{}input\{x\} \& \$ \\" in table.latex().splitlines()


def test_a_wide_latex_table_is_split_and_each_part_repeats_the_labels():
    lines = Table(["Key", *"ABCDEF"], [["name", *(digit * 20 for digit in "123456")]]).latex().splitlines()
    assert [line for line in lines if line.startswith("Key")] == [r"Key & A & B & C \\", r"Key & D & E & F \\"]


def test_a_plug_in_goes_by_its_class_where_that_is_unambiguous():
    assert labels(["random", {"name": "/a/mine.py:Slow", "weight": 0.5}]) == ["random", "Slow (weight: 0.5)"]
    assert labels(["/a/one.py:Slow", "/a/two.py:Slow", "Slow"]) == ["one.py:Slow", "two.py:Slow", "Slow"]
    assert labels(["/a/one.py:Slow", "/b/one.py:Slow"]) == ["/a/one.py:Slow", "/b/one.py:Slow"]


def test_mistakes_are_named(tmp_path):
    one, other = cell(tmp_path, {"seed": 0}), cell(tmp_path, {"seed": 0})
    with pytest.raises(InputError, match=r"cell0.*cell1: have the same keys \(seed=0\)"):
        compare(tmp_path, [one, other])
    with pytest.raises(InputError, match="at most 1, not 50"):
        compare(tmp_path, [one], Target(50))
    with pytest.raises(InputError, match=r"nowhere: has no summary\.json"):
        compare(tmp_path, [Cell({}, tmp_path / "nowhere")])
    (tmp_path / "comparison.json").write_text("[]")
    with pytest.raises(InputError, match=r"comparison\.json: is not a list of cells"):
        load_cells(tmp_path)
