"""A scenario's parts, loaded and joined: traffic, fleet, data, model and network."""

from functools import cached_property, partial
from pathlib import Path
from typing import cast

from fedcav.cache import file_sha256
from fedcav.data.dataset import Dataset
from fedcav.data.frames import StoredFrames, frame_shape
from fedcav.data.yolo import read_yolo
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError, each_or_refuse
from fedcav.seeds import derive, stream
from fedcav.training.jobs import Recipe, model_card
from fedcav.training.learner import Lineage
from fedcav.training.pool import Pool
from fedcav_sim.camera.conditions import Climate
from fedcav_sim.camera.recorder import Camera
from fedcav_sim.camera.settings import CLASSES
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.holdings import Holdings, Recordings, Shards
from fedcav_sim.engine.live import LiveRoad, Steering
from fedcav_sim.engine.world import Road, World
from fedcav_sim.radio.network import Network
from fedcav_sim.radio.terrain import Terrain
from fedcav_sim.scenario.loader import Typed
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.fleet import DEFAULT_FLEET_SIZE, Fleet, lay_fleet
from fedcav_sim.traffic.live import LiveSumo
from fedcav_sim.traffic.source import Traffic, load_traffic


class Study:
    """Each part is made when it is first needed."""

    def __init__(self, scenario: Scenario, pool: Pool, device: str = "cpu", gui: bool = False) -> None:
        self.scenario, self.pool, self._device, self._gui = scenario, pool, device, gui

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
        settings = self.scenario.fleet
        if self.traffic is None:
            return None
        return lay_fleet(self.traffic.trace, self.scenario.seed, settings.size, settings.trip_share)

    @property
    def vehicles(self) -> int:
        return len(self.fleet.chains) if self.fleet else self.scenario.fleet.size or DEFAULT_FLEET_SIZE

    @cached_property
    def dataset(self) -> Dataset | None:
        return None if self.scenario.uses_camera else read_yolo(Path(self.scenario.data.source))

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
        frames = self.camera.stored_frames(self.camera.test_rows(self.fleet.test_trips))
        if not frames.box_counts(len(CLASSES)).any():
            raise InputError(
                "data.source: no evaluation frame shows a road user 8 px tall. Add traffic, or raise train.imgsz."
            )
        return frames

    @cached_property
    def train_frames(self) -> StoredFrames | None:
        return self.dataset.decode("train", self.shape(self.scenario.train.imgsz)) if self.dataset else None

    @cached_property
    def recipe(self) -> Recipe:
        scenario, classes = self.scenario, self.dataset.classes if self.dataset else CLASSES
        return Recipe(scenario.model, tuple(classes), scenario.train, derive(scenario.seed, "weights"), self._device)

    @cached_property
    def card(self) -> ModelCard:
        """At the resolution that the vehicles are charged for."""
        train = self.scenario.train
        return model_card(self.recipe, self.shape(train.charged_imgsz or train.imgsz), self.pool)

    @cached_property
    def terrain(self) -> Terrain:
        assert self.traffic is not None
        return Terrain(self.scenario.network, self.traffic.trace, self.traffic.streets, self.scenario.seed)

    @property
    def input_hashes(self) -> dict[str, str]:
        hashes = dict(self.traffic.input_hashes) if self.traffic else {}
        scenario, federation = self.scenario, self.scenario.federation
        parts = (scenario.model, scenario.data.partition, scenario.traffic.hook, federation.mode, federation.algorithm)
        names = [part.name for part in (*parts, federation.selection, federation.codec) if part]
        files = [Path(name.rpartition(":")[0]) for name in names if ".py:" in name]
        network = scenario.network
        given = [
            network.cell.sites.file,
            network.rsu.sites.file,
            *([network.measured.up, network.measured.down] if network.measured else []),
        ]
        hashes |= {file.name: file_sha256(file) for file in (*files, *given) if isinstance(file, Path)}
        return hashes | ({"dataset": self.dataset.sha256} if self.dataset else {})

    @cached_property
    def network(self) -> Network | None:
        return Network(self.terrain) if self.scenario.uses_radio else None

    @cached_property
    def live(self) -> LiveSumo | None:
        """SUMO, not yet started, if this run steps it."""
        settings, traffic = self.scenario.traffic, self.traffic
        if not (settings.is_live or self._gui):
            return None
        if traffic is None or traffic.simulation is None:
            raise InputError(
                "traffic.source: events, hooks and --gui need a SUMO config or network, not a recorded trace"
            )
        return LiveSumo(traffic, settings.events, self._gui)

    def load(self, typed: Typed, frames: bool) -> None:
        """Read every input, and refuse all their mistakes together. `frames` includes the images."""
        stages = [
            ["traffic", "dataset"],
            ["fleet", "network", "live", *["camera"] * self.scenario.uses_camera, "card"],
            ["test_frames", "train_frames"] * frames,
        ]
        try:
            for parts in stages:  # each stage builds on the one before
                each_or_refuse(partial(getattr, self, part) for part in parts)
        except InputError as error:
            raise typed.placed(error) from None

    def engine(self) -> Engine:
        """The timeline at its start. It trains nothing until it is given a learner as its `lineage`."""
        scenario, world = self.scenario, World(self.vehicles)
        if self.traffic and self.fleet:
            world = LiveRoad(self.live, self.fleet) if self.live else Road(self.traffic.trace, self.fleet)
        engine = Engine(
            seed=scenario.seed,
            settings=scenario.federation,
            fleet=scenario.fleet,
            train=scenario.train,
            world=world,
            holdings=self._holdings(),
            network=self.network and self.network.for_fleet_of(self.vehicles),
            card=self.card,
            lineage=Lineage(),
            duration_s=self.duration_s,
            evaluate_every_s=scenario.evaluation.every_s,
        )
        if isinstance(world, LiveRoad):
            engine.watchers.append(Steering(world, scenario.traffic.hook, self._gui))
        return engine

    def _holdings(self) -> Holdings:
        if (dataset := self.dataset) is None:
            return Recordings(self.camera.on(self.live.trace) if self.live else self.camera, self.vehicles)
        shards = self.scenario.data.partition.split(dataset, self.vehicles, stream(self.scenario.seed, "data"))
        return Shards(shards, lambda: cast(StoredFrames, self.train_frames))
