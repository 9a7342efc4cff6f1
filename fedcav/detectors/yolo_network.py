"""An Ultralytics network and its loss, without Ultralytics' trainer. Call `import_ultralytics` before importing."""

import math
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
import torchvision  # noqa: F401  (Ultralytics uses its fast suppression only if it is already imported)
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import ROOT
from ultralytics.utils.nms import non_max_suppression

from fedcav.data.augment import Batch
from fedcav.detectors.base import Detector


class YoloNetwork(Detector):
    def __init__(self, config: str, classes: list[str], gains: dict[str, float]) -> None:
        # A bare name would be looked for in the working folder first.
        family = "v" + config[5] if config.startswith("yolov") else config[4:6]
        network = DetectionModel(str(ROOT / "cfg/models" / family / f"{config}.yaml"), nc=len(classes), verbose=False)
        network.yaml["yaml_file"] = f"{config}.yaml"
        network.names = dict(enumerate(classes))
        network.args = get_cfg(overrides=gains)
        _set_priors(network.model[-1])
        self.module = self._network = network
        self._criterion = None

    def loss(self, batch: Batch, progress: float) -> torch.Tensor:
        criterion = self._criterion = self._criterion or self._network.init_criterion()  # needs the final device
        if hasattr(criterion, "o2m"):  # YOLO26 shifts weight between its two heads as training goes on
            criterion.o2m = criterion.decay(progress * (self._network.args.epochs - 1))
            criterion.o2o = criterion.total - criterion.o2m
        height, width = batch.images.shape[2:]
        corners = batch.targets[:, 2:] / batch.targets.new_tensor([width, height, width, height])
        labels = {
            "batch_idx": batch.targets[:, 0],
            "cls": batch.targets[:, 1:2],
            "bboxes": torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], dim=1),
        }
        return criterion(self.module(batch.images), labels)[0].sum()

    def detect(self, images: torch.Tensor) -> list[np.ndarray]:
        found = non_max_suppression(
            self.module(images)[0],
            conf_thres=0.001,
            iou_thres=0.7,
            multi_label=True,
            max_nms=3000,  # an untrained model passes every anchor and class, and the cost is quadratic
            max_time_img=math.inf,  # by default a slow host would silently lose detections
            end2end=self._network.end2end,
        )
        return [detections.cpu().numpy() for detections in found]

    def export(self, path: Path, imgsz: int) -> None:
        network = deepcopy(self._network).to("cpu", memory_format=torch.contiguous_format).eval()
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
