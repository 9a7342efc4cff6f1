"""Deformable DETR's loss: each object is matched to one query, which must name it and place it.

Unlike transformers' own, it knows regions that were not labelled. A test holds the two equal where there are none.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from fedcav.data.augment import Batch
from fedcav.data.frames import IGNORED

_CLASS_GAIN = 2.0
_L1_GAIN = 5.0
_GIOU_GAIN = 2.0
_ALPHA = 0.25
_WORST_COST = 1e9


def set_loss(logits: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
    """Summed over the decoder's layers, per object, times the number of images.

    Both tensors are layers × images × queries × values. A box is its centre and size, as shares of the frame.
    """
    height, width = batch.images.shape[2:]
    classes = batch.targets[..., 0].long()
    true_corners = batch.targets[..., 1:] / boxes.new_tensor([width, height, width, height])
    low, high = true_corners.split(2, dim=-1)
    true_boxes = torch.cat([(low + high) / 2, high - low], dim=-1)
    as_object = _ALPHA * (-logits).sigmoid().square() * functional.softplus(-logits)
    as_background = (1 - _ALPHA) * logits.sigmoid().square() * functional.softplus(logits)
    with torch.no_grad():
        layer, image, query, target = _match(as_object - as_background, boxes, classes, true_boxes)
        centres = boxes[..., None, :2]
        is_inside = ((centres > low[:, None]) & (centres < high[:, None])).all(-1)  # never true of padding
        is_judged = ~(is_inside & (classes == IGNORED)[:, None]).any(-1)
        is_judged[layer, image, query] = True
        is_object = torch.zeros_like(logits, dtype=torch.bool)
        is_object[layer, image, query, classes[image, target]] = True
    class_loss = (torch.where(is_object, as_object, as_background).sum(-1) * is_judged).sum()
    place_loss = _misplacement(boxes[layer, image, query], true_boxes[image, target]).sum()
    objects = (classes != IGNORED).sum().clamp(min=1)
    return (_CLASS_GAIN * class_loss + batch.box_weight * place_loss) / objects * len(classes)


def corners(boxes: Tensor) -> Tensor:
    centres, sizes = boxes.split(2, dim=-1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def _match(class_costs: Tensor, boxes: Tensor, classes: Tensor, true_boxes: Tensor) -> Tensor:
    """Rows of layer, image, query and target: the cheapest pairing in each image, for each layer."""
    wanted = classes.clamp(min=0)[None, :, None].expand(*boxes.shape[:3], -1)
    costs = _CLASS_GAIN * class_costs.gather(3, wanted) + _misplacement(boxes[..., None, :], true_boxes[:, None])
    # A job that diverged must still end, so that its update is rejected and counted.
    on_host = costs.nan_to_num(_WORST_COST, _WORST_COST, _WORST_COST).cpu().numpy()
    objects = [np.flatnonzero(row != IGNORED) for row in classes.cpu().numpy()]
    pairs = []
    for layer, image in np.ndindex(on_host.shape[:2]):
        queries, chosen = linear_sum_assignment(on_host[layer, image][:, objects[image]])
        pairs.append(np.stack(np.broadcast_arrays(layer, image, queries, objects[image][chosen])))
    return torch.from_numpy(np.concatenate(pairs, axis=1)).to(boxes.device)


def _misplacement(found: Tensor, true: Tensor) -> Tensor:
    """The L1 distance, and one less the generalised IoU (Rezatofighi et al., 2019), each with its gain."""
    low, high = corners(found).split(2, dim=-1)
    true_low, true_high = corners(true).split(2, dim=-1)
    shared = _area((high.minimum(true_high) - low.maximum(true_low)).clamp(min=0))
    union = (_area(high - low) + _area(true_high - true_low) - shared).clamp(min=1e-12)
    hull = _area(high.maximum(true_high) - low.minimum(true_low)).clamp(min=1e-12)
    return _L1_GAIN * (found - true).abs().sum(-1) + _GIOU_GAIN * (2 - shared / union - union / hull)


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
