from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision

from fedcav.data.augment import Batch, padded
from fedcav.data.frames import IGNORED, Frame
from fedcav.detectors.detr import DeformableDetr
from fedcav.detectors.detr_loss import set_loss
from fedcav.errors import InputError
from fedcav.tasks.detection import Detection
from fedcav.training.trainer import Trainer
from fedcav_sim import load_scenario
from fedcav_sim.scenario.loader import scenario_yaml

transformers = pytest.importorskip("transformers")

SMALL = {"backbone": "resnet10", "backbone_width": 8, "width": 64, "encoder_layers": 1, "decoder_layers": 2}
OBJECTS = [[[0, 8, 8, 40, 30, 1], [1, 50, 20, 90, 60, 1]], [], [[1, 4, 30, 30, 60, 1]]]
BOXES = [np.array(rows, np.float32).reshape(-1, 6) for rows in OBJECTS]
FRAMES = list(map(Frame, np.random.default_rng(0).integers(0, 256, (3, 64, 96, 3), dtype=np.uint8), BOXES, strict=True))


def trainer_of(seed=0, **options):
    model = DeformableDetr(name="deformable-detr", **SMALL | {"queries": 10} | options)
    return Trainer(Detection(model, ("car", "bus")).build_network, seed, "cpu")


def train(trainer, **settings):
    settings = DeformableDetr().train_settings({"batch": 3, "precision": "fp32", **settings})
    return trainer.train(FRAMES, settings, (0, 0), 0)


def batch_of(boxes, box_weight=1.0):
    return Batch(torch.zeros(len(boxes), 3, 64, 96), torch.from_numpy(padded(boxes)), box_weight)


@pytest.fixture(scope="module")
def trained():
    train(trainer := trainer_of(), epochs=2)
    return trainer


def test_its_defaults_yield_to_the_user_and_lapse_with_another_optimiser():
    def settings(*overrides):
        train = load_scenario({"model": "deformable-detr"}, overrides).train
        return train.optimizer, train.lr0, train.clip_norm

    assert settings() == ("adamw", 2e-4, 0.1)
    assert settings("train.lr0=0.001", "train.optimizer=adamw") == ("adamw", 0.001, 0.1)
    assert settings("federation.algorithm=fednova") == settings("train.optimizer=sgd") == ("sgd", 0.01, 10)
    Path("resolved.yaml").write_text(scenario_yaml(load_scenario({"model": "deformable-detr"})))
    assert load_scenario("resolved.yaml", ["train.optimizer=sgd"]).train.lr0 == 0.01


def test_shared_heads_count_once_and_batchnorm_is_not_sent(trained):
    names = [tensor.name for tensor in trained.layout.tensors]
    assert [name for name in names if name.startswith("class_embed")] == ["class_embed.0.weight", "class_embed.0.bias"]
    assert trained.layout.statistics == 0 and not any("normalization" in name for name in names)
    assert {tensor.part for tensor in trained.layout.tensors} == {"backbone", "neck", "head", "classifier"}
    layered = [id(tensor) for layer in trained.network.layers for tensor in layer.parameters()]
    assert sorted(layered) == sorted(map(id, trained.flat.leaves))


def test_the_loss_and_its_gradients_are_those_of_transformers():
    from transformers.loss.loss_deformable_detr import DeformableDetrForObjectDetectionLoss

    generator = torch.Generator().manual_seed(0)
    logits, boxes = (torch.randn(2, 3, 10, size, generator=generator, requires_grad=True) for size in (2, 4))
    labels = [
        {
            "class_labels": rows[:, 0].long(),
            "boxes": torchvision.ops.box_convert(rows[:, 1:5], "xyxy", "cxcywh") / torch.tensor([96, 64, 96, 64]),
        }
        for rows in map(torch.from_numpy, BOXES)
    ]
    config = SimpleNamespace(num_labels=2, focal_alpha=0.25, auxiliary_loss=False, class_cost=2, bbox_cost=5)
    vars(config).update(giou_cost=2, bbox_loss_coefficient=5, giou_loss_coefficient=2)
    theirs = 0
    for layer in range(2):
        _, terms, _ = DeformableDetrForObjectDetectionLoss(logits[layer], labels, "cpu", boxes[layer].sigmoid(), config)
        theirs += 3 * (2 * terms["loss_ce"] + 5 * terms["loss_bbox"] + 2 * terms["loss_giou"])
    ours = set_loss(logits, boxes.sigmoid(), batch_of(BOXES))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, (logits, boxes)) for loss in (ours, theirs)))


