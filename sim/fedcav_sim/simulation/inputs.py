"""A scenario's parts, loaded and joined: traffic, fleet, data, model and network."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from fedcav.algorithms.fedavg import FedAvg
from fedcav.detectors.base import ModelCard
from fedcav.errors import InputError, each_or_refuse
from fedcav.runtime.backend import NeedsTrainingError, NoTraining
from fedcav.runtime.jobs import model_card
from fedcav.runtime.pool import Pool
from fedcav.seeds import derive
from fedcav.training.specs import TrainingConfig
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.live import LiveRoad, Steering
from fedcav_sim.engine.protocols import PROTOCOLS
from fedcav_sim.engine.protocols.fda import Fda
from fedcav_sim.engine.protocols.sync import Sync
from fedcav_sim.engine.run_log import RunLog
from fedcav_sim.engine.selectors.simple import Random
from fedcav_sim.fleet.compute import ComputeModel
from fedcav_sim.fleet.world import Road, World
from fedcav_sim.radio.network import Network
from fedcav_sim.radio.terrain import Terrain
from fedcav_sim.scenario.loader import RawScenario
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.simulation import controls
from fedcav_sim.simulation.data_source import DataSource
from fedcav_sim.simulation.provenance import input_hashes
from fedcav_sim.traffic.live import LiveSumo


class ScenarioInputs(DataSource):
    """Each part is made when it is first needed."""

    engine_type = Engine

    def __init__(self, scenario: Scenario, pool: Pool, device: str = "cpu", gui: bool = False) -> None:
        super().__init__(scenario)
        self.pool, self._device, self._gui = pool, device, gui

    @cached_property
    def config(self) -> TrainingConfig:
        scenario, seed = self.scenario, derive(self.scenario.seed, "weights")
        algorithm = FedAvg(name="fedavg") if scenario.control == "centralized" else scenario.federation.algorithm
        return TrainingConfig(
            scenario.model, self.classes, scenario.train, seed, self._device, algorithm, scenario.semi
        )

    @cached_property
    def card(self) -> ModelCard:
        """At the resolution that the vehicles are charged for."""
        train = self.scenario.train
        card = model_card(self.config, self._charged_shape(train.charged_imgsz or train.imgsz), self.pool)
        semi, trained = self.scenario.semi, {tensor.part for tensor in card.tensors}
        sent = ("backbone",) if semi and semi.backbone_share else self.scenario.federation.codec.sent_parts
        if sent and trained.isdisjoint(sent):
            raise InputError(f"model.freeze: vehicles are to send only the {' and '.join(sent)}, which is frozen")
        if frozen := [part for part in self.config.algorithm.needs_parts if part not in trained]:
            raise InputError(f"model.freeze: algorithm '{self.config.algorithm.name}' must train the {frozen[0]}")
        return card

    @cached_property
    def terrain(self) -> Terrain:
        assert self.traffic is not None
        return Terrain(self.scenario.network, self.traffic.trace, self.traffic.streets, self.scenario.seed)

    @cached_property
    def input_hashes(self) -> dict[str, str]:
        return input_hashes(self.scenario, self.traffic, self.dataset)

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

    def load(self, raw: RawScenario, frames: bool = False, model: bool = True) -> None:
        """Read the inputs, and refuse all their mistakes together. `frames` includes the images."""
        camera = self.scenario.data.follows_traffic and not self.scenario.runs_app

        def made(*parts: str) -> list[Callable[[], object]]:
            return [partial(getattr, self, part) for part in parts]

        stages: list[list[Callable[[], object]]] = [
            made("traffic", "dataset"),
            [*made("fleet", "network", "live", *["camera"] * camera, *["card"] * model), self._check_vehicle_numbers],
            [
                partial(self.client_data, None),
                *made("input_hashes", *["test_frames", "train_frames", "server_frames"] * frames),
            ],
        ]
        try:
            for stage in stages:  # each builds on the one before
                each_or_refuse(stage)
        except InputError as error:
            raise raw.placed(error) from None

    def _check_vehicle_numbers(self) -> None:
        scenario = self.scenario
        numbers = {
            "fleet.work": [int(name) for name in scenario.fleet.work if name.isdecimal()],
            "federation.absences": [number for absence in scenario.federation.absences for number in absence.vehicles],
        }
        for key, named in numbers.items():
            if max(named, default=0) >= self.vehicles:
                raise InputError(f"{key}: there is no vehicle {max(named)}; they are numbered 0 to {self.vehicles - 1}")

    def engine(self) -> Engine:
        """The timeline at its start. It trains nothing until it is given a learner as its `lineage`."""
        scenario, world, federation = self.scenario, World(self.vehicles), self.scenario.federation
        if self.traffic and self.fleet:
            trace = self.traffic.trace
            world = LiveRoad(self.live, self.fleet, trace) if self.live else Road(trace, self.fleet)
        parts: dict[str, Any] = {
            "settings": federation,
            "network": self.network and self.network.for_fleet_of(self.vehicles),
        }
        computers = self._computers()
        if scenario.control in ("ideal", "matched"):
            grows = scenario.data.follows_traffic
            parts |= controls.beside(self._mobile_ledger, scenario.control, federation, grows, computers.has_budgets)
        if scenario.control == "matched":
            computers.lift_budgets()  # the attempts that it repeats have lost to them already
        engine = self.engine_type(
            seed=scenario.seed,
            fleet=scenario.fleet,
            train=scenario.train,
            world=world,
            client_data=self.client_data(self.live.trace if self.live else None),
            card=self.card,
            backend=NoTraining(),
            duration_s=self.duration_s,
            evaluation=scenario.evaluation,
            computers=computers,
            semi=scenario.semi,
            server_images=self._server_images(),
            server_frames=lambda: self.server_frames,
            is_pooled=scenario.control == "centralized" or federation.mode.pools_images,
            **parts,
        )
        if isinstance(world, LiveRoad):
            engine.watchers.append(Steering(world, scenario.traffic.hook, self._gui))
        return engine

    def _computers(self) -> ComputeModel:
        scenario = self.scenario
        has_teacher = scenario.semi is not None and scenario.semi.client_labels != "own"
        return ComputeModel(
            seed=scenario.seed,
            vehicles=self.vehicles,
            fleet=scenario.fleet,
            train=scenario.train,
            card=self.card,
            area_px=lambda side_px: math.prod(self._charged_shape(side_px)),
            stride_px=scenario.model.stride_px,
            extra_passes=scenario.federation.algorithm.extra_passes + has_teacher,
            extra_passes_once=scenario.federation.algorithm.extra_passes_once,
            deadline_s=scenario.federation.deadline_s,
        )

    def _charged_shape(self, side_px: int) -> tuple[int, int]:
        return (side_px, side_px) if self.scenario.train.charged_square else self.shape(side_px)

    def _server_images(self) -> int:
        server = self.scenario.data.server
        return 0 if server is None else len(self.dataset.server) if self.dataset else len(self.server_frames or ())

    def planned_images(self) -> int:
        """How many images the run will train on, from a rehearsal of its timeline with no training and no hook."""
        federation = self.scenario.federation
        runs_plugin = federation.mode.source_files or federation.selection.source_files  # it must run only once
        for scenario in [self.scenario] * (not runs_plugin) + [stand_in_for(self.scenario)]:
            rehearsal = self._variant(scenario)
            rehearsal.live = None
            if scenario.control in ("ideal", "matched"):
                rehearsal._mobile_ledger = self._mobile_ledger
            with suppress(NeedsTrainingError):
                (engine := rehearsal.engine()).run()
                break
        return engine.backend.images_submitted

    def _variant(self, scenario: Scenario) -> ScenarioInputs:
        other = ScenarioInputs(scenario, self.pool)
        vars(other).update({part: getattr(self, part) for part in ("traffic", "fleet", "dataset", "network", "card")})
        return other

    @cached_property
    def _mobile_ledger(self) -> RunLog:
        """Of the run that this one is a control of."""
        plain = {"control": "none", "evaluation": self.scenario.evaluation.model_copy(update={"stop_map50": None})}
        mobile = self._variant(self.scenario.model_copy(update=plain))
        try:
            log = mobile.engine().run()
        except NeedsTrainingError:
            raise InputError(
                "control: the mobile run's timeline reads training results, so it cannot be known first"
            ) from None
        if not log.updates:
            raise InputError("control: the mobile run aggregates no update, so there is nothing to compare with")
        return log


def stand_in_for(scenario: Scenario) -> Scenario:
    """The nearest scenario whose timeline reads no training result: random selection, and plain rounds for fda."""
    mode = scenario.federation.mode
    if isinstance(mode, Fda) or mode.name not in PROTOCOLS:
        mode = Sync(name="sync")
    federation = scenario.federation.model_copy(update={"selection": Random(name="random"), "mode": mode})
    evaluation = scenario.evaluation.model_copy(update={"stop_map50": None})
    return scenario.model_copy(update={"federation": federation, "evaluation": evaluation})
