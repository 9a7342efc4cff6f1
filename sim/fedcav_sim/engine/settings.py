"""The `federation` section of a scenario, with its components built and checked against each other."""

from typing import Any

from pydantic import Field, ValidationInfo, model_validator

from fedcav.algorithms import ALGORITHMS, Algorithm
from fedcav.codecs import Fp32
from fedcav.codecs.secagg import SecAgg
from fedcav.components import one_of
from fedcav_sim.engine.allocators import AnyAllocator
from fedcav_sim.engine.protocols import PROTOCOLS, AnyProtocol
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.round_settings import RoundSettings
from fedcav_sim.engine.selectors import SELECTORS, AnySelector


class FederationSettings(RoundSettings):
    """How updates are gathered and combined."""

    mode: AnyProtocol = Field("sync", validate_default=True)
    """This protocol decides when vehicles are dispatched and when their updates are aggregated."""
    selection: AnySelector = Field("random", validate_default=True)
    """This selector decides which of the candidates are asked. With the algorithm `contact`, the default is
    `contact`."""
    allocation: AnyAllocator = None
    """This allocator decides how much band, power and processor each vehicle gets. The default is `none`, so that the
    transfers of the moment share the air."""

    @model_validator(mode="before")
    @classmethod
    def _default_algorithm(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data := data or {}, dict):
            return data
        mode = data.get("mode")
        given = data.get("algorithm") or {}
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
        mode = self.mode
        algorithm = self.algorithm
        codec = self.codec
        selection = self.selection
        if reason := mode.objection(self):
            return f"mode '{mode.name}': {reason}"
        if not mode.is_direct and (algorithm.needs_clients_directly or algorithm.least_updates > 1):
            return (
                f"algorithm '{algorithm.name}' must hear from each client itself, and in mode '{mode.name}' it cannot"
            )
        if selection.runs_trials and (mode.timing != "sync" or not mode.is_direct):
            return f"selection '{selection.name}' tries vehicles out at the start of a round, so it needs mode sync"
        if selection.runs_trials and type(algorithm).personalise is not Algorithm.personalise:
            return f"selection '{selection.name}' tries out the global model, and each client has its own"
        if selection.sets_codecs and not mode.has_server:
            return f"mode '{mode.name}': vehicles share no base to encode a change against. Use fp32"
        if selection.sets_codecs and type(codec) is not Fp32:
            return f"selection '{selection.name}' chooses each vehicle's codec. Leave codec out"
        if codec.hides_updates and (algorithm.needs_each_update or mode.timing != "sync" or not mode.is_direct):
            return f"codec '{codec.name}' reveals only a round's sum: too little for {mode.name} {algorithm.name}"
        if isinstance(codec, SecAgg) and codec.clients is None:
            return "codec 'secagg' needs clients_per_round, since its traffic depends on how many mask together"
        return None
