"""Which differences count as beyond chance, and what a comparison then says."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fedcav_sim.results import estimates
from fedcav_sim.results.comparison import Cell, compare
from fedcav_sim.results.statistics import estimate, holm, p_value
from fedcav_sim.results.verdict import verdict
from report_support import attempt, write_forecasting_run, write_run


def paired(finals):
    """From an array of variants by seeds."""
    runs = [{"variant": f"v{at}", "seed": seed, "score": value} for (at, seed), value in np.ndenumerate(finals)]
    return estimates.paired(runs, ["variant"], ["score"])


def compared(**finals):
    cells = [
        Cell({"variant": name, "seed": seed}, write_run(Path(f"{name}{seed}"), (0.1, final)).folder)
        for name, own in finals.items()
        for seed, final in enumerate(own)
    ]
    return compare(Path("sweep"), cells)


def test_holms_correction_worked_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, np.nan, 0.01]) == pytest.approx([1, np.nan, 0.03], nan_ok=True)


def test_45_variants_are_tested_against_the_first_and_corrected_for_44_tests():
    finals = np.random.default_rng(0).normal(0.5, 0.01, (45, 5))
    finals[7] += 0.2
    table = paired(finals)
    planned = table[table["planned"]]
    assert (len(table), len(planned), set(planned["baseline"])) == (990, 44, {"v0"})
    assert planned["p_holm"].min() == pytest.approx(44 * stats.ttest_rel(finals[7], finals[0]).pvalue)
    assert [row["value"] for row in table.to_dict("records") if estimates.beyond_chance(row)] == ["v7"]


def test_of_equal_variants_one_sweep_in_twenty_at_most_has_any_mark():
    finals = np.random.default_rng(1).normal(size=(10_000, 45, 5))
    p_values = stats.ttest_rel(finals[:, 1:], finals[:, :1], axis=2).pvalue
    assert (p_values.min(axis=1) < 0.05).mean() > 0.5  # without the correction
    assert 0.03 < np.mean([holm(own).min() < 0.05 for own in p_values]) < 0.055


def test_the_rounding_of_floats_is_no_spread_and_so_no_finding():
    assert 0.3 - 0.2 != 0.2 - 0.1
    assert np.isnan(p_value(estimate([0.3 - 0.2, 0.2 - 0.1])))


@pytest.mark.parametrize(
    ("finals", "words", "marks"),
    [
        ({"a": (0.5, 0.6), "b": (0.62, 0.55)}, "from 0.550 to 0.585. No clear difference:", "  "),
        ({"a": (0.5,), "b": (0.9,)}, "No clear difference can be shown", "  "),
        ({"a": (0.5, 0.6), "b": (0.6, 0.7)}, "0.650. Every seed gave the same figure for 1 difference", "  "),
        ({"a": (0.5, 0.6), "b": (0.3, 0.401)}, "Against a, it is clearly lower with b.", " ↓"),
        ({"a": (0.2, 0.3), "b": (0.4, 0.501), "c": (0.7, 0.803)}, "It is best with c, clearly ahead", " ↑↑"),
        (
            {"a": (0.2, 0.3), "b": (0.6, 0.701), "c": (0.59, 0.75)},
            "No clear difference at the top, between c and b",
            " ↑ ",
        ),
    ],
)
def test_the_lead_names_only_what_is_beyond_chance(finals, words, marks):
    found = compared(**finals)
    assert words in verdict(found)
    assert "".join(row[2][0].replace("0", " ") for row in found.main_table().rows) == marks


def test_a_difference_that_would_pass_alone_is_not_marked_among_several():
    found = compared(a=(0.2, 0.3), b=(0.3, 0.406), c=(0.25, 0.28))
    first = found.paired.query("metric == 'map50'").iloc[0]
    assert first["low"] > 0 and first["p_holm"] == pytest.approx(3 * first["p_value"])
    assert "No clear difference:" in verdict(found)
    assert not any("↑" in cell for row in found.paired_table().rows for cell in row)


def test_without_training_the_seeds_limits_are_those_of_the_metric_in_the_lead():
    cells = []
    for name, seed, lost in [("a", 0, 1), ("a", 1, 1), ("b", 0, 2), ("b", 1, 4)]:
        attempts = [attempt(0, index, "deadline" if index < lost else "aggregated") for index in range(5)]
        folder = write_run(Path(f"{name}{seed}"), (None,), attempts).folder
        cells.append(Cell({"variant": name, "seed": seed}, folder))
    found = compare(Path("sweep"), cells)
    assert "share of attempts lost runs from 20.0% to 60.0%. No clear difference:" in verdict(found)
    assert found.detectable_table().header[2] == "Difference in Attempts lost (points)"


def test_settings_that_differ_in_two_keys_are_not_said_to_lack_seeds_alone():
    folder = write_run(Path("run")).folder
    cells = [Cell({"a": value, "b": value, "seed": seed}, folder) for value in (1, 2) for seed in (0, 1)]
    assert "two settings that differ in one key alone" in verdict(compare(Path("sweep"), cells))


def test_the_best_error_is_the_lowest():
    errors_m = {"a": (9.0, 8.0), "b": (3.0, 2.01), "c": (6.0, 5.03)}
    cells = [
        Cell({"variant": name, "seed": seed}, write_forecasting_run(Path(f"{name}{seed}"), (10.0, error_m), seed))
        for name, own in errors_m.items()
        for seed, error_m in enumerate(own)
    ]
    assert "It is best with b" in verdict(compare(Path("sweep"), cells))
