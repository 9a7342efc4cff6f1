"""The examples of object detection: a dataset's images, or the frames of the vehicles' cameras."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fedcav.data.classes import with_classes
from fedcav.data.dataset import Dataset, attribute_columns
from fedcav.data.frames import StoredFrames, frame_shape
from fedcav.data.readers import read_dataset
from fedcav.data.settings import ServerImages
from fedcav.data.subsets import choose_images
from fedcav.data.vocabulary import DISTRICT
from fedcav.detectors import MODELS, Model
from fedcav.errors import InputError, call_collecting_errors
from fedcav.tasks.detection import Detection
from fedcav.tasks.detection.metrics import sliced_attributes
from fedcav.tasks.detection.pictures import frame_sheet, telling_frames
from fedcav.tasks.mixes import ClientMixes
from fedcav_sim.camera.capture import Camera
from fedcav_sim.camera.conditions import CONDITIONS, Conditions, WeatherZones
from fedcav_sim.camera.settings import CLASSES
from fedcav_sim.fleet.client_data import AlongRoute, ClientData, Recordings
from fedcav_sim.results.phrases import counted
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation.data_source import DataSource
from fedcav_sim.traffic.fleet import Fleet, build_fleet, ids_to_set_aside
from fedcav_sim.traffic.source import Traffic
from fedcav_sim.traffic.trace import Trace

_FRAMES_SHOWN = 12


def read_scenario_dataset(scenario: Scenario) -> Dataset | None:
    """The scenario's dataset, with the classes and the images that it chose. None if the vehicles use the camera."""
    if scenario.uses_camera:
        return None
    data = scenario.data
    try:
        as_given = read_dataset(Path(data.source))
    except InputError:
        if not data.has_class_labels:
            raise
        name = scenario.model.name
        raise InputError(
            f"model: {name} detects objects, but data.source has no boxes. Name a classifier: cnn"
        ) from None
    whole = with_classes(as_given, data.classes)
    pretrain = scenario.model.pretrain
    pretraining = ServerImages.model_construct(where=pretrain.where, frames=pretrain.frames) if pretrain else None
    return choose_images(whole, data.train, data.test, data.server, pretraining, scenario.evaluation.examples)


