"""Image classification, with every method and through every command."""

import re
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import datasets, transforms

import fedcav_sim
from classification_support import write_class_folders, write_idx
from fedcav.algorithms import ALGORITHMS
from fedcav.codecs import CODECS
from fedcav.errors import InputError
from fedcav.runtime.journal import Journal
from fedcav.runtime.pool import Inline
from fedcav.runtime.real_training import RealTraining
from fedcav.store import read_weights
from fedcav_sim.scenario.loader import scenario_yaml
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Simulation
from support import run_here

METHODS = {
    **{name: {"federation.algorithm": name} for name in ALGORITHMS.keys() - {"aha", "flower", "fedavg"}},
    "krum": {"federation.algorithm": {"name": "krum", "faulty": 0}},
    "fedasync": {"federation.mode": "async"},
    "fedbuff": {"federation.mode": {"name": "buffered", "size": 2}},
    **{name: {"federation.codec": name} for name in CODECS.keys() - {"fp32"}},
    "hierarchical": {"federation.mode": {"name": "hierarchical", "tier": "makers"}},
    "fda": {"federation.mode": {"name": "fda", "most_checks": 2, "threshold": 1e9}},
    "gossip": {"federation.mode": "gossip"},
    "centralized": {"federation.mode": "centralized"},
    **{name: {"federation.selection": name, "fleet.size": 4} for name in ("oort", "power_of_choice")},
    "hardest": {"train.pick": "hardest", "train.max_images": 8},
    "wrong labels": {"fleet.faults": {"share": 0.4, "kind": "labels"}},
    "resolutions": {"fleet.work": {"0": {"imgsz": 24}}},
}


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("colours"))


@pytest.fixture
def tiny(colours):
    return {
        "data": {"source": colours},
        "network": "ideal",
        "fleet": {"size": 3},
        "model": {"width": 4},
        "train": {"batch": 8},
        "federation": {"rounds": 2, "clients_per_round": 3},
        "evaluation": {"every_s": 1e5},
    }


def final_weights(scenario, overrides, folder):
    with closing(Inline()) as pool:
        inputs = ScenarioInputs(fedcav_sim.load_scenario(scenario, overrides), pool)
        Path(folder).mkdir()
        backend = RealTraining(
            inputs.config, inputs.card, inputs.vehicles, inputs.data.test_examples, pool, Path(folder)
        )
        simulation = Simulation(inputs, backend, replay=False)
        simulation.finish()
        assert simulation.testbed.log.outcomes["aggregated"] and "rejected" not in simulation.testbed.log.outcomes
        return read_weights(backend.final())


def test_every_method_trains_and_changes_what_fedavg_would_give(tiny, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # each new run would spend most of its time on it
    fedavg = final_weights(tiny, {}, "fedavg")
    weights = {name: final_weights(tiny, keys, name) for name, keys in METHODS.items()}
    assert all(np.isfinite(own).all() for own in weights.values())
    alike = {name for name, own in weights.items() if np.array_equal(own, fedavg)}
    assert alike <= {"contact", "fednova", "trimmed_mean"}  # with equal clients, they are FedAvg


def test_a_run_learns_and_its_accuracy_is_that_of_the_exported_model(tiny, colours):
    results = run_here(tiny, {"federation.rounds": 6, "train.lr0": 0.03, "data.partition": {"alpha": 5}})
    task = ScenarioInputs(fedcav_sim.load_scenario(results.folder)).data.task
    module = task.model.build(task.problem).eval()
    module.load_state_dict(torch.load(results.folder / "weights/last.pt"))
    normalised = transforms.Compose([transforms.ToTensor(), transforms.Normalize(task.model.mean, task.model.std)])
    right = [module(x[None]).argmax().item() == y for x, y in datasets.ImageFolder(colours / "test", normalised)]
    assert results.results["accuracy"].iloc[0] < 0.7 < results.summary["accuracy"] == pytest.approx(np.mean(right))
    assert results.final_classes["accuracy"].tolist() == pytest.approx(np.reshape(right, (3, -1)).mean(1))
    page = (results.folder / "report.html").read_text().partition("<body>")[2].partition("<script")[0]
    assert "Accuracy by class" in page and "data:image/jpeg" in page and not re.search(r"mAP|\bboxes\b", page)


def test_a_killed_run_resumes_to_the_same_weights_and_the_timeline_needs_no_training(tiny, monkeypatch):
    keys = {"federation.algorithm": "moon", "model.pretrain": {"frames": 6, "epochs": 1}}
    whole = run_here(tiny, keys)
    write = Journal.write
    calls = iter(range(5))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Journal, "write", lambda *given: write(*given) if next(calls, None) is not None else 1 / 0)
        run_here(tiny, keys, "killed")
    assert run_here(tiny, keys, "killed").summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert run_here(tiny, keys, train=False).attempts.equals(whole.attempts)


