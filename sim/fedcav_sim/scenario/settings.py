"""The whole of a scenario, and the defaults that depend on more than one section."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from fedcav.codecs.secagg import SecAgg
from fedcav.detectors import AnyModel
from fedcav.errors import suggest
from fedcav.semi.settings import SemiSettings
from fedcav.settings import Settings, TrainSettings, section
from fedcav_sim.camera.settings import Zone
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.engine.round_settings import EvaluationSettings
from fedcav_sim.engine.settings import FederationSettings
from fedcav_sim.fleet.devices import DEVICES
from fedcav_sim.fleet.settings import FleetSettings
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.scenario.data_settings import DataSettings
from fedcav_sim.scenario.shipped import shipped_maps
from fedcav_sim.traffic.settings import MAX_DURATION_S, TrafficSettings

_CAMERA_JOB_IMAGES = {"max_images": 128, "min_images": 32}
_MAX_EVALUATIONS = 100_000


class Scenario(Settings):
    """One run."""

    seed: int = Field(0, ge=0, lt=2**63)
    """Sets the traffic, channel, fleet, data, selection, initial weights and every job, each as a stream of its own."""
    duration_s: float | None = Field(1800, ge=1, le=MAX_DURATION_S)
    """From the traffic's begin time; `null` for all of the traffic. The run also ends when the traffic does."""
    traffic: TrafficSettings = section()
    """Where the vehicles come from."""
    fleet: FleetSettings = section()
    """The connected vehicles."""
    network: NetworkSettings = section()
    """The radio network."""
    data: DataSettings = section()
    """What the vehicles learn from."""
    zones: list[Zone] | None = None
    """Weather and light by place and time, over a clear day. Default: an evening falls, with weather by district."""
    model: AnyModel = Field("yolov8n", validate_default=True)
    """The detector, such as `{name: yolov8n}`."""
    train: TrainSettings = section()
    """What one client does with the global model."""
    federation: FederationSettings = section()
    """How updates are gathered and combined."""
    evaluation: EvaluationSettings = section()
    """When the global model is scored."""

    semi: SemiSettings | None = None
    """Learn from vehicles that have no labels: a preset's name, such as `fedsto`, or a section."""
    control: Literal["none", "centralized", "ideal", "matched"] = "none"
    """Run a control of this scenario instead: its images pooled, its network ideal, or its losses dealt at random."""

    @property
    def runs_app(self) -> bool:
        """Whether a Flower app brings its own model and data."""
        return isinstance(self.federation.mode, FlowerApp)

    @property
    def uses_camera(self) -> bool:
        return self.data.source == "camera" and not self.runs_app

    @property
    def uses_radio(self) -> bool:
        return self.federation.mode.uses_radio and not self.network.is_ideal

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        if (usual := self.federation.algorithm.train_defaults) or self.model.train_defaults:
            self.train = self.model.train_settings(usual | self.train.typed)
        if self.federation.rounds and "duration_s" not in self.model_fields_set:
            self.duration_s = None
        if (self.runs_app or not self.uses_radio) and "deadline_s" not in self.federation.model_fields_set:
            self.federation.deadline_s = None
        if self.traffic.source is None and ((self.data.follows_traffic and not self.runs_app) or self.uses_radio):
            self.traffic.source = shipped_maps()["downtown"]
        if self.fleet.size is None and self.fleet.trip_share is None:
            self.fleet.size = self.data.partition.clients
        if self.uses_camera:
            for key, images in _CAMERA_JOB_IMAGES.items():
                if key not in self.train.model_fields_set:
                    setattr(self.train, key, min(images, self.data.camera.frames_kept))
        return self

    def conflicts(self) -> list[tuple[str, str]]:
        """Keys that are each valid but do not go together, with the reason."""
        found = []
        shares, size = self.data.partition.clients, self.fleet.size
        if shares is not None and shares != size:
            found.append(("data.partition", f"is for {shares} clients, so fleet.size should be {shares} or left out"))
        if self.traffic.source is None and self.duration_s is None and not self.federation.rounds:
            found.append(("duration_s", "with no traffic, give a duration or federation.rounds"))
        if self.traffic.source is None and self.fleet.trip_share is not None:
            found.append(("fleet.trip_share", "needs traffic.source"))
        if self.data.follows_traffic and (self.train.min_images or 1) > self.data.camera.frames_kept:
            found.append(("train.min_images", "is more than data.camera.frames_kept, so no vehicle would be asked"))
        stride_px = self.model.stride_px
        for key in ("imgsz", "charged_imgsz"):
            side_px = getattr(self.train, key) or 2 * stride_px
            if side_px % stride_px or side_px < 2 * stride_px:
                found.append(
                    (f"train.{key}", f"{self.model.name} needs a multiple of {stride_px}, {2 * stride_px} or more")
                )
        for name, work in self.fleet.work.items():
            if (side_px := work.imgsz) and (side_px % stride_px or side_px < 2 * stride_px):
                found.append((f"fleet.work.{name}.imgsz", f"{self.model.name} needs a multiple of {stride_px}"))
        if (self.duration_s or 0) > _MAX_EVALUATIONS * (self.evaluation.every_s or math.inf):
            found.append(("evaluation.every_s", f"makes more than the limit of {_MAX_EVALUATIONS:,} evaluations"))
        return found + self._method_conflicts() + self._codec_conflicts()

    def _codec_conflicts(self) -> list[tuple[str, str]]:
        found, federation = [], self.federation
        if isinstance(federation.codec, SecAgg) and federation.codec.clients == 1:
            found.append(("federation.clients_per_round", "codec 'secagg' needs two or more to mask together"))
        for name, work in self.fleet.work.items():
            own = {key: value for key, value in work if value and key in ("codec", "download")}
            if work.codec and (work.codec.hides_updates or federation.codec.hides_updates):
                found.append((f"fleet.work.{name}.codec", "vehicles that mask their updates all use federation.codec"))
            elif own and (reason := federation.mode.objection(federation.model_copy(update=own))):
                found.append((f"fleet.work.{name}", f"mode '{federation.mode.name}': {reason}"))
        return found

    def _method_conflicts(self) -> list[tuple[str, str]]:
        found, semi, federation = [], self.semi, self.federation
        mode, algorithm = federation.mode, federation.algorithm
        if reason := algorithm.objection(self.train):
            found.append(("federation.algorithm", f"'{algorithm.name}' cannot be used: {reason}"))
        if (semi or algorithm.needs_server_model) and self.data.server is None:
            found.append(
                ("data.server", f"is needed: {'semi' if semi else algorithm.name} works on the server's own images")
            )
        if self.control != "none" and not (self.uses_radio and mode.is_direct):
            found.append(("control", "needs a mobile run to compare with: a radio, and mode sync, async or buffered"))
        if self.control in ("matched", "centralized") and federation.selection.runs_trials:
            found.append(("control", f"cannot match the trials of selection '{federation.selection.name}'"))
        if getattr(mode, "tier", None) == "sites" and not self.uses_radio:
            found.append(("federation.mode", "an ideal network has no sites. Set tier: makers"))
        if semi and not mode.is_direct:
            found.append(("semi", f"works in modes sync, async, buffered and centralized, not {mode.name}"))
        if federation.server_device not in (devices := [*DEVICES, *self.fleet.profiles]):
            found.append(("federation.server_device", f"is unknown. {suggest(federation.server_device, devices)}"))
        if semi and semi.backbone_share and federation.codec.sent_parts:
            found.append(("federation.codec", "semi.backbone_share already says which part is sent"))
        if semi and semi.client_labels != "own" and self.fleet.faults.share and self.fleet.faults.kind == "labels":
            found.append(("fleet.faults.kind", "the vehicles' labels are not used, so wrong ones would change nothing"))
        measures_loss = self.train.pick == "hardest" or federation.selection.runs_trials
        if semi and semi.client_labels == "pseudo" and measures_loss:
            found.append(("semi", "the vehicles have no labels to measure a loss with, before they train"))
        return found
