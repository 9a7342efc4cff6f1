"""Deformable DETR (Zhu et al., 2021), as a scenario names it."""

import os
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import Field

from fedcav.detectors.base import Detector, Model
from fedcav.installed import can_train, needs_training_libraries
lazy from fedcav.detectors.detr_network import DetrNetwork

_PUBLISHED = ("SenseTime/deformable-detr", "microsoft/resnet-50", "timm/resnet50.a1_in1k", "timm/resnet18.a1_in1k")


class DeformableDetr(Model):
    """Deformable DETR in its one-stage form, with shared heads. The defaults are the paper's."""

    train_defaults = {"optimizer": "adamw", "lr0": 2e-4, "weight_decay": 1e-4, "clip_norm": 0.1}
    libraries = ("transformers",)

    backbone: Literal["resnet10", "resnet18", "resnet34", "resnet50", "resnet101"] = "resnet50"
    """This ResNet extracts the features. Its BatchNorm layers are always frozen."""
    backbone_width: int = Field(64, ge=8, le=256, multiple_of=8)
    """The backbone's first layer has this many channels. Published weights have 64."""
    width: Literal[64, 128, 256, 512] = 256
    """The transformer has this many channels. Its feed-forward layers have four times as many."""
    encoder_layers: int = Field(6, ge=1, le=24)
    """This many layers of the encoder mix the feature maps."""
    decoder_layers: int = Field(6, ge=1, le=24)
    """This many layers of the decoder refine the queries. Each has a loss of its own."""
    queries: int = Field(300, ge=1, le=3000)
    """The model can find at most this many objects in a frame."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The transformer drops an activation with this chance while it trains."""

    def model_post_init(self, _: Any) -> None:
        if not can_train():
            raise ValueError(needs_training_libraries("deformable-detr"))
        if find_spec("transformers") is None:
            raise ValueError("deformable-detr needs transformers: pip install 'fedcav-sim[detr]'")

    @classmethod
    def published(cls) -> dict[str, str]:
        """The whole detector trained on COCO, then backbones trained on ImageNet."""
        hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        return {name: f"{hub}/{name}/resolve/main/model.safetensors" for name in _PUBLISHED}

    @classmethod
    def own_published(cls, name: str) -> str:
        return _PUBLISHED[0]

    def build(self, classes: list[str]) -> Detector:
        return DetrNetwork(self, classes)
