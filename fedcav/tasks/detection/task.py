"""Object detection as a task: a detector, its classes, and mean average precision."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path

import numpy as np

from fedcav.cache import file_sha256, source_sha256
from fedcav.data.examples import AlteredExamples, Examples
from fedcav.data.frames import IGNORED, Frame, StoredFrames
from fedcav.detectors import base
from fedcav.detectors.base import Detector, Model
from fedcav.detectors.offline import import_ultralytics
from fedcav.seeds import stream
from fedcav.tasks.base import Score, Task, WeightedScore
from fedcav.tasks.detection.metrics import AveragePrecision, Matches, Slice, score_frames
from fedcav.tasks.detection.pictures import DETECTIONS, frame_sheet, telling_frames
from fedcav.training.network import ModelCard
from fedcav.versions import library_versions

_FRAMES_SHOWN = 6


@dataclass(frozen=True)
class Detection(Task):
    """The task of finding the objects of some classes in frames."""

    model: Model
    classes: tuple[str, ...] = ()

    metrics = {"map50": "mAP50", "map50_95": "mAP50-95"}
    tables = {"classes": ("class", "boxes", "ap50", "ap50_95"), "slices": Slice._fields}

    @property
    def libraries(self) -> tuple[str, ...]:
        return self.model.libraries

    @property
    def input_files(self) -> list[Path]:
        return self.model.input_files

    def network_key(self) -> object:
        model = self.model
        code = [source_sha256(base.__file__), type(model).__module__, library_versions(*model.libraries)]
        classes = self.classes if model.weights else len(self.classes)  # a checkpoint's are matched by name
        return [
            model.model_dump(exclude={"pretrain"}),
            bool(model.pretrain),
            list(map(file_sha256, model.input_files)),
            classes,
            code,
        ]

    def build_network(self) -> Detector:
        return self.model.assemble(list(self.classes))

    def card_without_torch(self, input_shape: tuple[int, ...]) -> ModelCard:
        return self.model.card_without_torch(len(self.classes), *input_shape[1:])

    def score_models(self, examples: StoredFrames, predictions: Sequence[Sequence[np.ndarray]]) -> Score:
        mean = AveragePrecision.mean([score_frames(examples, found, len(self.classes)) for found in predictions])
        counts = examples.box_counts(len(self.classes)).tolist()
        by_class = zip(self.classes, counts, mean.ap50, mean.ap50_95, strict=True)
        tables = {"classes": list(map(list, by_class)), "slices": list(map(list, mean.slices))}
        return Score({"map50": mean.map50, "map50_95": mean.map50_95}, tables)

    def weighted_headline(self, examples: StoredFrames, predictions: Sequence[np.ndarray]) -> WeightedScore:
        return Matches(list(map(examples.boxes, range(len(examples)))), predictions, len(self.classes)).map50

    def mislabelled(self, examples: Examples, chance: float, seed: int) -> Examples:
        return AlteredExamples(examples, partial(_mislabel, chance, len(self.classes), seed))

    def illustrate(self, examples: Examples, predict: Callable[[Examples], list[np.ndarray]]) -> dict[str, bytes]:
        shown = telling_frames(examples, _FRAMES_SHOWN)
        frame_sheet(shown, self.classes, predict(shown)).save(content := BytesIO(), "jpeg", quality=90)
        return {DETECTIONS: content.getvalue()}

    def import_libraries(self) -> None:
        if "ultralytics" in self.model.libraries:
            import_ultralytics()
            import_module("fedcav.detectors.yolo_network")


def _mislabel(chance: float, class_count: int, seed: int, frame: Frame) -> Frame:
    image, boxes = frame
    rng = stream(seed, "labels", zlib.crc32(boxes.tobytes()))  # so an image is wrong the same way in each job
    wrong = (rng.random(len(boxes)) < chance) & (boxes[:, 0] != IGNORED)
    boxes = boxes.copy()
    boxes[wrong, 0] = (boxes[wrong, 0] + rng.integers(1, max(2, class_count), wrong.sum())) % class_count
    return Frame(image, boxes)
