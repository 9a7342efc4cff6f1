import pandas as pd
import pytest

import fedcav_sim
from fedcav.errors import InputError
from fedcav_sim.scenario.grid import plan_sweep
from fedcav_sim.scenario.shipped import shipped_scenarios
from support import with_a_dataset


@pytest.mark.parametrize("name", shipped_scenarios())
def test_every_cell_of_every_form_is_valid_and_each_published_figure_has_its_cell(name, dataset):
    plan = plan_sweep(name, with_a_dataset(name, dataset))
    assert not name.startswith("studies/") or plan.settings.forms.keys() == {"small", "mobile"}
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
