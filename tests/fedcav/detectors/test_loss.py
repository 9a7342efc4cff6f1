from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedcav.data.augment import Batch, padded
from fedcav.detectors.yolo import Yolo

SIZE = torch.tensor([192, 128] * 2)


@pytest.fixture(scope="module", params=["yolov8n", "yolo26n", "yolov5n6u"])
def detector(request):
    torch.manual_seed(0)
    return Yolo(name=request.param).build(list("abc"))


def random_boxes(rng, count):
    """Crowded, overlapping, and from tiny to half the frame."""
    corner, size = rng.uniform(0, [96, 64], (count, 2)), np.exp(rng.uniform(1, np.log([96, 64]), (count, 2)))
    return np.column_stack([rng.integers(3, size=count), corner, corner + size]).astype(np.float32)


def ours(detector, output, images, boxes, progress=0.0):
    return detector.loss(output, Batch(images, torch.from_numpy(padded(boxes))), torch.tensor(progress))


@pytest.mark.parametrize("counts", [(3, 0, 1), (40, 7, 70), (0, 0, 0)])
def test_value_and_gradients_equal_ultralytics(detector, counts):
    rng, network = np.random.default_rng(sum(counts)), detector.module.train()
    boxes, images = (
        [random_boxes(rng, count) for count in counts],
        torch.rand(3, 3, 128, 192, generator=torch.Generator().manual_seed(0)),
    )
    network.args = SimpleNamespace(box=7.5, cls=1.5, dfl=1.5)
    rows = torch.from_numpy(np.concatenate(boxes))
    labels = {
        "batch_idx": torch.arange(3).repeat_interleave(torch.tensor(counts)),
        "cls": rows[:, :1],
        "bboxes": torch.cat([(rows[:, 1:3] + rows[:, 3:]) / 2, rows[:, 3:] - rows[:, 1:3]], 1) / SIZE,
    }
    output, leaves = detector.forward(images), [leaf for leaf in network.parameters() if leaf.requires_grad]
    losses = ours(detector, output, images, boxes), network.init_criterion()(output.own, labels)[0].sum()
    gradients = [
        torch.cat(
            [one.flatten() for one in torch.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)]
        )
        for loss in losses
    ]
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-5)
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


def test_padding_changes_nothing_and_an_ignored_region_is_not_background(detector):
    images, boxes = torch.rand(1, 3, 128, 192), random_boxes(np.random.default_rng(0), 3)
    output = detector.forward(images)
    padding, everywhere = np.tile([-1, 0, 0, 0, 0], (30, 1)), np.array([[-1, 0, 0, 192, 128]])
    plain = ours(detector, output, images, [boxes]).item()
    assert ours(detector, output, images, [np.vstack([padding, boxes])]).item() == pytest.approx(plain, rel=1e-6)
    assert ours(detector, output, images, [everywhere]).item() == 0
    assert 0 < ours(detector, output, images, [np.vstack([everywhere, boxes])]).item() < plain


def test_the_focal_loss_tends_to_the_plain_one_and_on_background_is_its_closed_form():
    torch.manual_seed(0)
    detector, images = Yolo(name="yolov8n").build(list("abc")), torch.rand(1, 3, 128, 192)
    output, boxes = detector.forward(images), random_boxes(np.random.default_rng(0), 5)

    def focal(rows, exponent):
        batch = Batch(images, torch.from_numpy(padded([rows])), focal_exponent=exponent)
        return detector.loss(output, batch, torch.tensor(0.0)).item()

    assert focal(boxes, 1e-7) == pytest.approx(focal(boxes, 0), rel=1e-4)
    scores = output.own["scores"].detach().double().sigmoid()
    assert focal(boxes[:0], 1.5) == pytest.approx(-1.5 * (scores**1.5 * (1 - scores).log()).sum().item(), rel=1e-3)


@pytest.mark.parametrize("count", [0, 4, 5, 300])
def test_no_box_is_dropped_to_fit(count):
    boxes = random_boxes(np.random.default_rng(0), count)
    targets = padded([boxes[:1], boxes])
    assert np.array_equal(targets[1][targets[1, :, 0] >= 0], boxes)
