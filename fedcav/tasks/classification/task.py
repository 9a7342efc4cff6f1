"""Image classification as a task: a classifier, its classes, and accuracy."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from io import BytesIO
from pathlib import Path

import numpy as np

from fedcav.cache import file_sha256, source_sha256
from fedcav.classifiers import base
from fedcav.classifiers.base import Classifier, Problem
from fedcav.data.classification.stored import Labelled, StoredImages
from fedcav.data.examples import AlteredExamples, Examples
from fedcav.errors import InputError
from fedcav.installed import needs_training_libraries
from fedcav.seeds import stream
from fedcav.tasks.base import Score, Task, WeightedScore
from fedcav.tasks.classification.pictures import PREDICTIONS, image_sheet, spaced_images
from fedcav.training.network import ModelCard, Network


@dataclass(frozen=True)
class Classification(Task):
    """The task of naming the one class that a square image shows."""

    model: Classifier
    classes: tuple[str, ...] = ()
    channels: int = 3
    side_px: int = 32

    metrics = {"accuracy": "Accuracy"}
    tables = {"classes": ("class", "images", "accuracy")}

    @property
    def libraries(self) -> tuple[str, ...]:
        return self.model.libraries

    @property
    def input_files(self) -> list[Path]:
        return self.model.input_files

    @property
    def problem(self) -> Problem:
        """What the model is built for."""
        return Problem(len(self.classes), self.channels, self.side_px)

    def network_key(self) -> object:
        code = [source_sha256(base.__file__), *map(metadata.version, self.libraries)]
        return [self.model.identity, list(map(file_sha256, self.input_files)), self.problem, code]

    def build_network(self) -> Network:
        return self.model.assemble(self.problem)

    def card_without_torch(self, input_shape: tuple[int, ...]) -> ModelCard:
        if self.model.weights or self.model.freeze:
            raise InputError(needs_training_libraries("model: measuring one with `weights` or `freeze`"))
        return self.model.card_without_torch(self.problem, input_shape[-1])

    def score_models(self, examples: StoredImages, predictions: Sequence[Sequence[np.ndarray]]) -> Score:
        right = np.mean([_is_right(examples, scores) for scores in predictions], axis=0)
        counts = np.bincount(examples.labels, minlength=len(self.classes)).tolist()
        hits = np.bincount(examples.labels, right, len(self.classes)).tolist()
        by_class = [
            [name, count, own / count if count else np.nan]
            for name, count, own in zip(self.classes, counts, hits, strict=True)
        ]
        return Score({"accuracy": float(right.mean())}, {"classes": by_class})

    def weighted_headline(self, examples: StoredImages, predictions: Sequence[np.ndarray]) -> WeightedScore:
        right = _is_right(examples, predictions)
        return lambda weights: float(np.average(right, weights=weights))

    def mislabelled(self, examples: Examples, chance: float, seed: int) -> Examples:
        return AlteredExamples(examples, partial(_mislabel, chance, len(self.classes), seed))

    def illustrate(self, examples: Examples, predict: Callable[[Examples], list[np.ndarray]]) -> dict[str, bytes]:
        shown = spaced_images(examples)
        predicted = np.argmax(predict(shown), axis=1).tolist()
        image_sheet(shown, self.classes, predicted).save(content := BytesIO(), "jpeg", quality=90)
        return {PREDICTIONS: content.getvalue()}

    def import_libraries(self) -> None:
        import_module("fedcav.classifiers.network")


def _is_right(examples: StoredImages, scores: Sequence[np.ndarray]) -> np.ndarray:
    return np.argmax(scores, axis=1) == examples.labels


def _mislabel(chance: float, class_count: int, seed: int, example: Labelled) -> Labelled:
    image, label = example
    rng = stream(seed, "labels", zlib.crc32(image.tobytes()))  # so an image is wrong the same way in each job
    if rng.random() < chance:
        label = (label + int(rng.integers(1, class_count))) % class_count
    return Labelled(image, label)
