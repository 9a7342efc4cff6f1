"""The whole of a scenario, and the defaults that depend on more than one section."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from fedcav.attacks import Attack
from fedcav.classifiers import USUAL_CLASSIFIER, Classifier, Cnn
from fedcav.data.partition import ByPlace
from fedcav.detectors.base import Model
from fedcav.errors import InputError
from fedcav.seeds import derive
from fedcav.semi.settings import SemiSettings
from fedcav.settings import Settings, TrainSettings, section
from fedcav.tasks import AnyTask, Metric, Task
from fedcav.tasks.classification import Classification
from fedcav.tasks.detection import Detection
from fedcav_sim.camera.settings import Zone
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.engine.round_settings import EvaluationSettings
from fedcav_sim.engine.settings import FederationSettings
from fedcav_sim.fleet.settings import FleetSettings
from fedcav_sim.fleet.tracks import TrackTask
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.scenario.data_settings import DataSettings
from fedcav_sim.scenario.forgetting import ForgettingSettings
from fedcav_sim.scenario.model_choice import AnyModelSettings, with_usual_classifier
from fedcav_sim.scenario.shipped import DOWNTOWN_DEMAND, shipped_maps
from fedcav_sim.traffic.settings import MAX_DURATION_S, DemandSettings, TrafficSettings
lazy from fedcav.data.classification.layouts import layout_of

_CAMERA_JOB_IMAGES = {"max_images": 128, "min_images": 32}


class Scenario(Settings):
    """One run."""

    seed: int = Field(0, ge=0, lt=2**63)
    """This seed sets the traffic, channel, fleet, data, selection, initial weights and every job. Each has a random
    stream of its own."""
    duration_s: float | None = Field(1800, ge=1, le=MAX_DURATION_S)
    """The run lasts this many simulated seconds from the traffic's begin time. With `null` it takes all of the traffic.
    It also ends when the traffic does."""
    traffic: TrafficSettings = section()
    """This section says where the vehicles come from and how they move."""
    fleet: FleetSettings = section()
    """This section describes the connected vehicles and their computers."""
    network: NetworkSettings = section()
    """This section describes the radio network between the vehicles and the server."""
    data: DataSettings = section()
    """This section says what the vehicles learn from."""
    zones: list[Zone] | None = None
    """This list sets the weather and light by place and time. The default is a clear day. With `evening`, night falls
    as the traffic runs, and the seed draws each district's weather."""
    task: AnyTask = None
    """This names a task of your own, as `my_file.py:MyClass`, which brings its data and its model. The default is
    object detection, or classification if `data.source` or `model` is for that."""
    model: AnyModelSettings = Field("yolov8n", validate_default=True)
    """The vehicles train this detector or classifier, such as `{name: yolov8n}`. In classification the default is
    `cnn`."""
    train: TrainSettings = section()
    """This section says how one client trains the global model on its images."""
    federation: FederationSettings = section()
    """This section says how updates are gathered and combined."""
    evaluation: EvaluationSettings = section()
    """This section says which model is scored, on what, and when."""

    semi: SemiSettings | None = None
    """This section lets the server learn from vehicles that have no labels. A preset's name alone, such as `fedsto`,
    will do."""
    control: Literal["none", "centralized", "ideal", "matched"] = "none"
    """This runs a control experiment in place of the scenario. `centralized` pools its images, `ideal` makes its
    network ideal, and `matched` deals its losses at random."""
    forgetting: ForgettingSettings = section()
    """This section says whose updates have no weight, and what is kept so that vehicles can be forgotten afterwards."""

    @field_validator("zones", mode="wrap", json_schema_input_type=list[Zone] | Literal["evening"] | None)
    @classmethod
    def _or_evening(cls, given: Any, as_zones: ValidatorFunctionWrapHandler) -> Any:
        return "evening" if str(given).strip().lower() == "evening" else as_zones(given)

    @field_validator("federation", mode="before")
    @classmethod
    def _count_the_clients(cls, given: Any, info: ValidationInfo) -> Any:
        """Work `clients_per_round` out from `client_share`, before the mode and the codec read it."""
        if not (isinstance(given, dict) and "fleet" in info.data):
            return given
        try:
            share = float(given["client_share"])
        except KeyError, TypeError, ValueError:
            return given
        if not 0 < share <= 1:  # which the section reports
            return given
        if (size := info.data["fleet"].size) is None:
            raise ValueError("client_share needs fleet.size")
        clients = max(1, math.floor(share * size + 0.5))
        if given.get("clients_per_round") not in (None, clients):
            raise ValueError(f"client_share asks {clients} vehicles. Set either it or clients_per_round to null")
        return given | {"clients_per_round": clients}

    @field_serializer("zones", mode="wrap")
    def _evening_as_it_is(self, zones: Any, as_zones: SerializerFunctionWrapHandler) -> Any:
        return zones if isinstance(zones, str) else as_zones(zones)

    @property
    def traffic_s(self) -> float | None:
        """How much traffic is loaded: the run's duration, or the horizon if that is longer. None is all of it."""
        return self.duration_s and max(self.duration_s, self.traffic.horizon_s)

    @property
    def training_seed(self) -> int:
        """The seed of the first weights, and of what each job draws."""
        return derive(self.seed, "training", self.train.seed) if self.train.seed else self.seed

    @property
    def traffic_seed(self) -> int:
        """The seed of the run's own traffic."""
        return self.seed if self.traffic.seed is None else self.traffic.seed

    @property
    def survey_seed(self) -> int:
        """The seed of the traffic in which sites are placed and test frames are taken."""
        return self.traffic_seed if self.traffic.survey_seed == "own" else self.traffic.survey_seed

    @property
    def runs_app(self) -> bool:
        """Whether a Flower app brings its own model and data."""
        return isinstance(self.federation.mode, FlowerApp)

    @property
    def declared_task(self) -> Task:
        """The task, as far as it is known before the data is read: its metrics, libraries and files."""
        if self.task:
            return self.task
        if isinstance(self.model, Classifier):
            return Classification(self.model)
        assert isinstance(self.model, Model)
        return Detection(self.model)

    @property
    def classifies(self) -> bool:
        """Whether the task is image classification."""
        return isinstance(self.model, Classifier) and not (self.runs_app or self.task)

    @property
    def pools_images(self) -> bool:
        """Whether one model trains on the vehicles' images together, as a mode or as a control."""
        return self.control == "centralized" or self.federation.mode.pools_images

    @property
    def declared_metrics(self) -> dict[str, Any]:
        """The summary's `metrics` and `lower_is_better`: the task's, the attack's, those of `evaluation.metrics`."""
        sources: list[Task | Attack | Metric] = [self.declared_task, self.fleet.misbehaviour, *self.evaluation.metrics]
        return {
            "metrics": {name: label for source in sources for name, label in source.metrics.items()},
            "lower_is_better": [name for source in sources for name in source.lower_is_better],
        }

    @property
    def gathers_images(self) -> bool:
        """Whether the vehicles get their images as they drive."""
        return self.data.follows_traffic and not (self.runs_app or self.task or self.classifies)

    @property
    def gathers_by_place(self) -> bool:
        """Whether the vehicles get the examples of each area as they drive through it."""
        return isinstance(self.data.partition, ByPlace) and self.data.partition.follows == "route"

    @property
    def learns_from_tracks(self) -> bool:
        """Whether the task's examples are the vehicles' own positions."""
        return isinstance(self.task, TrackTask)

    @property
    def uses_camera(self) -> bool:
        return self.gathers_images and self.data.source == "camera"

    @property
    def uses_radio(self) -> bool:
        return self.federation.mode.uses_radio and not self.network.is_ideal

    @model_validator(mode="before")
    @classmethod
    def _or_classification(cls, given: Any) -> Any:
        return with_usual_classifier(given)

    def _defaults_of_the_images(self) -> dict[str, Any]:
        """The keys of `train` whose defaults follow a classification dataset."""
        with suppress(InputError):  # which reading the dataset will report
            if isinstance(self.data.source, Path):
                layout = layout_of(self.data.source)
                return {"fliplr": 0.5 * layout.can_be_mirrored, "imgsz": layout.side_px()}
        return {}

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        if not ("model" in self.model_fields_set or self.task or self.runs_app) and self.data.has_class_labels:
            self.model = Cnn(name=USUAL_CLASSIFIER)
        usual = self.federation.algorithm.train_defaults
        if self.task:
            self.train = TrainSettings.model_validate(self.task.train_defaults | usual | self.train.typed)
        elif self.classifies:
            self.train = self.model.train_settings(self._defaults_of_the_images() | usual | self.train.typed)
        elif usual or self.model.train_defaults:
            self.train = self.model.train_settings(usual | self.train.typed)
        if self.federation.rounds and "duration_s" not in self.model_fields_set:
            self.duration_s = None
        if (self.runs_app or not self.uses_radio) and "deadline_s" not in self.federation.model_fields_set:
            self.federation.deadline_s = None
        data_needs_traffic = self.gathers_images or self.learns_from_tracks or isinstance(self.data.partition, ByPlace)
        if self.traffic.source is None and (data_needs_traffic or self.uses_radio):
            self.traffic.source = shipped_maps()["downtown"]
        if self.traffic.source == shipped_maps().get("downtown", ""):
            typed = self.traffic.demand.model_dump(exclude_unset=True)
            self.traffic.demand = DemandSettings.model_validate(DOWNTOWN_DEMAND | typed)
        if self.fleet.size is None and self.fleet.trip_share is None:
            self.fleet.size = self.data.partition.clients
        if self.uses_camera:
            for key, images in _CAMERA_JOB_IMAGES.items():
                if key not in self.train.model_fields_set:
                    setattr(self.train, key, min(images, self.data.camera.frames_kept))
        return self
