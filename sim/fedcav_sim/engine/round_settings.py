"""The settings that the engine reads. They name no protocol or selector, since those are built on the engine."""

from typing import Annotated, Literal

from pydantic import Field

from fedcav.algorithms import AnyAlgorithm
from fedcav.codecs import AnyCodec
from fedcav.components import Component
from fedcav.settings import Settings
from fedcav.tasks import AnyMetrics
from fedcav_sim.fleet.settings import MAX_FLEET
from fedcav_sim.traffic.settings import MAX_DURATION_S


class Absence(Settings):
    """A control: these vehicles are not asked in these rounds, wherever they are."""

    vehicles: list[Annotated[int, Field(ge=0, lt=MAX_FLEET)]]
    """The vehicles with these numbers, counted from 0, are absent."""
    first_round: int = Field(1, ge=1)
    """The absence begins with the round of this number. Round n makes version n."""
    last_round: int | None = Field(None, ge=1)
    """The absence ends after the round of this number. By default it lasts to the end of the run."""

    def holds_in(self, round_: int) -> bool:
        return self.first_round <= round_ <= (self.last_round or round_)


class RoundSettings(Settings):
    """The keys of `federation`. `FederationSettings` builds the protocol and the selector, and checks the whole."""

    mode: Component
    algorithm: AnyAlgorithm
    """This algorithm combines the updates into the next version. The default is `fedavg`, or `fedasync` in async mode
    and `fedbuff` in buffered mode."""
    selection: Component
    allocation: Component | None = None
    codec: AnyCodec = Field("fp32", validate_default=True)
    """This codec compresses each update for its upload."""
    download: Literal["fp32", "fp16"] = "fp32"
    """Vehicles download the parameters in this precision."""
    relay: bool = False
    """If true, a vehicle with no coverage hands its upload over V2V to a neighbour that has some."""
    rounds: int | None = Field(None, ge=1, le=10_000_000)
    """The run stops after this many versions. Setting it lifts the default duration, and any annealing then follows the
    version."""
    clients_per_round: int | None = Field(None, ge=1, le=MAX_FLEET)
    """This many vehicles are asked in a round, or are at work at once in async mode. By default all candidates are
    asked."""
    client_share: float | None = Field(None, gt=0, le=1)
    """This share of `fleet.size` is asked, to the nearest vehicle and at least one. It takes the place of
    `clients_per_round`."""
    deadline_s: float | None = Field(60, ge=0.001, le=MAX_DURATION_S)
    """An attempt is lost if it has not ended this many seconds after its dispatch. With `null` there is no deadline,
    which is the default on an ideal network."""
    period_s: float = Field(0, ge=0, le=MAX_DURATION_S)
    """At least this many seconds pass from one round's start to the next. In async mode they pass between the
    dispatches that fill the same place."""
    max_staleness: int | None = Field(None, ge=0, le=10_000_000)
    """An update is lost if it is more than this many versions behind. By default there is no limit."""
    candidates: Literal["reachable", "driving"] = "reachable"
    """This chooses which vehicles can be asked. `reachable` are those with coverage, and `driving` models a server that
    does not know who has coverage."""
    server_device: str = "a100"
    """The server runs the detector on this device, for `semi` and `aha`. No vehicle can download a version until that
    work has finished."""
    absences: list[Absence] = []
    """This list scripts the absence of some vehicles, as a control experiment."""
    dropout: float = Field(0, ge=0, lt=1)
    """A vehicle that has trained never uploads with this chance. It serves as a control experiment."""

    def is_too_stale(self, staleness: int) -> bool:
        """Whether an update that is this many versions behind is lost."""
        return self.max_staleness is not None and staleness > self.max_staleness


class EvaluationSettings(Settings):
    """Which model is scored, on what, and when. It always is at the start and at the end."""

    every_s: float | None = Field(None, ge=0.001, le=MAX_DURATION_S)
    """The model is scored each time this many simulated seconds have passed. The default is a tenth of the run, or a
    tenth of the rounds if `federation.rounds` is set."""
    stop_map50: float | None = Field(None, gt=0, le=1)
    """The run ends at the first evaluation that reaches this mAP50, on a scale from 0 to 1."""
    smoothing: float = Field(0.1, ge=0, le=0.5)
    """The model that is scored and exported is a running average of the versions, which lags by this share of them. 0
    is the latest version, and 0.5 the plain mean. Vehicles always train from the latest."""
    examples: Literal["test", "validation"] = "test"
    """The model is scored on these examples. Choose settings on `validation`, which shares nothing with the test or the
    training set."""
    metrics: AnyMetrics = []
    """These metrics of your own are scored at each evaluation, beside the task's. Name each as `my_file.py:MyClass`."""
    keep_weights_every_s: int | None = Field(None, ge=1, le=MAX_DURATION_S)
    """The model is also exported each time this many simulated seconds have passed, as in `weights/300s/last.pt`. By
    default it is exported only at the end."""

    def share_of_newest(self, version: int) -> float:
        """The weight of this version in the running average: the polynomial decay of Shamir and Zhang (2013).

        Version k then counts about as k to the power 1 / smoothing − 2, however many versions a mode makes in an hour.
        """
        power = 1 / self.smoothing - 2 if self.smoothing else None
        return 1.0 if power is None else (power + 1) / (version + power)
