"""The examples of image classification: a dataset's images, each with its class."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from fedcav.classifiers import CLASSIFIERS, Classifier
from fedcav.data.classification.dataset import USES, ClassifiedImages
from fedcav.data.classification.layouts import layout_of
from fedcav.data.classification.stored import StoredImages
from fedcav.data.classification.subsets import choose_images, with_classes
from fedcav.errors import call_collecting_errors
from fedcav.tasks.classification import Classification
from fedcav.tasks.classification.pictures import image_sheet, spaced_images
from fedcav.tasks.mixes import ClientMixes
from fedcav_sim.fleet.client_data import ClientData
from fedcav_sim.results.phrases import counted
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.data_source import DataSource
from fedcav_sim.traffic.trace import Trace


def read_classified_images(scenario: Scenario) -> ClassifiedImages:
    """The scenario's dataset, with the classes and the images that it chose."""
    data = scenario.data
    whole = with_classes(layout_of(Path(data.source)).read(), data.classes)
    pretraining_images = scenario.model.pretrain.frames if scenario.model.pretrain else 0
    return choose_images(whole, data.train, data.test, data.server, pretraining_images, scenario.evaluation.examples)


@dataclass(eq=False)
class ClassificationData(DataSource):
    """The images of a run that classifies, which `data.partition` deals to the vehicles."""

    dataset: ClassifiedImages
    _stored: dict[tuple[str, int], StoredImages] = field(default_factory=dict)

    @cached_property
    def task(self) -> Classification:
        model = self.scenario.model
        assert isinstance(model, Classifier)
        dataset = self.dataset
        return Classification(model, tuple(dataset.classes), dataset.pixels.channels, self.scenario.train.imgsz)

    def task_of_model(self, name: str) -> Classification:
        train = self.scenario.train
        model = CLASSIFIERS[name](name=name, freeze=self.scenario.model.freeze)
        return replace(self.task, model=model, side_px=train.charged_imgsz or train.imgsz)

    def input_shape(self, long_side_px: int, is_square: bool = False) -> tuple[int, ...]:
        return self.dataset.pixels.channels, long_side_px, long_side_px

    def client_data(self, live_trace: Trace | None) -> ClientData:
        return self.dealt(self.dataset, lambda ids, imgsz: self._decoded("train", imgsz).take(ids))

    def client_mixes(self, held: list[np.ndarray], live_trace: Trace | None) -> ClientMixes:
        classes = self.dataset.main_classes()
        return ClientMixes.of(self.dataset.labels[self.dataset.val].tolist(), (classes[own].tolist() for own in held))

    @property
    def test_examples(self) -> StoredImages:
        return self._decoded("val")

    @property
    def pretraining_examples(self) -> StoredImages:
        """The images that `model.pretrain` trains on."""
        return self._decoded("pretraining")

    @property
    def server_images(self) -> int:
        return len(self.dataset.server)

    def server_examples(self, positions: np.ndarray) -> StoredImages:
        return self._decoded("server").take(positions)

    def make_examples(self) -> None:
        call_collecting_errors(partial(self._decoded, use) for use in USES if len(getattr(self.dataset, use)))

    def preview(self, folder: Path) -> str:
        dataset = self.dataset
        image_sheet(spaced_images(self._decoded("train")), dataset.classes).save(folder / "frames.png")
        training = counted(len(dataset.train), "training image")
        return f"{training} of {len(dataset.classes):,} classes; {len(dataset.val):,} to evaluate on"

    @property
    def notes(self) -> list[str]:
        return [*self.dataset.notes, *(f"Skipped {cause}: {n:,}." for cause, n in self.dataset.skipped.items())]

    def _decoded(self, use: str, imgsz: int | None = None) -> StoredImages:
        key = (use, imgsz or self.scenario.train.imgsz)
        if key not in self._stored:
            self._stored[key] = self.dataset.decode(*key)
        return self._stored[key]
