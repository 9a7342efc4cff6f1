"""FedPAC (Xu, Tong and Huang, 2023), for classification and adapted to detection.

An image's feature is what the last layer reads, and an object's is the finest map's vector at its centre. The personal
head is the classifier. The client trains that, then the rest with λ MSE(feature, its class's global centroid). The
server averages, and gives each client the mix of this round's classifiers that minimises αᵀ (diag(V) + D) α. The model
that is scored is the plain average.
"""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
from pydantic import Field
lazy import torch
lazy from scipy.optimize import nnls
lazy from torch import Tensor

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update
from fedcav.data.examples import ChosenExamples, Examples
from fedcav.layout import Arrays, Layout, TensorInfo
from fedcav.training.network import EXAMPLES_NORMALISED_TOGETHER, ModelCard
lazy from fedcav.data.augment import Batch
lazy from fedcav.training.local import LocalJob


class FedPac(Algorithm):
    """Aligns features to global class centroids, and gives each client its own mix of the classifiers."""

    needs_each_update = True
    needs_features = True
    needs_clients_directly = True
    needs_parts = ("classifier",)
    extra_passes_once = 3

    alignment: float = Field(1, ge=0, le=1000)
    """The term that draws features towards their class's centroid has this weight, λ, in a client's loss."""

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        table = 4 * card.classes * card.feature_channels
        return table, 2 * table + 4 * card.classes + 4

    def personalise(
        self, weights: np.ndarray, client: int, state: Arrays, broadcast: Arrays, layout: Layout
    ) -> np.ndarray:
        own = weights.copy()
        if (classifier := broadcast.get(f"classifier {client}")) is not None:
            own[layout.mask(_is_classifier)] = classifier
        return own

    def train(self, job: LocalJob) -> None:
        counts, means, squares = _class_moments(job)
        shares = counts / max(1, counts.sum())
        signature = shares[:, None] * means
        variance = ((shares * squares).sum() - np.square(signature).sum()) / max(1, counts.sum())
        job.extras.update(signature=signature, variance=np.array([variance]))
        job.fit(parts=("classifier",), epochs=1)
        centroids = torch.tensor(job.broadcast.get("centroids", 0 * means)).to(job.trainer.device, torch.float32)

        def penalty(output: Any, batch: Any) -> Tensor:
            classes, features = _object_features(output, batch)
            known = centroids[classes].any(1)
            errors = (features - centroids[classes]).square().mean(1)
            return self.alignment * (errors * known).sum() / max(1, len(known))

        job.fit(parts=("backbone", "neck", "head"), penalty=penalty)
        job.extras["counts"], job.extras["centroids"], _ = _class_moments(job)

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        is_classifier = server.card.mask(_is_classifier)
        average = RunningMean()
        heads = {}
        extras = []
        for update in updates:
            average.add(update.weights, update.images)
            heads[update.client] = update.weights[is_classifier]
            extras.append(update.extras)
        counts, centroids, signatures, variances = (
            np.stack([one[key] for one in extras]) for key in ("counts", "centroids", "signature", "variance")
        )
        totals = counts.sum(0)[:, None]
        fresh = (counts[..., None] * centroids).sum(0) / totals.clip(1)
        server.broadcast["centroids"] = np.where(totals > 0, fresh, server.broadcast.get("centroids", 0))
        for index, client in enumerate(heads):
            shares = collaboration(signatures.reshape(len(heads), -1), variances[:, 0], index)
            server.broadcast[f"classifier {client}"] = np.average(list(heads.values()), 0, shares).astype(np.float32)
        return average.result()


def collaboration(signatures: np.ndarray, variances: np.ndarray, own: int) -> np.ndarray:
    """Return α, the share of each client's classifier in that of client number `own`.

    It minimises αᵀPα on the simplex. With P = AᵀA, it is the non-negative least-squares x for Ax = 0 and Σx = 1,
    scaled.
    """
    root = np.vstack([np.diag(np.sqrt(variances.clip(0) + 1e-12)), (signatures[own] - signatures).T])
    shares, _ = nnls(np.vstack([root / np.abs(root).max(), np.ones(len(variances))]), np.r_[np.zeros(len(root)), 1])
    return shares / shares.sum()


def _is_classifier(tensor: TensorInfo) -> bool:
    return tensor.part == "classifier"


def _object_features(output: Any, batch: Any) -> tuple[Tensor, Tensor]:
    """Return the class and the feature vector of each sure object in the batch. An image with a class is one object."""
    if not isinstance(batch, Batch):
        return batch.labels, output.features.float()
    is_object = batch.targets[..., 0] >= 0
    if batch.sureness is not None:
        is_object &= batch.sureness == 1
    image, box = is_object.nonzero(as_tuple=True)
    targets = batch.targets[image, box]
    features = output.maps[0]
    cells = ((targets[:, 1:3] + targets[:, 3:]) / 2 * features.shape[3] / batch.images.shape[3]).long()
    rows = cells[:, 1].clamp(0, features.shape[2] - 1)
    columns = cells[:, 0].clamp(0, features.shape[3] - 1)
    return targets[:, 0].long(), features[image, :, rows, columns].float()


def _with_labels(job: LocalJob) -> Iterator[Examples]:
    """The job's examples, a few at a time if it is a teacher that labels them. Only its sure labels are kept."""
    if (teacher := job.terms.labeller) is None:
        yield job.examples
        return
    for positions in batched(range(len(job.examples)), EXAMPLES_NORMALISED_TOGETHER, strict=False):
        frames = teacher.labelled(ChosenExamples(job.examples, positions))
        yield [frame._replace(boxes=frame.boxes[frame.boxes[:, 6] == 1]) for frame in frames]


def _class_moments(job: LocalJob) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each class's number of objects, their mean feature, and their features' mean squared norm."""
    class_count = job.trainer.network.class_count
    with torch.no_grad():
        batches = (batch for examples in _with_labels(job) for batch in job.trainer.batches(examples))
        found = [_object_features(job.trainer.network.forward(batch.images), batch) for batch in batches]
    classes, features = (torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True))
    counts = np.bincount(classes, minlength=class_count)
    sums = np.zeros((class_count, features.shape[1]))
    np.add.at(sums, classes, features)
    squares = np.bincount(classes, np.square(features).sum(1), class_count)
    return counts, sums / counts.clip(1)[:, None], squares / counts.clip(1)
