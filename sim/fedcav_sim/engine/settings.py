"""The `fleet`, `federation` and `evaluation` sections of a scenario."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from fedcav.algorithms import ALGORITHMS, Algorithm, AnyAlgorithm
from fedcav.codecs import AnyCodec, Fp32
from fedcav.codecs.secagg import SecAgg
from fedcav.components import one_of
from fedcav.errors import suggest
from fedcav.faults import Faults
from fedcav.settings import Settings, section
from fedcav_sim.engine.protocols import PROTOCOLS, AnyProtocol
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.selectors import SELECTORS, AnySelector, Selector
from fedcav_sim.fleet.devices import DEVICES, Device
from fedcav_sim.fleet.work import Work
from fedcav_sim.traffic.settings import MAX_DURATION_S

MAX_FLEET = 100_000


def _as_mix(value: Any) -> Any:
    return {value: 1} if isinstance(value, str) else value


class FleetSettings(Settings):
    """The connected vehicles."""

    size: int | None = Field(None, ge=1, le=MAX_FLEET)
    """Connected vehicles. Default: 40, or all that the traffic gives if that is fewer."""
    trip_share: float | None = Field(None, gt=0, le=1)
    """Instead of `size`: this share of the traffic's ids is connected, each as one vehicle."""
    devices: Annotated[dict[str, Annotated[float, Field(ge=0, le=1e9)]], BeforeValidator(_as_mix)] = {
        "orin_nano": 0.4,
        "orin_nx": 0.3,
        "agx_orin": 0.3,
    }
    """The chance of each device, or one device's name. `fedcav-sim list` shows the built-in ones."""
    profiles: dict[str, Device] = {}
    """Devices of your own, by name."""
    compute_share: float = Field(0.5, ge=0.001, le=1)
    """Of each device, left for training after the driving task."""
    energy_budget_j: float | None = Field(None, gt=0, le=1e15)
    """What each vehicle may spend on training and radio in the whole run. Default: no limit."""
    work: dict[str, Work] = {}
    """Other local work for a device, by its name, or for one vehicle, by its number from 0."""
    fit: bool = False
    """Shrink each job until it fits its device's memory, and trains within half of the deadline."""
    faults: Faults = section()
    """Faulty vehicles."""

    def model_post_init(self, _: Any) -> None:
        if self.size is not None and self.trip_share is not None:
            raise ValueError("give size or trip_share, not both")
        for name in self.devices:
            if name not in self.profiles and name not in DEVICES:
                raise ValueError(f"devices: '{name}' is unknown. {suggest(name, [*DEVICES, *self.profiles])}")
        for name in self.work:
            if name not in self.devices and not name.isdecimal():
                raise ValueError(
                    f"work: '{name}' is no vehicle's number, nor in devices. {suggest(name, self.devices)}"
                )
        if not any(self.devices.values()):
            raise ValueError("devices: at least one chance must be above zero")

    def device(self, name: str) -> Device:
        return self.profiles.get(name) or Device.model_validate(DEVICES[name])


class Absence(Settings):
    """A control: these vehicles are not asked in these rounds, wherever they are."""

    vehicles: list[Annotated[int, Field(ge=0, lt=MAX_FLEET)]]
    """Their numbers, from 0."""
    first_round: int = Field(1, ge=1)
    """Round n makes version n."""
    last_round: int | None = Field(None, ge=1)
    """Default: to the end."""

    def holds_in(self, round_: int) -> bool:
        return self.first_round <= round_ <= (self.last_round or round_)


