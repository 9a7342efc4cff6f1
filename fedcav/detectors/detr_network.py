"""transformers' Deformable DETR, built from a configuration alone, so that nothing is fetched."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection, ResNetConfig

from fedcav.data.augment import Batch
from fedcav.detectors.base import Detector, Output
from fedcav.detectors.detr_loss import corners, set_loss
from fedcav.detectors.sources import CONFIG
from fedcav.layout import Part

_RESNETS = {
    "resnet10": ("basic", [1, 1, 1, 1]),
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
}
_STRIDES_PX = (8, 16, 32, 64)
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_MOST_DETECTIONS = 100
_FIRST_SCORE = 0.01
_BACKBONE = "model.backbone.model."
_TORCHVISION_NAME = re.compile(r"(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.(\w+)")


class DetrNetwork(Detector):
    """The detector that a `DeformableDetr` model describes."""

    def __init__(self, model: Any, classes: list[str]) -> None:
        network: Any = DeformableDetrForObjectDetection(_configuration(model, classes))
        for heads in (network.class_embed, network.bbox_embed):
            for index in range(len(heads)):
                heads[index] = heads[0]
        network.requires_grad_(True)  # transformers freezes some of the backbone, or all; here `freeze` decides
        self.module = self._network = network
        self.frozen_buffers = {name for name, _ in network.named_buffers()}  # those of its frozen BatchNorm
        self._resnet = network.model.backbone.model
        self.early_layer = self._resnet.encoder.stages[0]
        self._set_priors()
        # Places are derived in the precision of these outputs, and bfloat16 tells only 256 apart across a frame.
        for projection in network.model.input_proj:
            projection.register_forward_hook(lambda _layer, _inputs, output: output.float())
        network.model.reference_points.register_forward_hook(_again_in_float32)

    @property
    def layers(self) -> list[nn.Module]:
        network = self._network
        inner = self._network.model
        heads = nn.ModuleList([inner.query_position_embeddings, inner.reference_points, network.bbox_embed])
        return [
            self._resnet.embedder,
            *self._resnet.encoder.stages,
            nn.ModuleList([inner.input_proj, nn.ParameterList([inner.level_embed])]),
            *inner.encoder.layers,
            *inner.decoder.layers,
            heads.append(network.class_embed),
        ]

    def part_of(self, name: str) -> Part:
        if name.startswith(_BACKBONE):
            return "backbone"
        if name.startswith(("model.input_proj.", "model.level_embed", "model.encoder.")):
            return "neck"
        return "classifier" if name.startswith("class_embed.") else "head"

    def own_name(self, name: str) -> str:
        """Knows transformers' names before version 5, and a ResNet as timm, torchvision or transformers saves it."""
        name = re.sub(r"\.(fc[12])\.", r".mlp.\1.", name.replace(".mlp.fc", ".fc"))
        name = name.replace("self_attn.out_proj", "self_attn.o_proj").replace("backbone.conv_encoder.", "backbone.")
        if name.startswith("resnet."):
            return _BACKBONE + name.removeprefix("resnet.")
        if not (match := _TORCHVISION_NAME.fullmatch(name.removeprefix(_BACKBONE))):
            return name
        stage, block, kind, number, tensor = match.groups()
        unit = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
        place = f"encoder.stages.{int(stage) - 1}.layers.{block}.{unit}" if stage else "embedder.embedder"
        is_kernel = kind == "conv" or (kind, number) == ("downsample.", "0")
        return f"{_BACKBONE}{place}.{'convolution' if is_kernel else 'normalization'}.{tensor}"

    def forward(self, images: Tensor) -> Output:
        mean, spread = (images.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
        inner = self._network.model((images - mean) / spread)
        with torch.autocast(images.device.type, enabled=False):
            hidden = inner.intermediate_hidden_states.transpose(0, 1).float()
            logits = self._network.class_embed[0](hidden)
            offsets = self._network.bbox_embed[0](hidden)
            boxes = (offsets + functional.pad(inner.init_reference_points.logit(1e-5), (0, 2))).sigmoid()
        shapes = [[math.ceil(side_px / stride_px) for side_px in images.shape[2:]] for stride_px in _STRIDES_PX]
        levels = inner.encoder_last_hidden_state.mT.split([math.prod(shape) for shape in shapes], dim=2)
        maps = [level.unflatten(2, shape) for level, shape in zip(levels, shapes, strict=True)]
        return Output(maps, [boxes[-1].mT, logits[-1].mT], (logits, boxes))

    def loss(self, output: Output, batch: Batch, progress: Tensor) -> Tensor:
        logits, boxes = output.own
        return set_loss(logits, boxes, batch)

    def detect(self, images: Tensor, least_score: float = 0.001, overlap: float = 0.7) -> list[np.ndarray]:
        logits, boxes = (layers[-1] for layers in self.forward(images).own)
        scores, cells = logits.flatten(1).sigmoid().topk(min(_MOST_DETECTIONS, logits[0].numel()))
        queries = cells // logits.shape[2]
        classes = cells % logits.shape[2]
        height, width = images.shape[2:]
        boxes_px = corners(boxes.take_along_dim(queries[..., None], 1)) * boxes.new_tensor([width, height] * 2)
        found = torch.cat([boxes_px, scores[..., None], classes[..., None]], dim=2).detach().cpu().numpy()
        return [rows[rows[:, 4] > least_score] for rows in found]

    def export(self, path: Path, imgsz: int) -> None:
        """Its folder becomes one that `from_pretrained` reads."""
        config = self._network.config
        network = self._network
        tensors = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in (*network.named_parameters(), *network.named_buffers())
        }
        torch.save({"state_dict": tensors, "names": dict(config.id2label)}, path)
        save_file(tensors, path.with_name("model.safetensors"), {"format": "pt"})
        config.to_json_file(path.with_name(CONFIG))
        processor = {
            "image_processor_type": "DeformableDetrImageProcessor",
            "size": {"max_height": imgsz, "max_width": imgsz},
            "image_mean": _IMAGENET_MEAN,
            "image_std": _IMAGENET_STD,
        }
        path.with_name("preprocessor_config.json").write_text(json.dumps(processor, indent=2))

    @torch.no_grad()
    def _set_priors(self) -> None:
        """The paper's first values, where transformers has its general ones: they suit only published weights."""
        network = self._network
        inner = self._network.model
        for layer in (*inner.encoder.layers, *inner.decoder.layers, inner.input_proj):
            for name, tensor in layer.named_parameters():
                if tensor.ndim > 1 and not name.endswith(("sampling_offsets.weight", "attention_weights.weight")):
                    nn.init.xavier_uniform_(tensor)
        inner.query_position_embeddings.reset_parameters()
        for layer in (network.class_embed[0], *network.bbox_embed[0].layers):
            layer.reset_parameters()
        network.class_embed[0].bias.fill_(math.log(_FIRST_SCORE / (1 - _FIRST_SCORE)))
        last = network.bbox_embed[0].layers[-1]
        last.weight.zero_()
        last.bias.copy_(torch.tensor([0.0, 0.0, -2.0, -2.0]))
        # Frozen BatchNorm normalises nothing in a random backbone, so each block would double the variance.
        blocks = [block for stage in self._resnet.encoder.stages for block in stage.layers]
        for block in blocks:
            block.layer[-1].normalization.weight.fill_(len(blocks) ** -0.5)


