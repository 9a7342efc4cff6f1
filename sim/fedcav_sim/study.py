"""A scenario's parts, loaded and joined: traffic, fleet, data, model and network."""

from functools import cached_property, partial
from pathlib import Path

from fedcav.cache import file_sha256
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError, each_or_refuse
from fedcav.seeds import derive
from fedcav.training.jobs import Recipe, model_card
from fedcav.training.lineage import Lineage
from fedcav.training.pool import Pool
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.live import LiveRoad, Steering
from fedcav_sim.engine.world import Road, World
from fedcav_sim.imagery import Imagery
from fedcav_sim.radio.network import Network
from fedcav_sim.radio.terrain import Terrain
from fedcav_sim.scenario.loader import Typed
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.live import LiveSumo


class Study(Imagery):
    """Each part is made when it is first needed."""

    def __init__(self, scenario: Scenario, pool: Pool, device: str = "cpu", gui: bool = False) -> None:
        super().__init__(scenario)
        self.pool, self._device, self._gui = pool, device, gui

    @cached_property
    def recipe(self) -> Recipe:
        scenario = self.scenario
        return Recipe(scenario.model, self.classes, scenario.train, derive(scenario.seed, "weights"), self._device, scenario.federation.algorithm)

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
            holdings=self.holdings(self.live.trace if self.live else None),
            network=self.network and self.network.for_fleet_of(self.vehicles),
            card=self.card,
            lineage=Lineage(),
            duration_s=self.duration_s,
            evaluate_every_s=scenario.evaluation.every_s,
        )
        if isinstance(world, LiveRoad):
            engine.watchers.append(Steering(world, scenario.traffic.hook, self._gui))
        return engine