def test_nothing_is_learned_in_an_ignored_region_unless_an_object_is_there():
    logits = torch.zeros(1, 1, 3, 2, requires_grad=True)
    boxes = torch.tensor([[[[0.2, 0.2, 0.2, 0.2], [0.4, 0.8, 0.1, 0.1], [0.9, 0.5, 0.1, 0.1]]]], requires_grad=True)
    rows = np.array([[IGNORED, 0, 0, 48, 64], [1, 10, 6, 30, 20]], np.float32)
    to_logits, to_boxes = torch.autograd.grad(set_loss(logits, boxes, batch_of([rows])), (logits, boxes))
    assert to_logits[0, 0].sign().tolist() == [[1, -1], [0, 0], [1, 1]]
    assert to_boxes[0, 0].any(1).tolist() == [True, False, False]
    assert not torch.autograd.grad(set_loss(logits, boxes, batch_of([rows], box_weight=0)), boxes)[0].any()
    assert set_loss(logits, boxes, batch_of([rows[:0]])).isfinite()
    assert set_loss(logits * torch.nan, boxes, batch_of([rows])).isnan()


def test_bf16_trains_like_fp32_and_keeps_places_in_fp32():
    full, half = (train(trainer_of(dropout=0), precision=precision).loss for precision in ("fp32", "bf16"))
    assert half == pytest.approx(full, rel=0.03) and half != full
    detector, seen = trainer_of().network, []
    for layer in (
        detector.module.model.encoder.layers[0].self_attn,
        detector.module.model.decoder.layers[0].encoder_attn,
    ):
        layer.attn.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[4].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        output = detector.forward(torch.rand(1, 3, 64, 96))
    assert seen == [torch.float32] * 2 and output.predictions[0].dtype == torch.float32
    assert [features.shape[1:] for features in output.maps] == [(64, 8, 12), (64, 4, 6), (64, 2, 3), (64, 1, 2)]


def test_a_job_repeats_exactly_in_spite_of_dropout(trained):
    train(again := trainer_of(), epochs=2)
    assert np.array_equal(again.weights(), trained.weights())


def test_the_export_reloads_here_and_in_transformers(trained):
    Path("weights").mkdir()
    trained.network.export(Path("weights/last.pt"), 96)
    found = trained.predict(FRAMES)
    theirs, report = transformers.DeformableDetrForObjectDetection.from_pretrained("weights", output_loading_info=True)
    assert not any(report.values())
    processor = transformers.AutoImageProcessor.from_pretrained("weights")
    with torch.no_grad():
        output = theirs(**processor([frame.image for frame in FRAMES], return_tensors="pt"))
    for ours, own in zip(found, processor.post_process_object_detection(output, 0.001, [(64, 96)] * 3), strict=True):
        assert len(ours) and ours[:, 5].tolist() == own["labels"].tolist()
        np.testing.assert_allclose(ours[:, 4], own["scores"], rtol=1e-3)
        np.testing.assert_allclose(ours[:, :4], own["boxes"].numpy().clip(0, [96, 64, 96, 64]), atol=0.01)
    theirs.save_pretrained("saved")  # under the names of earlier versions
    for path in ("weights/last.pt", "weights", "saved"):
        assert all(map(np.array_equal, trainer_of(1, weights=path).predict(FRAMES), found, strict=True))


def test_a_checkpoint_with_a_head_for_each_layer_is_refused(trained):
    state = {name: tensor.clone() for name, tensor in trained.network.module.state_dict().items()}
    torch.save(state | {"class_embed.1.bias": torch.ones(2)}, "refined.pt")
    with pytest.raises(InputError, match=r"shares 'class_embed\.0\.bias' between layers"):
        trainer_of(weights="refined.pt")


def test_a_torchvision_resnet_becomes_the_backbone():
    resnet = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1])
    resnet(images := torch.rand(2, 3, 64, 64))  # so that its statistics differ from the first ones
    torch.save(resnet.eval().state_dict(), "resnet.pth")
    trainer = trainer_of(weights="resnet.pth", backbone_width=64, decoder_layers=1, freeze=2)
    ours = trainer.network.module.model.backbone.model(images).feature_maps[-1]
    torch.testing.assert_close(ours, torch.nn.Sequential(*list(resnet.children())[:-2])(images), atol=1e-4, rtol=1e-4)
    _, lacking, unused, _ = trainer.network.notes
    assert "model.encoder.*" in lacking and "backbone" not in lacking and unused.endswith(": fc.*.")
    stages = {tensor.name.split(".")[5] for tensor in trainer.layout.tensors if tensor.part == "backbone"}
    assert stages == {"1", "2", "3"}
