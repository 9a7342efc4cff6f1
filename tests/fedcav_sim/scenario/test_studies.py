import pandas as pd
import pytest
from scipy import stats

import fedcav_sim
from fedcav.errors import InputError
from fedcav_sim.commands.published import write_published
from fedcav_sim.results.comparison import Cell, compare
from fedcav_sim.scenario.grid import plan_sweep
from fedcav_sim.scenario.shipped import shipped_scenarios
from report_support import write_run
from support import with_a_dataset


@pytest.mark.parametrize("name", shipped_scenarios())
def test_every_cell_of_every_form_is_valid_and_each_published_figure_has_its_cell(name, dataset):
    plan = plan_sweep(name, with_a_dataset(name, dataset))
    is_too_large = name.startswith("studies/") and name != "studies/mob_hierfavg"
    assert not is_too_large or plan.settings.forms.keys() == {"small", "mobile"}
    assert all(
        any(figure.where.items() <= keys.items() for keys, _ in plan.cells) for figure in plan.settings.published
    )
    for form in plan.settings.forms:
        for _, typed in plan_sweep(name, with_a_dataset(name, dataset), forms=[form]).cells:
            scenario = typed.validate()
            assert form != "small" or (scenario.model.weights, scenario.train.imgsz <= 288) == (None, True)
            assert form != "mobile" or not scenario.network.is_ideal


def test_a_study_asks_for_its_dataset():
    with pytest.raises(InputError, match=r"data\.source: is needed"):
        fedcav_sim.sweep("studies/a_kitti")


def test_results_are_printed_beside_the_published_figures_but_never_those_of_a_small_form(dataset):
    grid = {"data.source": dataset, "model.name": "yolov8n", "model.weights": [None], "federation.rounds": 1}
    grid |= {"train.epochs": 1, "train.imgsz": 64, "train.batch": [16, 8], "data.train.max_images": 8}
    done = fedcav_sim.sweep("studies/a_batch", grid, workers=1)
    table = pd.read_csv(done.folder / "published.csv")
    assert (table["published"].tolist(), "comparable only if" in str(done)) == ([0.905, 0.895], True)
    assert table["map50"].tolist() == done.comparison.runs["map50"].round(3).tolist()
    assert "published" not in str(fedcav_sim.sweep("studies/a_batch", grid, forms=["small"], workers=1))


def test_a_published_effect_is_printed_beside_the_paired_interval(tmp_path, dataset):
    finals = {0: [0.30, 0.34, 0.29], 30: [0.41, 0.42, 0.43]}
    cells = [
        Cell(
            {"traffic.speed_mps": speed_mps, "seed": seed}, write_run(tmp_path / f"{speed_mps}-{seed}", [score]).folder
        )
        for speed_mps, scores in finals.items()
        for seed, score in enumerate(scores)
    ]
    compare(tmp_path, cells)
    text = write_published(tmp_path, cells, plan_sweep("studies/mob_hierfavg", {"data.source": dataset}).settings)
    (row,) = pd.read_csv(tmp_path / "published.csv").to_dict("records")
    assert (row["from"], row["to"], row["seeds"]) == (0, 30, 3)
    interval = stats.ttest_rel(finals[30], finals[0]).confidence_interval()
    assert [row["difference"], row["low"], row["high"]] == pytest.approx([0.11, *interval], abs=6e-4)
    assert "up to 15.1 %" in text