@dataclass(eq=False)
class DetectionData(DataSource):
    """The frames of a run. Without a dataset, the camera draws them from the traffic."""

    traffic: Traffic | None
    dataset: Dataset | None
    surveyed: Callable[[], Traffic | None]
    """Gives the traffic in which the test, server and pretraining frames are taken."""
    _train_frames: dict[int, StoredFrames] = field(default_factory=dict)

    @cached_property
    def task(self) -> Detection:
        assert isinstance(self.scenario.model, Model)
        return Detection(self.scenario.model, tuple(self.dataset.classes if self.dataset else CLASSES))

    def task_of_model(self, name: str) -> Detection:
        return replace(self.task, model=MODELS[name](name=name, freeze=self.scenario.model.freeze))

    def input_shape(self, long_side_px: int, is_square: bool = False) -> tuple[int, ...]:
        return 3, *((long_side_px, long_side_px) if is_square else self.shape(long_side_px))

    def shape(self, long_side_px: int) -> tuple[int, int]:
        """A frame's height and width."""
        stride_px = self.scenario.model.stride_px
        if self.dataset:
            return self.dataset.shape(long_side_px, stride_px)
        return frame_shape(long_side_px, self.scenario.data.camera.aspect, stride_px)

    @cached_property
    def camera(self) -> Camera:
        """The camera in the run's own traffic."""
        assert self.traffic is not None
        return replace(self._survey[0], trace=self.traffic.trace, seed=self.scenario.seed)

    @property
    def weather_zones(self) -> WeatherZones | None:
        return self.camera.weather_zones if self.traffic and self.scenario.gathers_images else None

    @cached_property
    def _survey(self) -> tuple[Camera, Fleet]:
        """The camera in the surveyed traffic, and that traffic's trips by their use."""
        surveyed = self.surveyed()
        assert surveyed is not None
        scenario = self.scenario
        trace = surveyed.trace
        seed = scenario.survey_seed
        zones = WeatherZones(scenario.zones, surveyed.streets, trace, scenario.seed)
        camera = Camera(scenario.data.camera, self.shape(scenario.train.imgsz), trace, surveyed.streets, zones, seed)
        return camera, build_fleet(trace, seed, None, scenario.fleet.trip_share, ids_to_set_aside(trace, seed))

    @cached_property
    def pretraining_examples(self) -> StoredFrames:
        """The frames that `model.pretrain` trains on."""
        if self.dataset:
            return self.dataset.decode("pretraining", self.shape(self.scenario.train.imgsz))
        pretrain = self.scenario.model.pretrain
        assert pretrain is not None
        camera, trips = self._survey
        return camera.stored_frames(camera.pretraining_rows(trips, pretrain.frames), pretrain.where)

    @cached_property
    def test_examples(self) -> StoredFrames:
        if self.dataset:
            return self.dataset.decode("val", self.shape(self.scenario.train.imgsz))
        camera, trips = self._survey
        set_aside = trips.test_trips if self.scenario.evaluation.examples == "test" else trips.validation_trips
        frames = camera.stored_frames(camera.test_rows(set_aside, self.scenario.data.test.where))
        if not frames.box_counts(len(CLASSES)).any():
            raise InputError(
                "data.source: no evaluation frame shows a road user 8 px tall. "
                "Add traffic or time, or raise train.imgsz."
            )
        return frames

    @cached_property
    def _server_frames(self) -> StoredFrames:
        if self.dataset:
            return self.dataset.decode("server", self.shape(self.scenario.train.imgsz))
        server = self.scenario.data.server
        camera, trips = self._survey
        assert server and server.frames is not None
        return camera.stored_frames(camera.server_rows(trips, server.frames), server.where)

    @property
    def server_images(self) -> int:
        if self.scenario.data.server is None:
            return 0
        return len(self.dataset.server if self.dataset else self._server_frames)  # a dataset's need no decoding

    def server_examples(self, positions: np.ndarray) -> StoredFrames:
        return self._server_frames.take(positions)

    @property
    def train_examples(self) -> StoredFrames | None:
        """A dataset's training frames."""
        return self._decoded(self.scenario.train.imgsz) if self.dataset else None

    def make_examples(self) -> None:
        call_collecting_errors(
            [
                lambda: self.test_examples,
                lambda: self.train_examples,
                lambda: self.scenario.model.pretrain and self.pretraining_examples,
                lambda: self.server_images and self._server_frames,
            ]
        )

    def client_data(self, live_trace: Trace | None) -> ClientData:
        data = self.scenario.data
        seed = self.scenario.seed
        if self.dataset and not data.follows_traffic:
            return self.dealt(self.dataset, self._chosen)
        if self.traffic is None:
            raise InputError("data.partition: `route` needs traffic.source")
        camera = self.camera.on(live_trace) if live_trace else self.camera
        if self.dataset:
            return AlongRoute(camera, self.vehicles, seed, self.dataset, self._chosen)
        return Recordings(camera, self.vehicles, seed, self.shape)

    def client_mixes(self, held: list[np.ndarray], live_trace: Trace | None) -> ClientMixes:
        if self.dataset:
            groups = self._groups_of_images(self.dataset)
            return ClientMixes.of(groups[len(self.dataset.train) :], ([groups[index] for index in own] for own in held))
        camera = self.camera.on(live_trace) if live_trace else self.camera

        def groups_at(rows: np.ndarray) -> list[tuple[str, ...]]:
            places = zip(camera.districts_at(rows), camera.conditions_at(rows), strict=True)
            return [(district, *CONDITIONS[found]) for district, found in places]

        tests = self.test_examples.attributes
        test_groups = zip(*(tests[name] for name in (DISTRICT, *Conditions._fields)), strict=True)
        return ClientMixes.of(list(test_groups), map(groups_at, held))

    def _groups_of_images(self, dataset: Dataset) -> list[Hashable]:
        """The group of each training and then each test image: its attributes if those deal it, else its class."""
        images = [*dataset.train, *dataset.val]
        columns = sliced_attributes(attribute_columns(images))
        if columns and self.scenario.data.partition.reads_attributes:
            return list(zip(*columns.values(), strict=True))
        return replace(dataset, train=images).main_classes().tolist()

    def preview(self, folder: Path) -> str:
        tests = self.test_examples
        shown = self.train_examples or tests
        classes = self.task.classes
        frame_sheet(telling_frames(shown, _FRAMES_SHOWN), classes).save(folder / "frames.png")
        text = counted(len(tests), "synthetic frame")
        if self.dataset:
            empty = sum(not len(image.boxes) for image in self.dataset.train)
            text = f"{counted(len(shown), 'training image')}, {empty:,} of them with no label; {len(tests):,}"
        counts = zip(tests.box_counts(len(classes)), classes, strict=True)
        return f"{text} to evaluate on, with boxes: " + ", ".join(f"{count} {name}" for count, name in counts)

    @property
    def notes(self) -> list[str]:
        if self.dataset is None:
            return []
        return [*self.dataset.notes, *(f"Skipped {cause}: {n:,}." for cause, n in self.dataset.skipped.items())]

    def _chosen(self, images: np.ndarray, imgsz: int) -> StoredFrames:
        return self._decoded(imgsz).take(images)

    def _decoded(self, imgsz: int) -> StoredFrames:
        assert self.dataset is not None
        if imgsz not in self._train_frames:
            self._train_frames[imgsz] = self.dataset.decode("train", self.shape(imgsz))
        return self._train_frames[imgsz]
