"""Client rules, through the real trainer and learner, on a model of one weight whose loss is a (w - c)²."""

from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import torch

from fedcav.algorithms import ALGORITHMS
from fedcav.attacks.faults import Faults
from fedcav.data.frames import Frame
from fedcav.detectors.base import Detector, Model, Output
from fedcav.layout import TensorInfo
from fedcav.runtime.backend import Job
from fedcav.runtime.pool import Inline
from fedcav.runtime.real_training import RealTraining
from fedcav.runtime.specs import JobSpec, TrainingConfig
from fedcav.semi.orthogonality import departure
from fedcav.semi.settings import SemiSettings
from fedcav.semi.teacher import Teacher, tally
from fedcav.settings import TrainSettings
from fedcav.store import read_arrays, read_weights
from fedcav.tasks.detection import Detection
from fedcav.training.network import ModelCard
from fedcav.training.trainer import Trainer

CARD = ModelCard((TensorInfo("w", (1,), "bias", "head"),), 0, 0)
PLAIN = {"optimizer": "sgd", "lr0": 0.1, "lrf": 1, "momentum": 0, "clip_norm": None, "batch": 1, "precision": "fp32"}
PLAIN |= {"scale": 0, "translate": 0, "fliplr": 0}
DRIFT = [(0.5, 0), (1.5, 4)]


class Bowl(Detector):
    """An image's one box holds a as its left and c as its top."""

    def __init__(self):
        self.module = torch.nn.ParameterDict({"w": torch.nn.Parameter(torch.zeros(1))})

    def part_of(self, name):
        return "head"

    def forward(self, images):
        return Output([], [], None)

    def loss(self, output, batch, progress):
        return (batch.targets[:, 0, 1] * (self.module["w"] - batch.targets[:, 0, 2]) ** 2).sum()

    detect = export = None


class BowlModel(Model):
    def build(self, classes):
        return Bowl()


def frame(a, c):
    return Frame(np.zeros((16, 16, 3), np.uint8), np.array([[0, a, c, 16, 16, 1]], np.float32))


def federate(name, clients, steps, rounds=1, attending=lambda _: slice(None), order=None, train=None, **options):
    settings = TrainSettings(**PLAIN | {"epochs": steps} | (train or {}))
    with closing(Inline()) as pool:
        config = TrainingConfig(Detection(BowlModel(), ("a",)), settings, 0, "cpu", ALGORITHMS[name](**options))
        backend = RealTraining(config, CARD, len(clients), None, pool, Path(mkdtemp(dir=".")))
        for number in range(rounds):
            jobs = []
            for client, bowls in enumerate(clients):
                frames = [frame(*bowl) for bowl in np.reshape(bowls, (-1, 2))]
                fields = {"client": client, "images": len(frames), "train": settings, "progress": (0, 0), "seed": 0}
                jobs.append(Job(JobSpec(**fields | (order or {})), backend.latest, frames.copy))
            backend.aggregate(jobs[attending(number)])
        backend.finish()
    return read_weights(backend.latest.path).item(), backend


@pytest.mark.parametrize(
    ("name", "options", "settled"), [("fedavg", {}, 2.3948), ("scaffold", {}, 3), ("feddyn", {"alpha": 1}, 3)]
)
def test_drift_is_left_by_fedavg_and_removed_by_its_cures(name, options, settled):
    assert federate(name, DRIFT, 10, 30, **options)[0] == pytest.approx(settled, abs=1e-3)


def test_one_full_batch_step_equals_centralised_descent():
    bowls = [(1, 1), (2, 3), (1, 5), (3, 2)]
    # The loss is a sum over the batch, so each client's rate is that of the mean when the batches are equal.
    assert federate("fedavg", [bowls[:2], bowls[2:]], 1, train={"batch": 2, "lr0": 0.05})[0] == pytest.approx(
        0.1 * np.mean([2 * a * c for a, c in bowls])
    )


def test_fedprox_pulls_towards_the_global_model():
    def weight(steps, mu):
        return federate("fedprox", [(0.5, 1)], steps, mu=mu)[0]

    assert (weight(2, 1), weight(2, 0), weight(1, 1)) == pytest.approx((0.18, 0.19, 0.1))


