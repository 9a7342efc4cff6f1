"""One resident detector, whose weights are swapped for each job."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedcav.data.augment import augment, stack_images
from fedcav.data.frames import Frames
from fedcav.detectors.base import Model, ModelCard
from fedcav.settings import TrainSettings
from fedcav.training.optimizers import learning_rate, make_optimizers

_MAX_GRADIENT_NORM = 10.0
_LEAST_NORM_MOMENTUM = 0.1
_INFERENCE_PIXELS = 200_000


class Trainer:
    def __init__(self, model: Model, classes: list[str], seed: int, device: str) -> None:
        torch.manual_seed(seed)
        self.device = torch.device(device)
        self.detector = model.build(classes)
        self._module = self.detector.module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = [tensor for tensor in self._module.parameters() if tensor.requires_grad]
        self._norms = [layer for layer in self._module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        self._statistics = [tensor for norm in self._norms for tensor in norm.buffers() if tensor.is_floating_point()]
        self._sent = [*self._parameters, *self._statistics]

    @torch.no_grad()
    def weights(self) -> np.ndarray:
        return torch.cat([tensor.flatten() for tensor in self._sent]).cpu().numpy()

    @torch.no_grad()
    def load(self, weights: np.ndarray) -> None:
        parts = torch.from_numpy(weights).to(self.device).split([tensor.numel() for tensor in self._sent])
        for tensor, part in zip(self._sent, parts, strict=True):
            tensor.copy_(part.view(tensor.shape))
        for norm in self._norms:
            assert norm.num_batches_tracked is not None
            norm.num_batches_tracked.zero_()

    def train(self, frames: Frames, settings: TrainSettings, progress: tuple[float, float], seed: int) -> float:
        """Train on every frame `settings.epochs` times, and return the mean loss per image.

        `progress` is the stretch of the run's learning-rate schedule that this job covers.
        """
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        batches = list(_batches(len(frames), settings, rng))
        optimizers = make_optimizers(self._parameters, settings)
        total = torch.zeros((), device=self.device)
        self._module.train()
        for step, indices in enumerate(batches):
            now = progress[0] + (progress[1] - progress[0]) * step / len(batches)
            # A plain mean of the job's first batches, then a short memory: Ultralytics' 0.03 would still mostly hold
            # the statistics of earlier weights when a job ends.
            for norm in self._norms:
                norm.momentum = max(1 / (step + 1), _LEAST_NORM_MOMENTUM)
            loss = self.detector.loss(augment([frames[int(i)] for i in indices], settings, rng, self.device), now)
            loss.backward()
            total += loss.detach()
            torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = learning_rate(settings, now)
                optimizer.step()
                optimizer.zero_grad()
        return total.item() / (len(frames) * settings.epochs)

    @torch.no_grad()
    def detect(self, frames: Frames) -> list[np.ndarray]:
        self._module.eval()
        height, width = frames[0].image.shape[:2]
        size = max(1, _INFERENCE_PIXELS // (height * width))
        found = []
        for start in range(0, len(frames), size):
            batch = [frames[index] for index in range(start, min(start + size, len(frames)))]
            found += self.detector.detect(stack_images(batch, self.device))
        for detections in found:
            detections[:, :4] = detections[:, :4].clip(0, [width, height, width, height])
        return found

    def card(self, shape: tuple[int, int]) -> ModelCard:
        """Count one forward pass at this height and width."""
        kept: dict[int, int] = {}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        self._module.eval()
        with FlopCounterMode(display=False) as counter, torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
            self._module(torch.zeros(1, 3, *shape, device=self.device))
        for tensor in self._sent:
            kept.pop(tensor.untyped_storage().data_ptr(), None)
        parameters, statistics = (sum(t.numel() for t in group) for group in (self._parameters, self._statistics))
        return ModelCard(parameters, statistics, float(counter.get_total_flops()), sum(kept.values()))


def _batches(count: int, settings: TrainSettings, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in range(settings.epochs):
        yield from np.array_split(rng.permutation(count), settings.steps(count) // settings.epochs)