def _configuration(model: Any, classes: list[str]) -> DeformableDetrConfig:
    kind, depths = _RESNETS[model.backbone]
    first_channels = model.backbone_width * (4 if kind == "bottleneck" else 1)
    resnet: dict[str, Any] = {
        "embedding_size": model.backbone_width,
        "hidden_sizes": [first_channels << stage for stage in range(4)],
        "depths": depths,
        "layer_type": kind,
        "out_features": ["stage2", "stage3", "stage4"],
    }
    return DeformableDetrConfig(
        backbone_config=ResNetConfig(**resnet),
        architectures=[DeformableDetrForObjectDetection.__name__],
        id2label=dict(enumerate(classes)),
        label2id={name: number for number, name in enumerate(classes)},
        num_queries=model.queries,
        d_model=model.width,
        encoder_layers=model.encoder_layers,
        decoder_layers=model.decoder_layers,
        encoder_ffn_dim=4 * model.width,
        decoder_ffn_dim=4 * model.width,
        dropout=model.dropout,
        tie_word_embeddings=model.decoder_layers > 1,  # the heads; transformers fails if there is only one to tie
        auxiliary_loss=True,
        disable_custom_kernels=True,
    )


def _again_in_float32(layer: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    if output.dtype == torch.float32:
        return output
    with torch.autocast(output.device.type, enabled=False):
        return functional.linear(inputs[0].float(), layer.weight, layer.bias)