def test_fednova_removes_the_bias_of_unequal_steps():
    clients, train = [[(0.5, 0)], [(0.5, 4)] * 3], {"lr0": 0.001, "momentum": 0.5}
    # The loss weighted by images has its gradient at 0 equal to -3, and the mean work multiplies it.
    work = np.average([1.5, 5.125], weights=[1, 3])
    assert federate("fednova", clients, 1, train=train)[0] == pytest.approx(0.001 * 3 * work, rel=0.01)


def test_scaffold_starts_as_fedavg_and_keeps_the_mean_of_all_controls():
    assert federate("scaffold", DRIFT, 10)[0] == pytest.approx(federate("fedavg", DRIFT, 10)[0])
    _, backend = federate("scaffold", [*DRIFT, (1, 2), (1, 9)], 3, 4, lambda number: slice(number % 2, 2 + number % 2))
    controls = [read_arrays(state.path)["control"].item() for state in backend._client_states.values()]
    assert read_arrays(backend.latest.path)["control"].item() == pytest.approx(sum(controls) / 4, rel=1e-5)


def test_faulty_updates_and_the_hardest_images():
    assert federate("fedavg", [(0.5, 1)], 1, order={"attack": Faults(kind="reversed", strength=3).as_attack()})[
        0
    ] == pytest.approx(-0.3)
    assert federate("fedavg", [(0.5, 1)], 1, order={"attack": Faults(kind="nan").as_attack()})[0] == 0
    assert federate("fedavg", [[(0.5, 1), (0.5, 7), (0.5, 2)]], 1, order={"images": 1})[0] == pytest.approx(0.7)
    boxes = np.tile([1.0, 0, 0, 5, 5, 1], (3000, 1))
    labels = Detection(BowlModel(), ("a", "b", "c")).mislabelled([Frame(None, boxes)], 0.3, 0)[0].boxes[:, 0]
    assert np.bincount(labels.astype(int)) / 3000 == pytest.approx([0.15, 0.7, 0.15], abs=0.03)


def test_moons_term():
    moon, (x, y) = ALGORITHMS["moon"](mu=2), torch.eye(2)[:, None]
    own = torch.tensor([[0.6, 0.8]], requires_grad=True)
    assert moon.term(x, x, y).item() == pytest.approx(2 * 0.126928, rel=1e-5)
    assert moon.term(own, y, y).item() == pytest.approx(2 * np.log(2))
    assert torch.autograd.grad(moon.term(own, y, y), own)[0].abs().max() < 1e-7


@pytest.mark.parametrize(("decay", "after"), [(1, 0), (0, 1), (0.9, 1 - 0.9**5)])
def test_the_teacher_is_a_moving_average(decay, after):
    teacher = Teacher(
        Trainer(Detection(BowlModel(), ("a",)).build_network, 0, "cpu"),
        SemiSettings(teacher_decay=decay),
        np.zeros(1, np.float32),
    )
    for _ in range(5):
        teacher.follow(torch.ones(1))
    assert teacher.state["teacher"][0].item() == pytest.approx(after)


def test_pseudo_labels_are_tallied_once_for_each_true_box():
    true = np.float32([[0, 0, 0, 10, 10], [1, 20, 0, 30, 10], [-1, 0, 0, 0, 0]])
    sure = [[0, 0, 0, 10, 9, 1, 1], [0, 1, 0, 10, 10, 1, 1], [0, 20, 0, 30, 10, 1, 1]]
    made = np.float32([*sure, [1, 20, 0, 30, 10, 1, 0.2]])
    assert tally(made, true).tolist() == [3, 1, 2]


def test_the_orthogonality_penalty_is_the_sum_of_two_spectral_norms():
    torch.manual_seed(0)
    matrix = torch.randn(4, 9)
    exact = sum(
        torch.linalg.matrix_norm(gram - torch.eye(len(gram)), 2) for gram in (matrix @ matrix.T, matrix.T @ matrix)
    )
    assert departure(torch.diag(torch.tensor([2.0, 1]))).item() == pytest.approx(6)
    assert departure(matrix, 60).item() == pytest.approx(exact.item(), rel=1e-3)