def test_the_data_sets_the_task_and_the_defaults(colours, tmp_path, dataset):
    def chosen(source, **more):
        scenario = fedcav_sim.load_scenario({"data": {"source": source}, **more})
        Path("stored.yaml").write_text(scenario_yaml(scenario))
        assert scenario_yaml(fedcav_sim.load_scenario("stored.yaml")) == scenario_yaml(scenario)
        return scenario.model.name, scenario.train.imgsz, scenario.train.fliplr

    assert chosen(colours) == ("cnn", 16, 0.5)
    assert fedcav_sim.load_scenario("stored.yaml", {"model.name": "resnet8"}).model.name == "resnet8"
    assert chosen(write_idx(tmp_path / "digits"), model="ResNet18") == ("resnet18", 28, 0)
    assert chosen(dataset) == ("yolov8n", 192, 0.5)
    (write_class_folders(tmp_path / "named") / "names.json").write_text("{}")
    assert chosen(tmp_path / "named", task="classification", train={"imgsz": 20}) == ("cnn", 20, 0.5)


def test_a_larger_model_can_be_charged_for(tiny):
    inputs = ScenarioInputs(fedcav_sim.load_scenario(tiny, {"train.charged_model": "resnet20"}), Inline())
    assert inputs.trained_card.parameters < 40_000 < 270_000 < inputs.card.parameters


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"federation.algorithm": "aha", "data.server.frames": 3}, "federation.algorithm: this choice is for object"),
        ({"data.partition": "route"}, "data.partition: this choice is for object detection"),
        ({"data.test.where": {"light": "day"}}, "data.test.where: this choice is for object detection"),
        ({"data.source": "camera", "model.name": "cnn"}, "cnn classifies images, so it needs the path"),
        ({"train.charged_model": "yolov8n"}, "'yolov8n' is no built-in classifier"),
        ({"model": "yolov8n"}, "yolov8n detects objects, but data.source has no boxes"),
        ({"model.freeze": "neck"}, "freeze should be `backbone` or `classifier`"),
    ],
)
def test_what_is_for_detection_is_refused(tiny, keys, message):
    with pytest.raises(InputError, match=message):
        _ = ScenarioInputs(fedcav_sim.load_scenario(tiny, keys)).dataset


@pytest.mark.parametrize("imgsz", [32, 100])
def test_a_detector_still_needs_its_sizes(imgsz):
    with pytest.raises(InputError, match="needs a multiple of 32, 64 or more"):
        fedcav_sim.load_scenario("urban_rush", {"train.imgsz": imgsz})


def test_the_defaults_learn_real_cifar(real_data, tmp_path):
    with tarfile.open(real_data / "images/cifar10_sample.tar.xz") as archive:
        archive.extractall(tmp_path / "cifar", (one for one in archive if one.name[-8:] < "0080.jpg"), filter="data")
    keys = {"data.source": tmp_path / "cifar", "fleet.size": 2, "data.partition": "iid", "federation.rounds": 3}
    assert run_here("cifar_fedavg", keys | {"evaluation.every_s": 1e5}).summary["accuracy"] > 0.25
