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
from fedcav.runtime.pool import Pool
from fedcav.settings import TrainSettings
from fedcav.tasks.detection import Detection
from fedcav.training import trainer as trainer_module
from fedcav.training.optimizers import Optimizer, orthogonalising_factors
from fedcav.training.step import Terms
from fedcav.training.trainer import Trainer


def orthogonalise(stacks):
    return [factor @ stack for factor, stack in zip(orthogonalising_factors(stacks), stacks, strict=True)]


@pytest.fixture(scope="module")
def frames(dataset):
    return read_yolo(dataset).decode("train", (64, 96))


@pytest.fixture(scope="module")
def trainer():
    return Trainer(Detection(Yolo(name="yolov8n"), ("square", "disc")).build_network, 0, "cpu")


def first(frames, count):
    return StoredFrames(frames.folder, np.arange(count))


def test_the_card_has_yolov8ns_published_size_and_cost():
    card = Trainer(Detection(Yolo(name="yolov8n"), tuple(map(str, range(80)))).build_network, 0, "cpu").card(
        (3, 640, 640)
    )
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
    trainer.predict(first(frames, 2))
    assert np.array_equal(trainer.weights(), other)
    assert np.array_equal(job(1), once)
    assert not np.array_equal(other, once)
    parameters = trainer.card((3, 64, 96)).parameters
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
        Trainer(Detection(Yolo(name=name), ("a", "b")).build_network, 0, "cpu"),
    )
    before = trainer.weights()
    assert np.isfinite(trainer.train(frames, TrainSettings(), (0.5, 0.5), 0).loss)
    assert (trainer.weights() != before).mean() > 0.5
    assert [found.shape[1] for found in trainer.predict(frames)] == [6] * 4


@pytest.mark.parametrize("name", ["adamw", "sgd", "muon"])
def test_a_flat_step_equals_torchs_step_on_each_tensor(trainer, name):
    layout, settings, rng = (
        trainer.layout,
        TrainSettings(optimizer=name, weight_decay=0.1),
        torch.Generator().manual_seed(0),
    )
    flat, gradient = torch.randn(layout.parameters, generator=rng), torch.zeros(layout.parameters)
    ours, tensors = Optimizer(layout, flat, gradient, settings), [view.clone() for view in trainer.flat.views(flat)]
    kernels, others = (
        [one for one in tensors if one.ndim > 1],
        {"params": [one for one in tensors if one.ndim == 1], "weight_decay": 0},
    )
    groups = [others] if name == "muon" else [{"params": kernels, "weight_decay": 0.1}, others]
    theirs = torch.optim.SGD(groups, 0.01, 0.937, nesterov=True) if name == "sgd" else torch.optim.AdamW(groups, 0.01)
    for _ in range(1 if name == "muon" else 3):
        for tensor, view in zip(tensors, trainer.flat.views(gradient.normal_(generator=rng)), strict=True):
            tensor.grad = view.clone()
        theirs.step()
        ours.step(torch.tensor(0.01))
    for kernel in kernels if name == "muon" else []:
        turn = (lambda matrix: matrix) if len(kernel) <= kernel[0].numel() else torch.t
        matrix = turn(kernel.grad.movedim(1, -1).flatten(1))
        (step,) = (
            orthogonalise([matrix.reshape(-1, min(64, len(matrix)), matrix.shape[1])])
            if len(matrix) % 64 == 0 or len(matrix) < 64
            else orthogonalise([matrix.reshape(2, -1, matrix.shape[1])])
        )
        turn(kernel.mul_(1 - 0.001).movedim(1, -1).flatten(1)).sub_(
            step.flatten(0, 1), alpha=0.002 * matrix.shape[1] ** 0.5
        )
    for view, tensor in zip(trainer.flat.views(flat), tensors, strict=True):
        torch.testing.assert_close(view, tensor, atol=1e-4, rtol=0)


def test_the_vector_splits_into_the_state_dictionary(trainer):
    named, state = trainer.layout.split(trainer.weights()), trainer.network.module.state_dict()
    assert all(np.array_equal(values, state[name]) for name, values in named.items())
    assert all("num_batches" in name or "dfl" in name for name in state.keys() - named.keys())
    assert np.array_equal(trainer.layout.join(named), trainer.weights())


def test_batchnorm_holds_the_mean_of_the_jobs_batches_and_no_batch_is_short(trainer, frames):
    norm, seen = trainer.network.module.model[0].bn, []
    with norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach().float().clone())):
        trainer.train(first(frames, 17), TrainSettings(batch=8, precision="fp32"), (0, 0), 0)
    assert [len(batch) for batch in seen] == [6, 6, 5]
    torch.testing.assert_close(norm.running_var, torch.stack([batch.var((0, 2, 3)) for batch in seen]).mean(0))


def test_parts_that_are_not_trained_stay_bit_identical(trainer, frames):
    before, in_backbone = trainer.weights(), trainer.layout.mask(lambda tensor: tensor.part == "backbone")
    trainer.train(first(frames, 16), TrainSettings(), (0, 0), 0, Terms(parts=("backbone",)))
    changed = trainer.weights() != before
    assert (changed[~in_backbone].any(), changed[in_backbone].mean() > 0.9) == (False, True)


def test_a_long_job_goes_on_from_its_checkpoint(trainer, frames, tmp_path, monkeypatch):
    class Interrupted(list):
        def __getitem__(self, index):
            self.pop()  # it runs dry in the third step
            return frames[index]

        def __len__(self):
            return 32

    def job(frames, checkpoint=None):
        trainer.load(start)
        return trainer.train(frames, TrainSettings(), (0.4, 0.9), 3, Terms(pull=0.1), checkpoint), trainer.weights()

    monkeypatch.setattr(trainer_module, "CHECKPOINT_PERIOD_S", 0)
    start = trainer.weights()
    fit, weights = job(first(frames, 32))
    with pytest.raises(IndexError):
        job(Interrupted(range(20)), tmp_path / "job")
    resumed = job(Interrupted(range(16)), tmp_path / "job")
    assert (resumed[0], np.array_equal(resumed[1], weights)) == (fit, True)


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
