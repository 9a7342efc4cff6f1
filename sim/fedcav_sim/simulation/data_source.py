"""What a scenario's vehicles see, and what its model is scored on: a dataset, or the camera's frames."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fedcav.data.classes import with_classes
from fedcav.data.dataset import Dataset
from fedcav.data.frames import StoredFrames, frame_shape
from fedcav.data.readers import read_dataset
from fedcav.data.subsets import choose_images
from fedcav.errors import InputError
from fedcav.seeds import stream
from fedcav_sim.camera.capture import Camera
from fedcav_sim.camera.conditions import WeatherZones
from fedcav_sim.camera.settings import CLASSES
from fedcav_sim.fleet.client_data import AlongRoute, ClientData, Recordings, Shards
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.source import Traffic
from fedcav_sim.traffic.trace import Trace


def read_scenario_dataset(scenario: Scenario) -> Dataset | None:
    """The scenario's dataset, with the classes and the images that it chose. None if the vehicles use the camera."""
    if scenario.uses_camera:
        return None
    data = scenario.data
    whole = with_classes(read_dataset(Path(data.source)), data.classes)
    return choose_images(whole, data.train, data.test, data.server)


@dataclass(eq=False)
class DataSource:
    """The examples of a run: the vehicles', the server's and the test set. Each is made when it is first needed."""

    scenario: Scenario
    traffic: Traffic | None
    fleet: Fleet | None
    vehicles: int
    dataset: Dataset | None
    _train_frames: dict[int, StoredFrames] = field(default_factory=dict)

    def shape(self, long_side_px: int) -> tuple[int, int]:
        stride_px = self.scenario.model.stride_px
        if self.dataset:
            return self.dataset.shape(long_side_px, stride_px)
        return frame_shape(long_side_px, self.scenario.data.camera.aspect, stride_px)

    @cached_property
    def camera(self) -> Camera:
        assert self.traffic is not None
        scenario, trace, streets = self.scenario, self.traffic.trace, self.traffic.streets
        climate = WeatherZones(scenario.zones, streets, trace, scenario.seed)
        return Camera(scenario.data.camera, self.shape(scenario.train.imgsz), trace, streets, climate, scenario.seed)

    @cached_property
    def test_examples(self) -> StoredFrames:
        if self.dataset:
            return self.dataset.decode("val", self.shape(self.scenario.train.imgsz))
        assert self.fleet is not None
        frames = self.camera.stored_frames(self.camera.test_rows(self.fleet.test_trips, self.scenario.data.test.where))
        if not frames.box_counts(len(CLASSES)).any():
            raise InputError(
                "data.source: no evaluation frame shows a road user 8 px tall. "
                "Add traffic or time, or raise train.imgsz."
            )
        return frames

    @cached_property
    def server_examples(self) -> StoredFrames | None:
        """The labelled images that the server holds."""
        if (server := self.scenario.data.server) is None:
            return None
        if self.dataset:
            return self.dataset.decode("server", self.shape(self.scenario.train.imgsz))
        assert self.fleet is not None and server.frames is not None
        return self.camera.stored_frames(self.camera.server_rows(self.fleet, server.frames), server.where)

    @property
    def server_images(self) -> int:
        """How many images the server holds. A dataset's are not decoded to tell."""
        if self.scenario.data.server is None:
            return 0
        return len(self.dataset.server if self.dataset else self.server_examples or ())

    @property
    def train_examples(self) -> StoredFrames | None:
        return self._decoded(self.scenario.train.imgsz) if self.dataset else None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.dataset.classes if self.dataset else CLASSES)

    def client_data(self, live_trace: Trace | None) -> ClientData:
        """Each vehicle's images at the start of a run."""
        data, seed, dataset = self.scenario.data, self.scenario.seed, self.dataset
        if dataset and not data.follows_traffic:
            shards = data.partition.shards(dataset, self.vehicles, stream(seed, "data"))
            return Shards(shards, self._decoded, len(dataset.train))
        if self.traffic is None:
            raise InputError("data.partition: `route` needs traffic.source")
        camera = self.camera.on(live_trace) if live_trace else self.camera
        if dataset:
            return AlongRoute(camera, self.vehicles, seed, dataset, self._decoded)
        return Recordings(camera, self.vehicles, seed, self.shape)

    @property
    def notes(self) -> list[str]:
        """Sentences on how the dataset was read and divided."""
        if self.dataset is None:
            return []
        return [*self.dataset.notes, *(f"Skipped {cause}: {n:,}." for cause, n in self.dataset.skipped.items())]

    def _decoded(self, imgsz: int) -> StoredFrames:
        assert self.dataset is not None
        if imgsz not in self._train_frames:
            self._train_frames[imgsz] = self.dataset.decode("train", self.shape(imgsz))
        return self._train_frames[imgsz]
