"""The work that a worker does. A job's result depends on its arguments alone, so it can run anywhere, or twice."""

import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedcav.cache import cached, source_sha256
from fedcav.data.frames import Frame, Frames, StoredFrames
from fedcav.detectors import base
from fedcav.detectors.base import Model, ModelCard
from fedcav.errors import InputError
from fedcav.settings import TrainSettings
from fedcav.training.metrics import Score, score_frames
from fedcav.training.store import read_weights, write_weights

if TYPE_CHECKING:
    from fedcav.training.pool import Pool
    from fedcav.training.trainer import Trainer


_MOST_FRAMES_DRAWN = 256


@dataclass(frozen=True)
class Recipe:
    """What all the jobs of a run have in common."""

    model: Model
    classes: tuple[str, ...]
    train: TrainSettings
    seed: int
    device: str = "cpu"

    def __hash__(self) -> int:
        return hash((self.model.name, self.classes, self.seed))


@lru_cache(maxsize=1)
def _resident(recipe: Recipe) -> "Trainer":
    import torch

    from fedcav.training.trainer import Trainer

    try:
        torch.zeros(1, device=recipe.device).item()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device '{recipe.device}' cannot be used: {str(error).splitlines()[0]}") from None
    trainer = Trainer(recipe.model, list(recipe.classes), recipe.seed, recipe.device)
    torch.set_num_threads(recipe.train.threads)  # after the build, since importing Ultralytics sets it too
    torch.set_flush_denormal(True)
    return trainer


def _loaded(recipe: Recipe, weights: Path) -> "Trainer":
    trainer = _resident(recipe)
    trainer.load(read_weights(weights, writable=True))
    return trainer


def warm_up(recipe: Recipe) -> None:
    _resident(recipe)


def initialise(recipe: Recipe, out: Path) -> None:
    _resident.cache_clear()  # the resident model may have been used
    write_weights(out, _resident(recipe).weights())


def is_worth_drawing_first(frames: Frames) -> bool:
    """Whether the frames take work to make, and are few enough to hold in memory."""
    return not isinstance(frames, StoredFrames | list) and len(frames) <= _MOST_FRAMES_DRAWN


def draw(frames: Frames) -> list[Frame]:
    return [frames[index] for index in range(len(frames))]


def train(recipe: Recipe, start: Path, frames: Frames, progress: tuple[float, float], seed: int, out: Path) -> float:
    """Write the trained weights to `out`, and return the mean loss."""
    trainer = _loaded(recipe, start)
    if recipe.train.epochs > 1 and is_worth_drawing_first(frames):
        frames = draw(frames)
    loss = trainer.train(frames, recipe.train, progress, seed)
    write_weights(out, trainer.weights())
    return loss


def detect(recipe: Recipe, weights: Path, frames: Frames) -> list[np.ndarray]:
    return _loaded(recipe, weights).detect(frames)


def evaluate(recipe: Recipe, weights: Path, frames: StoredFrames) -> Score:
    return score_frames(frames, detect(recipe, weights, frames), len(recipe.classes))


def export(recipe: Recipe, weights: Path, out: Path) -> None:
    _loaded(recipe, weights).detector.export(out, recipe.train.imgsz)


def _measure(recipe: Recipe, shape: tuple[int, int]) -> ModelCard:
    return _resident(recipe).card(shape)


def model_card(recipe: Recipe, shape: tuple[int, int], pool: "Pool") -> ModelCard:
    """The model's size and cost. Once it is in the cache, no worker starts and torch is not imported."""

    def build(folder: Path) -> None:
        (folder / "card.json").write_text(json.dumps(asdict(pool.submit(_measure, recipe, shape).result())))

    code = [source_sha256(base.__file__), type(recipe.model).__module__, version("ultralytics")]
    folder = cached("models", [recipe.model.model_dump(), len(recipe.classes), shape, code], build)
    return ModelCard(**json.loads((folder / "card.json").read_text()))
