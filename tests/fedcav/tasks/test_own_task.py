"""A user's own task, through every command."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import fedcav_sim
from fedcav.errors import InputError
from support import run_here

EXAMPLE = f"{Path(__file__).parents[3]}/examples/plugins/task.py:NextPosition"
LINE = """
import numpy as np
lazy import torch
from fedcav.tasks import ArrayDataset, SupervisedTask

class Line(SupervisedTask):
    metrics = {"squared_error": "Squared error"}
    lower_is_better = ("squared_error",)

    def load(self):
        inputs = np.random.default_rng(0).normal(size=(48, 3))
        targets = inputs @ [[1.0], [-2.0], [0.5]] + 3
        return ArrayDataset(inputs[:40], targets[:40], inputs[40:], targets[40:])

    def build(self):
        return torch.nn.Linear(3, 1)

    def loss(self, outputs, targets):
        return (outputs - targets).square().mean()

    def score(self, outputs, targets):
        return {"squared_error": np.square(outputs - targets).mean()}
"""
IDEAL = {"network": "ideal", "fleet": {"size": 4}, "federation": {"rounds": 2}}


def line(change=("", "")):
    Path("line.py").write_text(LINE.replace(*change))
    return IDEAL | {"task": "line.py:Line"}


def test_fedavg_finds_the_line_that_made_the_data():
    keys = {"federation.rounds": 30, "train": {"optimizer": "sgd", "lr0": 0.01, "momentum": 0, "weight_decay": 0}}
    results = fedcav_sim.run(line(), keys | {"train.epochs": 4}, workers=1)
    state = torch.load(results.folder / "weights/last.pt")
    assert [*state["weight"][0], *state["bias"]] == pytest.approx([1, -2, 0.5, 3], abs=0.01)
    assert results.summary["squared_error"] == results.results["squared_error"].iloc[-1] < 1e-4
    written = [path for path in results.folder.iterdir() if path.suffix in (".csv", ".json")]
    assert len(written) > 3 and not [path.name for path in written if "map50" in path.read_text()]


def test_a_module_may_call_view_after_a_convolution():
    module = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(2, 4, 2)
        self.last = torch.nn.Linear(16, 1)

    def forward(self, inputs):
        maps = self.convolution(inputs.repeat(1, 6).reshape(-1, 2, 3, 3))
        return self.last(maps.FLATTEN(len(maps), -1))
"""
    scenario = line(("torch.nn.Linear(3, 1)", "Net()"))
    task = Path("line.py").read_text()
    errors = []
    for call in ("view", "reshape"):
        Path(f"{call}.py").write_text(task + module.replace("FLATTEN", call))
        errors.append(run_here(scenario | {"task": f"{call}.py:Line"}).summary["squared_error"])
    assert errors[0] == pytest.approx(errors[1])


def test_the_example_learns_on_a_city_and_its_timeline_needs_no_training():
    keys = {"task": {"name": EXAMPLE, "tracks": 4000}, "duration_s": 300, "train.epochs": 2}
    trained = fedcav_sim.run("urban_rush", keys, workers=1)
    errors_m = trained.results["error_m"]
    assert errors_m.iloc[-1] < min(2, errors_m.iloc[0])
    assert fedcav_sim.run("urban_rush", keys, train=False).attempts.equals(trained.attempts)
    assert fedcav_sim.check("urban_rush", keys).findings["Data"] == "3,200 training examples; 800 to evaluate on"


def test_modes_can_be_swept():
    modes = ["sync", "async", "buffered", "centralized", "fda", {"name": "hierarchical", "tier": "makers"}]
    done = fedcav_sim.sweep(line(), variants={str(n): {"federation.mode": mode} for n, mode in enumerate(modes)})
    scores = [fedcav_sim.load_results(cell.folder).summary["squared_error"] for cell in done.cells]
    assert len(scores) == len(modes) and np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("federation.algorithm", "moon"),
        ("semi", "fedsto"),
        ("evaluation.stop_map50", 0.5),
        ("data.partition", "route"),
        ("data.partition", "dirichlet"),
    ],
)
def test_what_only_detection_can_do_is_refused_by_its_key(key, value):
    with pytest.raises(InputError, match=key):
        fedcav_sim.run(line(), {key: value}, train=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("return ArrayDataset(", "return ("), "should return an ArrayDataset"),
        (("targets[:40], inputs[40:]", "targets[:39], inputs[40:]"), "as many targets as inputs"),
        (("torch.nn.Linear(3, 1)", "None"), "build() should return a torch module"),
        ((".square().mean()", ".square()"), "loss() should return a scalar"),
        (('return {"squared_error"', 'return {"other"'), "a number for each of squared_error"),
        (("squared_error", "updates"), "its metric `updates`"),
        (('metrics = {"squared_error": "Squared error"}', ""), "should set `metrics`"),
    ],
)
def test_a_mistake_in_a_task_is_named(change, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        fedcav_sim.run(line(change), workers=1)


def test_a_task_may_keep_what_it_learns_of_its_data_and_other_data_gives_another_network():
    task = LINE.replace(
        "        return ArrayDataset", "        targets = targets * np.load('scales.npy')\n        return ArrayDataset"
    )
    task = task.replace(
        "        return ArrayDataset", "        self._mean = targets.mean(0)\n        return ArrayDataset"
    )
    task = task.replace("Linear(3, 1)", "Linear(3, len(self._mean))").replace(
        "    def load", "    _mean = None\n\n    def load"
    )
    Path("line.py").write_text(task)
    for outputs in (2, 3):
        np.save("scales.npy", np.ones(outputs))
        results = run_here(IDEAL | {"task": "line.py:Line"})
        assert results.summary["model_bytes"] == 4 * (3 + 1) * outputs


def test_a_selector_that_meets_a_deadline_which_random_selection_misses_is_not_refused():
    Path("brief.py").write_text(
        "from fedcav_sim.engine.selectors import Selector, Work\n"
        "class Brief(Selector):\n"
        "    def select(self, candidates, count): return {0: Work(epochs=1)}\n"
    )
    keys = {"federation.selection": "brief.py:Brief", "federation.deadline_s": 1, "train.epochs": 100}
    assert run_here(line(), keys).summary["outcomes"] == {"aggregated": 2}


@pytest.mark.parametrize("mode", ["sync", "fda"])
def test_training_that_diverges_is_rejected(mode):
    diverging = line((".square().mean()", ".square().mean() * np.nan"))
    assert run_here(diverging, {"federation.mode": mode}).summary["outcomes"] == {"rejected": 8}
