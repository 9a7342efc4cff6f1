"""The `fleet`, `federation` and `evaluation` sections of a scenario."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from fedcav.algorithms import ALGORITHMS, AnyAlgorithm
from fedcav.codecs import AnyCodec
from fedcav.errors import suggest
from fedcav.settings import Settings
from fedcav_sim.engine.devices import DEVICES, Device
from fedcav_sim.engine.protocols import PROTOCOLS, AnyProtocol
from fedcav_sim.engine.selection import AnySelector
from fedcav_sim.traffic.settings import MAX_DURATION_S

MAX_FLEET = 100_000


def _as_mix(value: Any) -> Any:
    return {value: 1} if isinstance(value, str) else value


class FleetSettings(Settings):
    """The connected vehicles."""

    size: int | None = Field(None, ge=1, le=MAX_FLEET)
    """Vehicles, each of which drives a chain of trips. Default: 40, or all that the traffic gives if that is fewer."""
    trip_share: float | None = Field(None, gt=0, le=1)
    """Instead of `size`: this share of all trips is connected, each as a vehicle that makes that one trip."""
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

    def model_post_init(self, _: Any) -> None:
        if self.size is not None and self.trip_share is not None:
            raise ValueError("give size or trip_share, not both")
        for name in self.devices:
            if name not in self.profiles and name not in DEVICES:
                raise ValueError(f"devices: '{name}' is unknown. {suggest(name, [*DEVICES, *self.profiles])}")
        if not any(self.devices.values()):
            raise ValueError("devices: at least one chance must be above zero")

    def device(self, name: str) -> Device:
        return self.profiles.get(name) or Device.model_validate(DEVICES[name])


class FederationSettings(Settings):
    """How updates are gathered and combined."""

    mode: AnyProtocol = Field("sync", validate_default=True)
    """When to dispatch and aggregate: `sync`, `async` or `centralized`."""
    algorithm: AnyAlgorithm
    """How to aggregate. Default: `fedavg`, or `fedasync` in async mode."""
    selection: AnySelector = Field("random", validate_default=True)
    """Which of the candidates to ask."""
    codec: AnyCodec = Field("fp32", validate_default=True)
    """How updates are encoded for upload. Downloads are fp32."""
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

    @model_validator(mode="before")
    @classmethod
    def _default_algorithm(cls, data: Any) -> Any:
        if not isinstance(data := data or {}, dict):
            return data
        mode, given = data.get("mode"), data.get("algorithm") or {}
        name = str(mode.get("name") if isinstance(mode, dict) else mode).strip().lower()
        usual = PROTOCOLS.get(name, PROTOCOLS["sync"]).usual_algorithm
        return data | {"algorithm": {"name": usual, **given} if isinstance(given, dict) else given}

    def model_post_init(self, _: Any) -> None:
        if self.mode.timing not in self.algorithm.timings:
            fitting = [name for name, kind in ALGORITHMS.items() if self.mode.timing in kind.timings]
            raise ValueError(
                f"algorithm '{self.algorithm.name}' is for {' or '.join(self.algorithm.timings)} aggregation, but mode "
                f"'{self.mode.name}' is {self.mode.timing}. Use {' or '.join(fitting)}, or leave algorithm out."
            )


class EvaluationSettings(Settings):
    """When the global model is scored. It always is at the end."""

    every_s: float | None = Field(None, ge=0.001, le=MAX_DURATION_S)
    """Period in simulated time. Default: a tenth of the run; with `federation.rounds`, a tenth of the rounds."""
