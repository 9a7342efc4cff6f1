"""The classifiers: their cost, their step, their augmentation, and those that others define."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torch.nn.functional import cross_entropy, pad

from fedcav.data.classification.augment import plan
from fedcav.data.classification.stored import Labelled
from fedcav.errors import InputError
from fedcav.settings import TrainSettings
from fedcav.tasks.classification import Classification
from fedcav.training.trainer import Trainer
from fedcav_sim import load_scenario
from support import ROOT

PIXELS = np.random.default_rng(0).integers(1, 256, (6, 16, 16, 3), np.uint8)
EXAMPLES = [Labelled(image, index % 3) for index, image in enumerate(PIXELS)]
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
INPUTS = (torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255 - MEAN) / STD
OWN = """
from torch import nn
class Net(nn.Sequential):
    def __init__(self, num_classes, hidden=4):
        super().__init__(nn.Flatten(), nn.Linear(768, hidden), nn.Linear(hidden, num_classes))
"""
VIEWING = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4 * 14 * 14, 3)
        self.conv = nn.Conv2d(3, 4, 3)
    def forward(self, x):
        return self.fc(self.conv(x.view(-1, 768).view(-1, 3, 16, 16)).view(len(x), -1))
"""


def task_of(model, channels=3, side_px=16):
    scenario = load_scenario({"model": model, "data": {"source": "."}})
    return Classification(scenario.model, ("a", "b", "c"), channels, side_px)


def trainer_of(model, **shape):
    return Trainer(task_of(model, **shape).build_network, 0, "cpu")


@pytest.mark.parametrize(
    ("name", "norm", "channels", "built_px", "side_px"),
    [
        ("cnn", "batch", 3, 32, 32),
        ("cnn", "group", 1, 28, 28),
        ("cnn", "none", 3, 32, 50),
        ("resnet8", "none", 3, 80, 30),
        ("resnet20", "batch", 3, 32, 32),
        ("resnet18", "group", 1, 28, 28),
        ("resnet50", "batch", 3, 65, 45),
    ],
)
def test_the_card_without_torch_is_the_one_that_torch_measures(name, norm, channels, built_px, side_px):
    task = task_of({"name": name, "norm": norm}, channels, built_px)
    shape = (channels, side_px, side_px)
    assert task.card_without_torch(shape) == Trainer(task.build_network, 0, "cpu").card(shape)


def test_resnets_have_their_published_sizes():
    def parameters(name, side_px):
        return task_of(name, side_px=side_px).card_without_torch((3, side_px, side_px)).parameters

    with torch.device("meta"):
        for name in ("resnet18", "resnet34", "resnet101", "resnet152"):
            theirs = torchvision.models.get_model(name, num_classes=3)
            assert parameters(name, 224) == sum(tensor.numel() for tensor in theirs.parameters())
    assert [round(parameters(f"resnet{depth}", 32) / 1e6, 2) for depth in (20, 32, 44)] == [0.27, 0.47, 0.66]


def test_the_rate_means_what_it_does_in_plain_torch():
    trainer = trainer_of({"name": "cnn", "width": 4})
    theirs = deepcopy(trainer.network.module).train()
    settings = TrainSettings(optimizer="sgd", lr0=0.05, momentum=0.9, epochs=3, batch=6, precision="fp32")
    plain = {"weight_decay": 0, "clip_norm": None, "translate": 0, "fliplr": 0, "scale": 0, "colour": 0}
    trainer.train(EXAMPLES, settings.model_copy(update=plain), (0, 1), 0)
    optimizer = torch.optim.SGD(theirs.parameters(), 0.05, momentum=0.9, nesterov=True)
    for _ in range(3):
        optimizer.zero_grad()
        cross_entropy(theirs(INPUTS), torch.arange(6) % 3).backward()
        optimizer.step()
    torch.testing.assert_close([*trainer.network.module.parameters()], [*theirs.parameters()], atol=1e-5, rtol=1e-4)


def test_augmentation_is_a_padded_crop_and_a_flip():
    settings = TrainSettings(translate=0.125, fliplr=0.5, scale=0, colour=0)
    pixels, labels = plan(EXAMPLES[1:2] * 600, settings, np.random.default_rng(0))
    padded = pad(torch.tensor(PIXELS[1]), (0, 0, 2, 2, 2, 2)).numpy()
    crops = [padded[top : top + 16, left : left + 16] for top in range(5) for left in range(5)]
    assert {one.tobytes() for one in pixels} == {crop[:, ::way].tobytes() for crop in crops for way in (1, -1)}
    assert set(labels) == {1}


@pytest.mark.parametrize("model", ["resnet8", f"{ROOT}/examples/plugins/classifier.py:LeNet", "timm/test_vit"])
def test_exported_weights_give_the_same_scores_in_a_new_module(model):
    if model.startswith("timm"):
        pytest.importorskip("timm")
    task = task_of(model)
    trainer = Trainer(task.build_network, 0, "cpu")
    trainer.train(EXAMPLES, task.model.train_settings({"scale": 0.1, "colour": 0.1}), (0, 1), 0)
    trainer.network.export(Path("last.pt"), 16)
    module = task.model.build(task.problem).eval()
    module.load_state_dict(torch.load("last.pt"))
    assert np.stack(trainer.predict(EXAMPLES)) == pytest.approx(module(INPUTS).detach().numpy(), abs=1e-4)
    assert trainer_of({"name": model, "weights": "last.pt"}).weights().tolist() == trainer.weights().tolist()


def test_a_module_may_flatten_with_view():
    Path("own.py").write_text(VIEWING)
    trainer = trainer_of("own.py:Net")
    before = trainer.weights()
    trainer.train(EXAMPLES, task_of("own.py:Net").model.train_settings({}), (0, 1), 0)
    assert (trainer.weights() != before).mean() > 0.9


def test_weights_for_other_classes_leave_the_last_layer_which_alone_is_then_trained():
    Path("own.py").write_text(OWN)
    state = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 5), torch.nn.Linear(5, 9)).state_dict()
    torch.save(state, "other.pt")
    model = {"name": "own.py:Net", "arguments": {"hidden": 5}, "weights": "other.pt", "freeze": "backbone"}
    trainer = trainer_of(model)
    assert torch.equal(trainer.network.module[1].weight, state["1.weight"])
    assert [(tensor.name, tensor.shape) for tensor in trainer.layout.tensors] == [
        ("2.weight", (3, 5)),
        ("2.bias", (3,)),
    ]
    with pytest.raises(InputError, match=r"other\.pt is not for 'cnn'"):
        trainer_of({"name": "cnn", "weights": "other.pt"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("hidden, num_classes", "hidden, 7"), r"a score for each of 3 classes.*shape \(2, 7\)"),
        (("768", "3072"), r"fails on a batch of shape \(2, 3, 16, 16\)"),
        (("hidden=4", "hidden"), r"missing 1 required.*model\.arguments"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(change, message):
    Path("own.py").write_text(OWN.replace(*change))
    with pytest.raises(InputError, match=message):
        trainer_of("own.py:Net")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("timm/hf-hub:timm/resnet18", "with no hub or tag"),
        ({"name": "timm/resnet18", "arguments": {"pretrained": True}}, "would load weights"),
        ({"name": "timm/resnet18", "weights": "published"}, "no published weights"),
        ("timm/mobilenetv3_smal_050", "Did you mean 'mobilenetv3_small_050'"),
    ],
)
def test_timm_is_asked_for_no_weights(model, message):
    pytest.importorskip("timm")
    with pytest.raises(InputError, match=message):
        trainer_of(model)
