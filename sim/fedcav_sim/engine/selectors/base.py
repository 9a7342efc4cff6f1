"""The interface of a selector, and what it may know."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fedcav.components import Component
from fedcav.errors import InputError, is_count
from fedcav.seeds import stream
from fedcav_sim.fleet.work import Work

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.forecast import Outlook
    from fedcav_sim.fleet.compute import JobPlan


@dataclass(frozen=True)
class Candidates:
    """The vehicles that can be asked now. The server knows the present, the past and their planned routes.

    Each array has an entry for each of `vehicles`, in that order.
    """

    vehicles: np.ndarray
    _engine: Engine

    @property
    def time_s(self) -> float:
        return self._engine.time_s

    @property
    def version(self) -> int:
        return self._engine.backend.latest.number

    @property
    def deadline_s(self) -> float:
        return self._engine.settings.deadline_s or np.inf

    @cached_property
    def luck(self) -> np.ndarray:
        """A number from 0 to 1 for each, set by the seed, the time and the vehicle alone."""
        return stream(self._engine.seed, "selection", self._engine.now).random(self.vehicles.max() + 1)[self.vehicles]

    @property
    def position_m(self) -> np.ndarray:
        return self._engine.world.position_m[self.vehicles]

    @property
    def speed_mps(self) -> np.ndarray:
        return self._engine.world.speed_mps[self.vehicles]

    @property
    def route_m(self) -> list[np.ndarray]:
        """The rest of each one's trip, as points 10 m apart. It says nothing of when they will be reached."""
        return [self._engine.forecaster.route_m(vehicle) for vehicle in self.vehicles.tolist()]

    @property
    def down_bps(self) -> np.ndarray:
        """The download rate that each would get now, alone."""
        return self._rates_bps(False)

    @property
    def up_bps(self) -> np.ndarray:
        return self._rates_bps(True)

    @cached_property
    def outlook(self) -> Outlook:
        """Predicted rates up to the deadline. An oracle's follow the vehicles' true future."""
        return self._engine.forecaster.outlook(self.vehicles, self._engine.selector.is_oracle)

    @property
    def contact_s(self) -> np.ndarray:
        """Predicted time until the link breaks or the trip ends; infinite if that is past the deadline."""
        return self.outlook.contact_s

    @property
    def images(self) -> np.ndarray:
        return self._engine.client_data.counts[self.vehicles]

    @property
    def device(self) -> list[str]:
        return [self._engine.device_names[vehicle] for vehicle in self.vehicles]

    @cached_property
    def jobs(self) -> list[JobPlan]:
        """What each would train on, and at what cost, if no work were set for it."""
        computers = self._engine.computers
        pairs = zip(self.vehicles.tolist(), self.images.tolist(), strict=True)
        return [computers.plan(vehicle, held, computers.work_of(vehicle, None), self.time_s) for vehicle, held in pairs]

    @property
    def train_s(self) -> np.ndarray:
        """Infinite for a job that would not fit in memory."""
        return np.array([job.cost.duration_s if job.cost.fits else np.inf for job in self.jobs])

    @property
    def last_heard_s(self) -> np.ndarray:
        """When each one's latest update was aggregated; minus infinity if none was."""
        return self._engine.last_heard_s[self.vehicles]

    @property
    def last_heard_version(self) -> np.ndarray:
        """The version that it went into; 0 if none."""
        return self._engine.last_heard_version[self.vehicles]

    @property
    def last_asked_s(self) -> np.ndarray:
        return self._engine.last_asked_s[self.vehicles]

    @property
    def last_duration_s(self) -> np.ndarray:
        """Of each one's latest attempt, or NaN. A lost one counts only if it took longer than the one before."""
        return self._engine.last_duration_s[self.vehicles]

    @property
    def last_loss(self) -> np.ndarray:
        """The mean loss per image of its latest aggregated job, or NaN. A run that reads a loss needs training."""
        return self._last("loss")

    @property
    def last_rms_loss(self) -> np.ndarray:
        return self._last("rms_loss")

    def payload_bytes(self, work: Work | None = None) -> tuple[int, int]:
        """Down and up."""
        payload = self._engine.payload(work)
        return payload.down_bytes, payload.up_bytes

    def best(self, scores: np.ndarray, count: int) -> np.ndarray:
        """The vehicles with the highest scores. Luck breaks ties, and minus infinity is never chosen."""
        scores = np.asarray(scores, float)
        if scores.shape != self.vehicles.shape:
            raise InputError(
                f"federation.selection: best() needs {len(self.vehicles)} scores, not shape {scores.shape}"
            )
        order = np.lexsort((self.luck, -scores))[:count]
        return self.vehicles[order[scores[order] != -np.inf]]

    def _rates_bps(self, upward: bool) -> np.ndarray:
        network = self._engine.network
        return network.lone_rates_bps(self.vehicles, upward) if network else np.full(len(self.vehicles), np.inf)

    def _last(self, name: str) -> np.ndarray:
        if self._engine.is_pooled:
            raise InputError("federation.selection: it reads each vehicle's loss, but a centralised run pools them")
        facts = (self._engine.backend.last_result(vehicle) or {} for vehicle in self.vehicles.tolist())
        return np.array([one.get(name, np.nan) if one.get("is_sound") else np.nan for one in facts])


class Selector(Component):
    """It may keep notes in private attributes. Each run has its own copy, and a resume rebuilds them."""

    is_oracle: ClassVar[bool] = False
    """Only an oracle sees the future, and its runs say so."""
    sets_codecs: ClassVar[bool] = False

    @abstractmethod
    def select(self, candidates: Candidates, count: int) -> Iterable[int]:
        """At most `count` of `candidates.vehicles`; or a map from each to the `Work` that it is to do."""

    def choose(self, candidates: Candidates, count: int) -> dict[int, Work | None]:
        """The answer of `select`, checked, as a map in the order of the vehicles' numbers."""
        answer = self.select(candidates, count)
        chosen = list(answer) if isinstance(answer, Iterable) else [answer]
        works = answer if isinstance(answer, Mapping) else {}
        are_numbers = all(map(is_count, chosen))
        if not are_numbers or len(chosen) > count or np.isin(candidates.vehicles, chosen).sum() < len(chosen):
            raise InputError(
                f"federation.selection: '{self.name}' should return at most {count} different "
                f"vehicles out of candidates.vehicles, but returned {answer!s:.200}"
            )
        if odd := [work for work in works.values() if not isinstance(work, Work | None)]:
            raise InputError(f"federation.selection: '{self.name}' should map vehicles to Work or None, not {odd[0]!r}")
        return {int(vehicle): works.get(vehicle) for vehicle in sorted(chosen)}

    def invite(self, engine: Engine, count: int | None) -> list[Attempt]:
        """Start a synchronous round. A selector that must first try vehicles out overrides this."""
        return [engine.dispatch(vehicle, work) for vehicle, work in engine.select(count).items()]
