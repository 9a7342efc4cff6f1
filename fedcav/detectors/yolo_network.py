"""An Ultralytics network, without Ultralytics' trainer. Call `import_ultralytics` before importing."""

import math
import re
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision  # noqa: F401  (Ultralytics uses its fast suppression only if it is already imported)
from ultralytics.nn.modules import Conv, Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.nms import non_max_suppression

from fedcav.data.augment import Batch
from fedcav.detectors.base import Detector, Output
from fedcav.detectors.yolo_loss import YoloLoss
from fedcav.layout import Part


class YoloNetwork(Detector):
    """The detector that one of Ultralytics' architectures describes, with our own loss."""

    has_fixed_shapes = True
    takes_soft_targets = True

    def __init__(self, architecture: dict[str, Any], classes: list[str], gains: tuple[float, float, float]) -> None:
        """`gains` are those of the box, class and distribution losses."""
        usual_activation = Conv.default_act
        try:
            network = DetectionModel(architecture | {"nc": len(classes)}, verbose=False)
        finally:  # a faulty file would leave its own activation to every later network of this process
            Conv.default_act = usual_activation
        network.names = dict(enumerate(classes))
        head = network.model[-1]
        _set_priors(head)
        self.module = self._network = network
        self.early_layer = network.model[min(2, len(network.model) - 2)]
        self._loss = YoloLoss(head.stride.tolist(), head.reg_max, *gains)

    @property
    def layers(self) -> list[torch.nn.Module]:
        return list(self._network.model)

    @torch.no_grad()
    def coarsest_stride_px(self) -> int:
        """That of the smallest feature map, which the head need not read."""
        side_px = 256
        outputs: list[Any] = []
        with ExitStack() as hooks:
            for layer in self.layers[:-1]:
                hooks.enter_context(layer.register_forward_hook(lambda _, __, output: outputs.append(output)))
            self._network.eval()(torch.zeros(1, 3, side_px, side_px))
        heights = [one.shape[2] for one in outputs if isinstance(one, torch.Tensor) and one.ndim == 4]
        return side_px // min(height for height in heights if height > 1)  # a pooled vector has no stride

    def part_of(self, name: str) -> Part:
        if not re.match(r"model\.\d+\.", name):  # a plug-in added it outside the numbered layers
            return "head"
        _, layer, *inside = name.split(".")
        if int(layer) < len(self._network.model) - 1:
            return "backbone" if int(layer) < len(self._network.yaml["backbone"]) else "neck"
        return "classifier" if inside[0].endswith("cv3") and len(inside) == 4 else "head"

    def forward(self, images: torch.Tensor) -> Output:
        heads = self.module(images)
        heads = heads if self.module.training else heads[1]
        main = heads.get("one2many", heads)
        return Output(main["feats"], [main["boxes"], main["scores"]], heads)

    def loss(self, output: Output, batch: Batch, progress: torch.Tensor) -> torch.Tensor:
        heads = output.own
        if "one2one" not in heads:
            return self._loss(heads, batch, 10, 10)
        share = 0.8 - 0.7 * progress  # YOLO26 shifts weight between its two heads as training goes on
        return share * self._loss(heads["one2many"], batch, 10, 10) + (1 - share) * self._loss(
            heads["one2one"], batch, 7, 1
        )

    def detect(self, images: torch.Tensor, least_score: float = 0.001, overlap: float = 0.7) -> list[np.ndarray]:
        found = non_max_suppression(
            self.module(images)[0].cpu(),  # on a GPU it would wait for the card several times for each image
            conf_thres=least_score,
            iou_thres=overlap,
            multi_label=True,
            max_nms=3000,  # an untrained model passes every anchor and class, and the cost is quadratic
            max_time_img=math.inf,  # by default a slow host would silently lose detections
            end2end=self._network.end2end,
        )
        return [detections.numpy() for detections in found]

    def export(self, path: Path, imgsz: int) -> None:
        network = deepcopy(self._network).cpu().eval()
        for tensor in (*network.parameters(), *network.buffers()):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)  # each was a view of one buffer
        network.args = {"task": "detect", "imgsz": imgsz}
        torch.save({"model": network, "train_args": network.args}, path)


@torch.no_grad()
def _set_priors(head: Detect) -> None:
    """Start with boxes about two strides wide, and each class at one in a hundred.

    Ultralytics starts with boxes 15 strides wide and far lower scores. Small objects then match no prediction well,
    and since the match weights the loss, a short run spends much of its time learning next to nothing.
    """
    for name, branches in head.named_children():
        if name.endswith("cv3"):
            for branch in branches:
                branch[-1].bias.fill_(-4.5)
        elif name.endswith("cv2") and head.reg_max > 1:
            for branch in branches:
                branch[-1].bias.copy_(1 - 0.6 * torch.arange(head.reg_max).repeat(4))
