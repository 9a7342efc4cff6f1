"""A user's model: its buffers, the notes on its weights, and nonsense from it."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from fedcav.data.frames import Frame
from fedcav.detectors import AnyModel
from fedcav.errors import InputError
from fedcav.settings import TrainSettings
from fedcav.tasks.detection import Detection
from fedcav.training.step import Terms
from fedcav.training.trainer import Trainer
from support import run_here

PLUG_INS = Path(__file__).with_name("own_models.py")
BRIEF = TrainSettings(imgsz=64, batch=2, optimizer="adamw", precision="fp32")


def trainer_of(kind="Buffered", classes=("a",), **options):
    name = f"{PLUG_INS}:{kind}" if kind[0].isupper() else kind
    return Trainer(
        Detection(TypeAdapter(AnyModel).validate_python({"name": name, **options}), tuple(classes)).build_network,
        0,
        "cpu",
    )


def frames(count, brightest=255):
    images = np.random.default_rng(count).integers(0, brightest, (count, 64, 64, 3), dtype=np.uint8)
    return [Frame(image, np.array([[0, 8, 8, 40, 40, 1]], np.float32)) for image in images]


def job(trainer, start, some, terms=Terms()):  # noqa: B008
    trainer.load(start)
    trainer.train(some, BRIEF, (0, 0), 0, terms)
    return trainer.weights()


def test_a_job_does_not_depend_on_what_its_worker_did_before():
    busy = trainer_of()
    start = busy.weights()
    job(busy, start, frames(6))
    assert np.array_equal(job(busy, start, frames(4, 100)), job(trainer_of(), start, frames(4, 100)))


def test_buffers_are_averaged_and_constant_ones_stay_exact():
    trainer = trainer_of()
    start = trainer.weights()
    sent = [job(trainer, start, frames(count, brightest)) for count, brightest in ((2, 60), (8, 255))]
    trainer.load(np.float32(0.3) * sent[0] + np.float32(0.7) * sent[1])
    state = trainer.network.module.state_dict()
    first, second = map(trainer.layout.split, sent)
    running = [
        f"{norm}.running_{key}" for norm in ("stem.1", "instance", "line", "volume.1") for key in ("mean", "var")
    ]
    for name in ("brightest", *running):
        assert not np.array_equal(first[name], second[name])
        assert state[name].numpy() == pytest.approx(0.3 * first[name] + 0.7 * second[name], abs=1e-6)
    assert (first["images"], second["images"], state["images"].item()) == (2, 8, 6)
    assert state["has_trained"].item() is True
    assert state["prime"].item() == 2**31 - 1
    assert torch.equal(state["mask"], torch.tensor([0.1, -torch.inf]))


def test_a_run_exports_the_buffers_of_its_rounds_and_they_load_again(dataset):
    scenario = {
        "data": {"source": dataset},
        "fleet": {"size": 2},
        "network": {"preset": "ideal"},
        "model": f"{PLUG_INS}:Buffered",
        "train": {"imgsz": 96},
        "federation": {"rounds": 3},
        "evaluation": {"smoothing": 0},
    }
    exported = run_here(scenario, out="run").folder / "weights/last.pt"
    assert torch.load(exported)["images"] == 3 * 24
    assert trainer_of(weights=exported).network.module.images == 3 * 24


def test_buffers_of_parts_that_are_not_trained_stay():
    assert not any(info.name.startswith("stem.") for info in trainer_of(freeze=1).layout.tensors)
    trainer = trainer_of()
    start = trainer.weights()
    head = trainer.layout.mask(lambda info: info.part == "head")
    trained = job(trainer, start, frames(4), Terms(parts=("backbone",)))
    assert np.array_equal(trained[head], start[head])
    assert trainer.layout.split(trained)["stem.1.running_mean"].any()


def test_a_buffer_that_changes_shape_is_refused():
    trainer = trainer_of()
    trainer.network.module.register_forward_hook(lambda network, *_: setattr(network, "mask", torch.zeros(3)))
    with pytest.raises(InputError, match=r"'mask' went from shape \(2,\) to \(3,\)"):
        trainer.train(frames(2), BRIEF, (0, 0), 0)


def test_only_random_weights_are_called_random():
    assert trainer_of(freeze="backbone").network.notes[1] == "Frozen at random values: stem.*."
    assert len(trainer_of("LoadsItsStem", freeze="backbone").network.notes) == 1


def test_a_classifier_that_has_some_classes_of_a_checkpoint_is_not_called_random():
    trainer_of("yolov8n", ["car", "bus"]).network.export(Path("two.pt"), 64)
    notes = trainer_of("yolov8n", ["car", "tram"], weights="two.pt", freeze="classifier").network.notes
    assert "has no class tram" in notes[1]
    assert "random" not in " ".join(notes)


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("build", None, "build returned None"),
        ("build", "module", "build returned an object of type Network"),
        ("module", None, "its detector's `module` is no torch module"),
        ("part_of", None, "part_of('stem.0.weight') returned None"),
        ("part_of", "tail", "part_of('stem.0.weight') returned 'tail'"),
        ("forward", "vector", "forward returned a tensor of shape (2,)"),
        ("loss", "vector", "loss returned a tensor of shape (2,). It should return a scalar"),
        ("loss", 1.5, "loss returned 1.5"),
        ("loss", "constant", "loss returned a tensor of shape (). It should return one that has a gradient"),
        ("detect", None, "detect returned None"),
        *((one, "exit", f"{one} called sys.exit(0)") for one in ("build", "part_of", "loss", "detect", "export")),
    ],
)
def test_nonsense_is_refused_in_the_name_of_the_plug_in(method, answer, message):
    with pytest.raises(InputError, match=re.escape(f"own_models.py:Nonsense: {message}")):
        trainer = trainer_of("Nonsense", method=method, answer=answer)
        trainer.train(frames(2), BRIEF, (0, 0), 0)
        trainer.predict(frames(2))
        trainer.network.export(Path("last.pt"), 64)
