"""One resident detector, whose weights are swapped for each job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from fedcav.data.augment import Batch, as_images, padded, plan
from fedcav.data.frames import IGNORED, Frames
from fedcav.detectors.base import Model, ModelCard
from fedcav.detectors.card import count_card
from fedcav.runtime.store import read_arrays, write_arrays
from fedcav.seeds import derive, stream
from fedcav.settings import TrainSettings
from fedcav.training.flat import FlatWeights
from fedcav.training.graphs import Graphs
from fedcav.training.optimizers import learning_rate
from fedcav.training.step import Step, Terms
from fedcav.training.torch_lock import TORCH_LOCK, seeded

CHECKPOINT_PERIOD_S = 30.0
_LEAST_FRESHNESS = 0.1
_LEAST_BOXES_ON_A_GPU = 32
_INFERENCE_PIXELS = {"cpu": 200_000, "cuda": 4_000_000}


class Fit(NamedTuple):
    loss: float
    """Mean per image."""
    rms_loss: float
    """Root mean square, of each batch's loss per image."""
    steps: int
    mean_gradient: np.ndarray | None
    """Of the detector's loss per image, if the terms asked for it."""


class Trainer:
    def __init__(self, model: Model, classes: list[str], seed: int, device: str) -> None:
        self._config, self.device = (model, classes, seed, device), torch.device(device)
        with TORCH_LOCK, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.detector = model.assemble(classes)
        self.graphs: Graphs | None = None
        if self.device.type == "cuda":
            self.graphs = Graphs(self.device)
            # By default cuDNN rounds float32 to TF32's ten bits.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.flat = FlatWeights(self.detector, self.device)
        self.layout = self.flat.layout
        self.is_new = True
        """Whether it still holds its first weights."""
        self._steps: dict[object, Step] = {}
        self._twins: dict[str, Trainer] = {}

    def weights(self) -> np.ndarray:
        return self.flat.read()

    def load(self, weights: np.ndarray) -> None:
        self.flat.write(weights)
        self.is_new = False

    def twin(self, role: str, weights: np.ndarray) -> Trainer:
        """Another resident copy, one for each role, in evaluation mode and holding these weights."""
        twin = self._twins[role] = self._twins.get(role) or Trainer(*self._config)
        twin.load(weights)
        twin.detector.module.eval()
        return twin

    def train(
        self,
        frames: Frames,
        settings: TrainSettings,
        progress: tuple[float, float],
        seed: int,
        terms: Terms = Terms(),  # noqa: B008  (it is frozen)
        checkpoint: Path | None = None,
    ) -> Fit:
        """Train on every frame `settings.epochs` times.

        `progress` is the stretch of the run's learning-rate schedule that this job covers. A long job saves itself
        to `checkpoint` now and then, and goes on from there if it finds one.
        """
        kind = (settings.optimizer, settings.momentum, settings.weight_decay, settings.clip_norm, settings.precision)
        step = self._steps[kind] = self._steps.get(kind) or Step(self.detector, self.flat, settings)
        changing, self.is_new = step.begin(terms), False
        batches, first = list(_batches(len(frames), settings, stream(seed, "order"))), 0
        if checkpoint and checkpoint.exists():
            saved = read_arrays(checkpoint)
            first = saved.pop("next").item()
            for name, values in saved.items():
                changing[name].copy_(torch.from_numpy(values))
        saved_s = time.monotonic()
        checked = [self.flat.parameters, *changing.values()]  # alone too, or the statistics' change would hide theirs
        for number in range(first, len(batches)):
            now = progress[0] + (progress[1] - progress[0]) * number / len(batches)
            # BatchNorm takes a plain mean of the job's first batches, then has a short memory: Ultralytics' 0.03 would
            # still mostly hold the statistics of earlier weights when a job ends.
            freshness = max(1 / (number + 1), _LEAST_FRESHNESS)
            scalars = np.array([learning_rate(settings, now), now, freshness, terms.pull], np.float32)
            planned = plan([frames[index] for index in batches[number].tolist()], settings, stream(seed, number))
            if self.device.type == "cuda":
                planned = planned._replace(targets=_widened(planned.targets))
            arrays = (*planned, scalars)
            if not (self.graphs and step.graph_key and self.graphs.run(step.graph_key, step, arrays, checked)):
                inputs = [torch.from_numpy(array).to(self.device) for array in arrays]
                with seeded(derive(seed, number), self.device), _without_denormals():
                    step(*inputs)
            if checkpoint and time.monotonic() - saved_s > CHECKPOINT_PERIOD_S:
                state = {name: tensor.cpu().numpy() for name, tensor in changing.items()}
                write_arrays(checkpoint, state | {"next": np.array([number + 1])})
                saved_s = time.monotonic()
        loss, squared = (step.losses / (len(frames) * settings.epochs)).tolist()
        mean_gradient = (step.gradient_sum / len(batches)).cpu().numpy() if terms.sums_gradients else None
        return Fit(loss, squared**0.5, len(batches), mean_gradient)

    def batches(self, frames: Frames, size: int | None = None) -> Iterator[Batch]:
        """The frames in order and as they are, for a pass in evaluation mode."""
        self.detector.module.eval()
        height, width = frames[0].image.shape[:2]
        size = size or max(1, _INFERENCE_PIXELS.get(self.device.type, 1_000_000) // (height * width))
        for start in range(0, len(frames), size):
            images, boxes = zip(*(frames[index] for index in range(start, min(start + size, len(frames)))), strict=True)
            pixels, targets = (torch.from_numpy(array).to(self.device) for array in (np.stack(images), padded(boxes)))
            yield Batch(as_images(pixels), targets)

    @torch.no_grad()
    def losses(self, frames: Frames) -> np.ndarray:
        """Of each frame, alone."""
        detector, progress = self.detector, torch.zeros((), device=self.device)
        with _without_denormals():
            found = [detector.loss(detector.forward(one.images), one, progress) for one in self.batches(frames, 1)]
        return torch.stack(found).cpu().numpy()

    @torch.no_grad()
    def detect(self, frames: Frames) -> list[np.ndarray]:
        """Always in float32, so that a score is that of the exported model."""
        with _without_denormals():
            found = [rows for batch in self.batches(frames) for rows in self.detector.detect(batch.images)]
        height, width = frames[0].image.shape[:2]
        for detections in found:
            detections[:, :4] = detections[:, :4].clip(0, [width, height, width, height])
        return found

    def card(self, shape: tuple[int, int]) -> ModelCard:
        """Count one forward pass at this height and width."""
        model, classes, *_ = self._config
        self.flat.train_only(None)
        return count_card(
            model, self.detector, self.layout, len(classes), torch.zeros(1, 3, *shape, device=self.device)
        )


def _batches(count: int, settings: TrainSettings, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in range(settings.epochs):
        yield from np.array_split(rng.permutation(count), settings.steps(count) // settings.epochs)


def _widened(targets: np.ndarray) -> np.ndarray:
    """With room for more boxes. Empty ones cost a GPU next to nothing, and each new shape costs a graph."""
    padding = np.array([IGNORED, 0, 0, 0, 0], np.float32)
    room = np.tile(padding, (len(targets), max(0, _LEAST_BOXES_ON_A_GPU - targets.shape[1]), 1))
    return np.concatenate([targets, room], axis=1)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """They slow a CPU many times over. The flag would change NumPy's results on this thread too, so it is put back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