class FederationSettings(Settings):
    """How updates are gathered and combined."""

    mode: AnyProtocol = Field("sync", validate_default=True)
    """When to dispatch and aggregate."""
    algorithm: AnyAlgorithm
    """How to aggregate. Default: `fedavg`, or `fedasync` in async mode and `fedbuff` in buffered mode."""
    selection: AnySelector = Field("random", validate_default=True)
    """Which of the candidates to ask. With the algorithm `contact`, the default is `contact`."""
    codec: AnyCodec = Field("fp32", validate_default=True)
    """How updates are encoded for upload."""
    download: Literal["fp32", "fp16"] = "fp32"
    """The precision of the parameters that vehicles download."""
    relay: bool = False
    """A vehicle with no coverage hands its upload over V2V to a neighbour that has some."""
    rounds: int | None = Field(None, ge=1, le=10_000_000)
    """Stop after this many versions. It lifts the default duration, and the learning rate then follows the version."""
    clients_per_round: int | None = Field(None, ge=1, le=MAX_FLEET)
    """Vehicles asked in a round, or at work at once in async mode. Default: all candidates."""
    deadline_s: float | None = Field(60, ge=0.001, le=MAX_DURATION_S)
    """An attempt is lost this long after its dispatch; `null` for none. On an ideal network the default is none."""
    period_s: float = Field(0, ge=0, le=MAX_DURATION_S)
    """Least time from one round's start to the next; in async mode, between the dispatches of one of its places."""
    max_staleness: int | None = Field(None, ge=0, le=10_000_000)
    """An update that is more versions behind than this is lost. Default: no limit."""
    candidates: Literal["reachable", "driving"] = "reachable"
    """`driving` models a server that does not know who has coverage."""
    server_device: str = "a100"
    """Where `semi` and `aha` run the detector. No vehicle can download a version until it has finished."""
    absences: list[Absence] = []
    """A control: scripted absences."""
    dropout: float = Field(0, ge=0, lt=1)
    """A control: the chance that a vehicle which has trained never uploads."""

    @model_validator(mode="before")
    @classmethod
    def _default_algorithm(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data := data or {}, dict):
            return data
        mode, given = data.get("mode"), data.get("algorithm") or {}
        if isinstance(mode, dict):
            data = data | {"mode": (mode := {"name": "sync"} | mode)}
        try:
            usual = one_of(Protocol, PROTOCOLS).func(mode or "sync", info).usual_algorithm  # type: ignore[call-arg, type-abstract]
        except ValueError:  # it is reported as the mode's own mistake
            name = str(mode.get("name") if isinstance(mode, dict) else mode).strip().lower()
            usual = PROTOCOLS.get(name, PROTOCOLS["sync"]).usual_algorithm
        return data | {"algorithm": {"name": usual, **given} if isinstance(given, dict) else given}

    def model_post_init(self, _: Any) -> None:
        if "selection" not in self.model_fields_set:
            self.selection = SELECTORS[self.algorithm.usual_selection](name=self.algorithm.usual_selection)
        if isinstance(self.codec, SecAgg) and self.codec.clients is None:
            self.codec = self.codec.model_copy(update={"clients": self.clients_per_round})
        if self.mode.timing not in self.algorithm.timings:
            fitting = [name for name, kind in ALGORITHMS.items() if self.mode.timing in kind.timings]
            raise ValueError(
                f"algorithm '{self.algorithm.name}' is for {' or '.join(self.algorithm.timings)} aggregation, but mode "
                f"'{self.mode.name}' is {self.mode.timing}. Use {', '.join(fitting)}, or leave algorithm out."
            )
        if objection := self._objection():
            raise ValueError(objection)

    def _objection(self) -> str | None:
        mode, algorithm, codec, selection = self.mode, self.algorithm, self.codec, self.selection
        if reason := mode.objection(self):
            return f"mode '{mode.name}': {reason}"
        if not mode.is_direct and (algorithm.needs_clients_directly or algorithm.least_updates > 1):
            return (
                f"algorithm '{algorithm.name}' must hear from each client itself, and in mode '{mode.name}' it cannot"
            )
        if type(selection).invite is not Selector.invite and (mode.timing != "sync" or not mode.is_direct):
            return f"selection '{selection.name}' tries vehicles out at the start of a round, so it needs mode sync"
        if type(selection).invite is not Selector.invite and type(algorithm).personalise is not Algorithm.personalise:
            return f"selection '{selection.name}' tries out the global model, and each client has its own"
        if selection.sets_codecs and type(codec) is not Fp32:
            return f"selection '{selection.name}' chooses each vehicle's codec. Leave codec out"
        if codec.hides_updates and (algorithm.needs_each_update or mode.timing != "sync" or not mode.is_direct):
            return f"codec '{codec.name}' reveals only a round's sum: too little for {mode.name} {algorithm.name}"
        if isinstance(codec, SecAgg) and codec.clients is None:
            return "codec 'secagg' needs clients_per_round, since its traffic depends on how many mask together"
        return None


class EvaluationSettings(Settings):
    """When the global model is scored. It always is at the end."""

    every_s: float | None = Field(None, ge=0.001, le=MAX_DURATION_S)
    """Period in simulated time. Default: a tenth of the run; with `federation.rounds`, a tenth of the rounds."""
    stop_map50: float | None = Field(None, gt=0, le=1)
    """End the run at the first evaluation that reaches this mAP50."""
