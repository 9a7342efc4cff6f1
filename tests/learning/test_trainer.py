import os
import signal
from contextlib import closing

import numpy as np
import pytest
import torch

from fedcav.data.frames import StoredFrames
from fedcav.data.yolo import read_yolo
from fedcav.detectors.yolo import Yolo
from fedcav.errors import FedcavError
from fedcav.settings import TrainSettings
from fedcav.training.optimizers import orthogonalise
from fedcav.training.pool import Pool
from fedcav.training.trainer import Trainer


@pytest.fixture(scope="module")
def frames(dataset):
    return read_yolo(dataset).decode("train", (64, 96))


@pytest.fixture(scope="module")
def trainer():
    return Trainer(Yolo(name="yolov8n"), ["square", "disc"], 0, "cpu")


def first(frames, count):
    return StoredFrames(frames.folder, np.arange(count))


def test_the_card_has_yolov8ns_published_size_and_cost():
    card = Trainer(Yolo(name="yolov8n"), list(map(str, range(80))), 0, "cpu").card((640, 640))
    assert card.parameters == 3_157_184  # Ultralytics' count of gradients
    assert card.forward_flops == pytest.approx(8.7e9, rel=0.01)


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_a_job_depends_on_its_arguments_alone(trainer, frames, optimizer):
    start, settings = trainer.weights(), TrainSettings(optimizer=optimizer)

    def job(seed, settings=settings):
        trainer.load(start)
        trainer.train(first(frames, 16), settings, (0, 0), seed)
        return trainer.weights()

    once, other = job(1), job(2)
    trainer.detect(first(frames, 2))
    assert np.array_equal(trainer.weights(), other)
    assert np.array_equal(job(1), once)
    assert not np.array_equal(other, once)
    parameters = trainer.card((64, 96)).parameters
    assert np.array_equal(job(1, TrainSettings(optimizer=optimizer, lr0=0))[:parameters], start[:parameters])


@pytest.mark.parametrize("count", [1, 17])
def test_every_image_is_used_in_every_epoch(trainer, frames, count):
    asked = []

    class Watched(list):
        def __getitem__(self, index):
            asked.append(index)
            return frames[index]

    trainer.train(Watched(range(count)), TrainSettings(batch=16, epochs=2), (0, 0), 0)
    assert sorted(asked) == sorted([*range(count)] * 2)
    assert np.isfinite(trainer.weights()).all()


@pytest.mark.parametrize("name", ["yolov5n", "yolo11n", "yolo26n", "yolov3-tiny", "yolov5n6u"])
def test_other_families_train_and_detect(dataset, name):
    frames, trainer = (
        first(read_yolo(dataset).decode("train", (128, 128)), 4),
        Trainer(Yolo(name=name), ["a", "b"], 0, "cpu"),
    )
    before = trainer.weights()
    assert np.isfinite(trainer.train(frames, TrainSettings(), (0.5, 0.5), 0))
    assert (trainer.weights() != before).mean() > 0.5
    assert [found.shape[1] for found in trainer.detect(frames)] == [6] * 4


def test_orthogonalising_the_gram_matrix_equals_plain_newton_schulz():
    stacks = [torch.randn(2, 16, columns, generator=torch.Generator().manual_seed(0)) for columns in (16, 144)]
    for ours, stack in zip(orthogonalise(stacks), stacks, strict=True):
        x = stack.double() / stack.norm(dim=(1, 2), keepdim=True)
        for _ in range(5):
            gram = x @ x.mT
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        assert ours.numpy() == pytest.approx(x.numpy(), abs=5e-3)
    assert 0.6 < torch.linalg.svdvals(ours).min() < torch.linalg.svdvals(ours).max() < 1.25


def test_a_job_whose_worker_dies_runs_again_and_one_that_always_kills_it_stops_the_run(tmp_path):
    def die_once(mark):
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    with closing(Pool(2)) as pool:
        jobs = [pool.submit(die_once, tmp_path / "mark"), *(pool.submit(abs, -n) for n in range(5))]
        assert [job.result() for job in jobs] == ["done", 0, 1, 2, 3, 4]
        with pytest.raises(FedcavError, match="died 3 times"):
            pool.submit(os._exit, 1).result()
