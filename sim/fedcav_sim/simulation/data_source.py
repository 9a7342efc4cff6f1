"""What a scenario's vehicles see, and what its model is scored on: a dataset, or the camera's frames."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fedcav.data.classes import with_classes
from fedcav.data.dataset import Dataset
from fedcav.data.frames import StoredFrames, frame_shape
from fedcav.data.readers import read_dataset
from fedcav.data.subsets import choose_images
from fedcav.errors import InputError
from fedcav.seeds import stream
from fedcav_sim.camera.conditions import Climate
from fedcav_sim.camera.recorder import Camera
from fedcav_sim.camera.settings import CLASSES
from fedcav_sim.fleet.client_data import AlongRoute, ClientData, Recordings, Shards
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.fleet import DEFAULT_FLEET_SIZE, Fleet, lay_fleet
from fedcav_sim.traffic.source import Traffic, load_traffic
from fedcav_sim.traffic.trace import Trace


class DataSource:
    """The traffic, the fleet in it, and their images. Each part is made when it is first needed."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._train_frames: dict[int, StoredFrames] = {}

    @cached_property
    def traffic(self) -> Traffic | None:
        scenario = self.scenario
        return load_traffic(scenario.traffic, scenario.duration_s, scenario.seed) if scenario.traffic.source else None

    @property
    def duration_s(self) -> float | None:
        limits_s = [self.scenario.duration_s, self.traffic and self.traffic.trace.duration_s]
        return min((limit_s for limit_s in limits_s if limit_s), default=None)

    @cached_property
    def fleet(self) -> Fleet | None:
        """A short run may have as many vehicles as one of the usual length. Those yet to set off have no trip."""
        if self.traffic is None:
            return None
        scenario = self.scenario
        size = scenario.fleet.size

        def lay(trace: Trace, size: int | None = None) -> Fleet:
            return lay_fleet(
                trace, scenario.seed, size, scenario.fleet.trip_share, with_test_trips=scenario.uses_camera
            )

        usual_s = Scenario.model_fields["duration_s"].default
        is_short = scenario.duration_s is not None and scenario.duration_s < usual_s
        if size is None or not is_short or size <= (driving := lay(self.traffic.trace).available):
            return lay(self.traffic.trace, size=size)
        usual = lay(load_traffic(scenario.traffic, usual_s, scenario.seed).trace, size=size)  # it may refuse the size
        fleet = lay(self.traffic.trace, size=driving)
        return replace(fleet, chains=fleet.chains + [[] for _ in range(size - driving)], available=usual.available)

    @property
    def vehicles(self) -> int:
        return len(self.fleet.chains) if self.fleet else self.scenario.fleet.size or DEFAULT_FLEET_SIZE

    @cached_property
    def dataset(self) -> Dataset | None:
        """With the classes and the images that the scenario chose."""
        if self.scenario.uses_camera:
            return None
        data = self.scenario.data
        whole = with_classes(read_dataset(Path(data.source)), data.classes)
        return choose_images(whole, data.train, data.test, data.server)

    def shape(self, long_side_px: int) -> tuple[int, int]:
        stride_px = self.scenario.model.stride_px
        if self.dataset:
            return self.dataset.shape(long_side_px, stride_px)
        return frame_shape(long_side_px, self.scenario.data.camera.aspect, stride_px)

    @cached_property
    def camera(self) -> Camera:
        assert self.traffic is not None
        scenario, trace, streets = self.scenario, self.traffic.trace, self.traffic.streets
        climate = Climate(scenario.zones, streets, trace, scenario.seed)
        return Camera(scenario.data.camera, self.shape(scenario.train.imgsz), trace, streets, climate, scenario.seed)

    @cached_property
    def test_frames(self) -> StoredFrames:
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
    def server_frames(self) -> StoredFrames | None:
        """The labelled images that the server holds."""
        if (server := self.scenario.data.server) is None:
            return None
        if self.dataset:
            return self.dataset.decode("server", self.shape(self.scenario.train.imgsz))
        assert self.fleet is not None and server.frames is not None
        return self.camera.stored_frames(self.camera.server_rows(self.fleet, server.frames), server.where)

    @property
    def train_frames(self) -> StoredFrames | None:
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
    def data_notes(self) -> list[str]:
        """Sentences on how the dataset was read and divided."""
        if self.dataset is None:
            return []
        return [*self.dataset.notes, *(f"Skipped {cause}: {n:,}." for cause, n in self.dataset.skipped.items())]

    def _decoded(self, imgsz: int) -> StoredFrames:
        assert self.dataset is not None
        if imgsz not in self._train_frames:
            self._train_frames[imgsz] = self.dataset.decode("train", self.shape(imgsz))
        return self._train_frames[imgsz]
