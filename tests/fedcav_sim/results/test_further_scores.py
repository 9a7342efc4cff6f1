"""The mean over the run, the worst group, the row for time 0, and what a comparison could have shown."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fedcav_sim.commands.report import report
from fedcav_sim.results.metrics import Metric
from fedcav_sim.results.scores import further_scores
from fedcav_sim.results.statistics import estimate, sensitivity
from fedcav_sim.results.targets import default_target
from report_support import write_forecasting_run, write_run

SHOWING_IT = ("detectable.md", "detectable.tex", "report.html")


def test_the_mean_follows_time_and_the_worst_group_is_a_large_part_of_the_final_evaluation():
    results = pd.DataFrame({"sim_time_s": [0, 10, 40], "score": [0.2, 0.6, 0.8]})
    rows = [(10, "weather", "fog", 99, 0.0), (10, "weather", "rain", 99, 0.0), (40, "light", "day", 200, 0.1)]
    rows += [(40, "weather", "fog", 29, 0.2), (40, "weather", "rain", 30, 0.5), (40, "weather", "snow", 99, 0.7)]
    rows += [(40, "weather", "hail", 42, np.nan), (40, "district", "east", 99, 0.7), (40, "district", "west", 101, 0.6)]
    slices = pd.DataFrame(rows, columns=["sim_time_s", "attribute", "value", "frames", "score"])
    assert further_scores({"results": results, "slices": slices}, "score", False) == {
        "score_start": 0.2,
        "score_run_mean": (10 * 0.4 + 30 * 0.7) / 40,
        "score_worst_group": 0.5,
        "worst_group": "weather: rain",
    }
    highest = further_scores({"results": results, "slices": slices}, "score", True)
    assert highest["worst_group"] == "weather: snow, district: east"
    assert set(further_scores({"results": results.assign(score=np.nan)}, "score", False).values()) == {None}


@pytest.mark.parametrize("seeds", [2, 5, 20])
def test_simulated_comparisons_find_the_detectable_difference_four_times_in_five(seeds):
    rng = np.random.default_rng(seeds)
    differences = estimate(rng.normal(0, 0.01, seeds))
    found = sensitivity(differences)

    def power(difference, pairs):
        trials = rng.normal(difference, differences.sd, (40_000, pairs))
        return (stats.ttest_1samp(trials, 0, axis=1).pvalue < 0.05).mean()

    def exact_power(pairs):
        return stats.nct.sf(stats.t.ppf(0.975, pairs - 1), pairs - 1, found.smaller / differences.sd * pairs**0.5)

    assert power(found.detectable, seeds) == pytest.approx(0.8, abs=0.01)
    assert found.detectable / 5 <= found.smaller <= found.detectable / 2
    assert exact_power(found.seeds_for_smaller - 1) < 0.8 <= exact_power(found.seeds_for_smaller)


def test_differences_with_no_spread_say_nothing_of_what_is_detectable():
    assert np.isnan([sensitivity(estimate([1.0])), sensitivity(estimate([1.0, 1.0]))]).all()


def runs_from(start, finals):
    """Runs that are scored at 0, 100 and 200 s, and have come half of their way at 100 s."""
    folders = []
    for mode, own in finals.items():
        for seed, final in enumerate(own):
            scores = (start, (start + final) / 2, final)
            scenario = {"seed": seed, "mode": mode}
            run = write_run(Path(f"{mode}{seed}"), scores, scenario=scenario, sim_time_s=[0, 100, 200])
            more = {"map50_run_mean": scores[1], "map50_worst_group": final / 2, "worst_group": "weather: fog"}
            (run.folder / "summary.json").write_text(json.dumps(run.summary | more))
            folders.append(run.folder)
    return folders


def test_a_comparison_says_what_it_could_have_shown_and_pairs_the_further_scores():
    found = report(*runs_from(0.1, {"a": [0.5, 0.6, 0.7], "b": [0.51, 0.62, 0.73]}), out="both")
    paired = pd.read_csv("both/paired.csv").set_index("metric")
    assert paired.loc["map50", "detectable"] == pytest.approx(0.01 * 3.264, rel=1e-3)  # Cohen's d for three pairs
    assert paired.loc["map50", ["smaller", "seeds_for_smaller"]].tolist() == [0.01, 10]
    for name in ("map50_run_mean", "map50_worst_group"):
        assert paired.loc[name, ["mean", "sd"]].tolist() == pytest.approx([0.01, 0.005])
    for text in (str(found), *(Path("both", name).read_text() for name in SHOWING_IT)):
        assert ("0.033" in text, "10 for 0.01" in text) == (True, True)
    assert "mAP50, worst group" in str(report("both", metrics="map50_worst_group"))
    assert "Detectable" not in str(report("both", metrics="updates"))
    assert not Path("both/detectable.md").exists()


def test_a_default_target_lies_beyond_the_score_at_time_0():
    found = report(*runs_from(0.58, {"a": [0.6], "b": [0.62]}), out="both").comparison
    assert found.target.value == pytest.approx(0.58 + 0.9 * 0.04)
    assert found.runs["time_to_target_s"].tolist() == pytest.approx([np.nan, 200], nan_ok=True)
    assert found.curves.query("metric == 'map50' and mode == 'b'")["sim_time_s"].tolist() == [0, 100, 200]
    assert report("both", target=0.5).comparison.runs["time_to_target_s"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("start", "best", "lower_is_better", "target"),
    [(0, 0.6, False, 0.54), (0.53, 0.6, False, 0.593), (900, 2, True, 2.2), (3, 2, True, 2.1), (np.nan, 2, True, 2.2)],
)
def test_the_default_target_is_the_stricter_of_its_two_rules(start, best, lower_is_better, target):
    scores = {"score": Metric("Score", lower_is_better=lower_is_better)}
    assert default_target([best], "score", scores, start).value == target


def test_runs_that_gain_nothing_have_no_default_target():
    found = report(*runs_from(0.58, {"a": [0.55], "b": [0.57]}), out="both")
    assert (found.comparison.target, Path("both/target.md").exists()) == (None, False)
    assert ("no default target" in " ".join(str(found).split()), "Time to target" in str(found)) == (True, False)


def test_a_note_names_only_the_columns_of_its_table():
    runs = [write_forecasting_run(Path(f"run{seed}"), (9.0, 4.0 + seed), seed) for seed in range(2)]
    found = report(*runs, out="both").comparison
    assert "Lower is better for ADE (m)." in found.main_table().note
    assert "Lower" not in found.means_table(["reward", "updates"]).note + Path("both/target.md").read_text()


def test_a_folder_of_format_1_opens_without_what_it_lacks():
    run = write_run(Path("old"))
    (run.folder / "summary.json").write_text(json.dumps(run.summary | {"format_version": 1}))
    page = report("old").page.read_text()
    assert "mAP50 0.300" in page
    assert not any(words in page for words in ("Training loss", "worst group", "mAP50 by vehicle"))
