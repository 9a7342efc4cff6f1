"""Adaptive hierarchical aggregation (Jia et al., 2024), after the authors' released code: two stages on the server.

First, client i is weighted by nᵢ qᵢ, where qᵢ is how alike its early features and the global model's are on the
server's images: normalised mutual information times SSIM. (The release takes a softmax of that, which saturates.)
Then the average is distilled, for one pass, from the clients' outputs weighted the same way.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from pydantic import Field
lazy import torch
lazy from scipy.ndimage import uniform_filter
lazy from scipy.stats import entropy
lazy from torch import Tensor
lazy from torch.nn.functional import smooth_l1_loss

from fedcav.algorithms.base import Algorithm, RunningMean, Server, Update
lazy from fedcav.detectors.base import Detector
lazy from fedcav.training.trainer import Trainer

_BINS = 32
_WINDOW = 7
_CLIP_NORM = 10.0  # an early average does not suit its BatchNorm statistics, and its outputs are huge


class Aha(Algorithm):
    """Weights clients by how well their features agree with the global model's, then distils their ensemble."""

    needs_each_update = True
    needs_detector = True
    needs_server_model = True

    images: int = Field(32, ge=1, le=1024)
    """The server compares and distils the models on this many of its images, drawn anew each round."""
    lr: float = Field(0.0001, ge=0, le=10)
    """The server distils the clients' models at this learning rate."""

    def server_work(self, updates: int, images: int) -> tuple[int, int]:
        used = min(self.images, images)
        return used, used * (1 + updates)

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        trainer = server.trainer
        assert trainer is not None and server.examples is not None
        drawn = server.rng.permutation(len(server.examples))[: self.images].tolist()
        frames = [server.examples[index] for index in drawn]
        reference, _ = _features_and_outputs(trainer, current, frames)
        average = RunningMean()
        shares: list[float] = []
        ensemble: list[Tensor] = []
        for update in updates:
            features, outputs = _features_and_outputs(trainer, update.weights, frames)
            share = update.images * max(1e-6, float(np.mean(list(map(agreement, reference, features, strict=True)))))
            shares.append(share)
            average.add(update.weights, share)
            ensemble = [share * new + (ensemble[index] if ensemble else 0) for index, new in enumerate(outputs)]

        trainer.load(average.result().astype(np.float32))
        trainer.flat.train_only(None)
        for index, batch in enumerate(trainer.batches(frames, 1)):
            outputs = trainer.network.forward(batch.images).predictions
            losses = [
                smooth_l1_loss(ours[0], theirs[index] / sum(shares))
                for ours, theirs in zip(outputs, ensemble, strict=True)
            ]
            gradients = torch.autograd.grad(torch.stack(losses).sum(), trainer.flat.leaves, materialize_grads=True)
            with torch.no_grad():
                norm = torch.nn.utils.get_total_norm(gradients).item()
                if np.isfinite(norm):
                    rate = self.lr * _CLIP_NORM / max(norm, _CLIP_NORM)
                    torch._foreach_add_(trainer.flat.leaves, gradients, alpha=-rate)
        return trainer.weights()


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the normalised mutual information times the SSIM of two feature maps, each scaled to run from 0 to 1."""
    x, y = ((one - one.min()) / max(float(np.ptp(one)), 1e-12) for one in (first.astype(float), second.astype(float)))
    joint = np.histogram2d(x.ravel(), y.ravel(), _BINS, [[0, 1], [0, 1]])[0]
    marginals = entropy(joint.sum(0)) + entropy(joint.sum(1))
    information = 2 * (1 - entropy(joint.ravel()) / marginals) if marginals else 1
    mx, my, xx, yy, xy = (uniform_filter(one, _WINDOW) for one in (x, y, x * x, y * y, x * y))
    luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
    structure = (2 * (xy - mx * my) + 9e-4) / (xx - mx**2 + yy - my**2 + 9e-4)
    return float(information * (luminance * structure).mean())


def _features_and_outputs(trainer: Trainer, weights: np.ndarray, frames: list[Any]) -> tuple[np.ndarray, list[Tensor]]:
    """Return a model's early features on the frames, as the maximum over channels, and its raw outputs."""
    early: list[Tensor] = []
    trainer.load(weights.copy())
    early_layer = cast("Detector", trainer.network).early_layer
    with torch.no_grad(), early_layer.register_forward_hook(lambda _, __, out: early.append(out.amax(1))):
        outputs = [trainer.network.forward(batch.images).predictions for batch in trainer.batches(frames)]
    return torch.cat(early).cpu().numpy(), [torch.cat(parts) for parts in zip(*outputs, strict=True)]
