"""The interface of a selector, and what it may know."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fedcav.components import Component
from fedcav.errors import InputError, is_count
from fedcav.seeds import derive, stream
from fedcav_sim.engine.forecast import Outlook
from fedcav_sim.engine.records import Activity
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.fleet.work import Work
from fedcav_sim.radio.link import NO_SITE

_LARGE_FLEET = 1000
_MOST_DRAWS = 12


@dataclass(frozen=True)
class Candidates:
    """The vehicles that can be asked now. The server knows the present, the past and their planned routes.

    Each array has an entry for each of `vehicles`, which are in rising order.
    """

    vehicles: np.ndarray
    """The candidates' numbers in the fleet, in rising order."""
    _testbed: Testbed
    _luck_key: tuple[str, int] = ("selection", 0)
    _sees_future: bool = False
    _is_pooled: bool = False

    def seen_with(self, sees_future: bool, is_pooled: bool) -> Candidates:
        """The same candidates, for a chooser that is an oracle or not, in a run that pools their images or not."""
        return Candidates(self.vehicles, self._testbed, self._luck_key, sees_future, is_pooled)

    @property
    def time_s(self) -> float:
        """The simulated time now."""
        return self._testbed.env.time_s

    @property
    def version(self) -> int:
        """The number of the latest global model."""
        return self._testbed.server.version

    @property
    def progress(self) -> float:
        """The share of the run that has passed: of its rounds if it has a number of those, or else of its time."""
        return self._testbed.server.progress[0]

    @property
    def fleet_size(self) -> int:
        """How many vehicles there are, candidates or not."""
        return self._testbed.world.vehicles

    @property
    def deadline_s(self) -> float:
        """How long an attempt may take; infinite if there is no deadline."""
        return self._testbed.settings.deadline_s or np.inf

    @cached_property
    def luck(self) -> np.ndarray:
        """A random number from 0 to 1 for each candidate. Use it in place of a generator, so that a run repeats.

        It is set by the seed, the vehicle and the number of selections so far.
        """
        rng = stream(self._testbed.seed, *self._luck_key)
        return rng.random(self.vehicles.item(-1) + 1).take(self.vehicles)

    def draw_one(self) -> int:
        """Return one candidate at random, seeded as `luck` is. It is quicker than `luck` in a fleet of thousands."""
        for turn in range(_MOST_DRAWS if self.fleet_size >= _LARGE_FLEET else 0):
            vehicle = derive(self._testbed.seed, *self._luck_key, turn) % self.fleet_size
            if self.vehicles.take(self.vehicles.searchsorted(vehicle), mode="clip") == vehicle:
                return vehicle
        return self.vehicles.item(self.luck.argmin())

    @property
    def position_m(self) -> np.ndarray:
        """Where each candidate is now, as a row of x and y."""
        return self._testbed.world.position_m[self.vehicles]

    @property
    def speed_mps(self) -> np.ndarray:
        """How fast each candidate drives now."""
        return self._testbed.world.speed_mps[self.vehicles]

    @property
    def route_m(self) -> list[np.ndarray]:
        """The rest of each candidate's trip, as points 10 m apart. It says nothing of when they will be reached."""
        return [self._testbed.forecaster.route_m(vehicle) for vehicle in self.vehicles.tolist()]

    @property
    def down_bps(self) -> np.ndarray:
        """The download rate that each candidate would get now, if no other transfer shared its site."""
        return self._rates_bps(False)

    @property
    def up_bps(self) -> np.ndarray:
        """The upload rate that each candidate would get now, if no other transfer shared its site."""
        return self._rates_bps(True)

    @property
    def neighbours_at_work(self) -> np.ndarray:
        """For each candidate, how many vehicles at its site have an attempt under way. It is 0 on an ideal network."""
        if (network := self._testbed.air.network) is None:
            return np.zeros(len(self.vehicles), int)
        at_work = (self._testbed.log.activity != Activity.WAITING) & (network.site != NO_SITE)
        sites = np.sort(network.site[at_work])
        own = network.site[self.vehicles]
        return sites.searchsorted(own, "right") - sites.searchsorted(own)

    @cached_property
    def outlook(self) -> Outlook:
        """The candidates' predicted rates from now up to the deadline. An oracle's follow their true future."""
        return self._testbed.forecaster.outlook(self.vehicles, self._sees_future)

    @property
    def contact_s(self) -> np.ndarray:
        """The predicted time until each candidate's link breaks or its trip ends; infinite if past the deadline."""
        return self.outlook.contact_s

    @property
    def images(self) -> np.ndarray:
        """How many training images each candidate holds."""
        return self._testbed.data.counts[self.vehicles]

    @property
    def device(self) -> list[str]:
        """The name of each candidate's computer."""
        return [self._testbed.compute.names[vehicle] for vehicle in self.vehicles]

    @cached_property
    def jobs(self) -> list[JobPlan]:
        """What each candidate would train on, and at what cost, if the selector set no work for it."""
        compute = self._testbed.compute
        pairs = zip(self.vehicles.tolist(), self.images.tolist(), strict=True)
        return [compute.plan(vehicle, held, compute.work_of(vehicle, None), self.time_s) for vehicle, held in pairs]

    @property
    def train_s(self) -> np.ndarray:
        """How long each candidate would train; infinite for a job that would not fit in memory."""
        return np.array([job.cost.duration_s if job.cost.fits else np.inf for job in self.jobs])

    @property
    def last_heard_s(self) -> np.ndarray:
        """When each candidate's latest update was aggregated; minus infinity if none was."""
        return self._testbed.log.last_heard_s[self.vehicles]

    @property
    def last_heard_version(self) -> np.ndarray:
        """The version that each candidate's latest update went into; 0 if none did."""
        return self._testbed.log.last_heard_version[self.vehicles]

    @property
    def times_heard(self) -> np.ndarray:
        """How many of each candidate's updates the server has accepted."""
        return self._testbed.log.times_heard[self.vehicles]

    @property
    def last_asked_s(self) -> np.ndarray:
        """When each candidate was last dispatched; minus infinity if it never was."""
        return self._testbed.log.last_asked_s[self.vehicles]

    @property
    def last_duration_s(self) -> np.ndarray:
        """How long each candidate's latest attempt took, or NaN if it has made none.

        A lost attempt counts only if it took longer than the duration that was known before.
        """
        return self._testbed.log.last_duration_s[self.vehicles]

    @property
    def last_loss(self) -> np.ndarray:
        """The mean loss per image of each candidate's latest aggregated job, or NaN if it has had none.

        A selector that reads a loss needs training, so `--no-train` refuses it.
        """
        return self._last("loss")

    @property
    def last_rms_loss(self) -> np.ndarray:
        """As `last_loss`, but the root mean square over the job's batches."""
        return self._last("rms_loss")

    def payload_bytes(self, work: Work | None = None) -> tuple[int, int]:
        """Return the sizes of the download and of the upload, for an attempt that is given this work."""
        payload = self._testbed.server.payload(work)
        return payload.down_bytes, payload.up_bytes

    def best(self, scores: np.ndarray, count: int) -> np.ndarray:
        """Return the `count` vehicles with the highest `scores`, given a score for each candidate.

        `luck` breaks ties. A candidate that scores minus infinity is never chosen.
        """
        scores = np.asarray(scores, float)
        if scores.shape != self.vehicles.shape:
            raise InputError(
                f"federation.selection: best() needs {len(self.vehicles)} scores, not shape {scores.shape}"
            )
        order = first_in_order(count, -scores, self.luck)
        return self.vehicles[order[scores[order] != -np.inf]]

    def _rates_bps(self, upward: bool) -> np.ndarray:
        network = self._testbed.air.network
        return network.lone_rates_bps(self.vehicles, upward) if network else np.full(len(self.vehicles), np.inf)

    def _last(self, name: str) -> np.ndarray:
        if self._is_pooled:
            raise InputError("federation.selection: it reads each vehicle's loss, but a centralised run pools them")
        results = (self._testbed.server.backend.last_result(vehicle) for vehicle in self.vehicles.tolist())
        return np.array([getattr(one, name) if one and one.is_sound else np.nan for one in results])


class Selector(Component):
    """A rule for which vehicles the server asks. Define `select`.

    It may keep notes in private attributes. Each run has its own copy, and a resume rebuilds them.
    """

    is_oracle: ClassVar[bool] = False
    """Whether its predictions follow the vehicles' true future. Its runs then say so."""
    sets_codecs: ClassVar[bool] = False
    """Whether the `Work` that it gives names a codec."""
    runs_trials: ClassVar[bool] = False
    """Whether each round begins with a trial of the chosen vehicles, as under power of choice."""

    @abstractmethod
    def select(self, candidates: Candidates, count: int) -> Iterable[int]:
        """Choose the vehicles that the server asks now.

        Args:
            candidates: The vehicles that can be asked, and what is known of them.
            count: The most vehicles to choose.

        Returns:
            Some of `candidates.vehicles`, or a map from each chosen vehicle to the `Work` that it is to do.
        """


def first_in_order(count: int, keys: np.ndarray, tie_breakers: np.ndarray) -> np.ndarray:
    """The indices of the `count` lowest keys, lowest first. Only those are sorted."""
    kept = np.arange(len(keys))
    if 0 < count < len(keys) and not np.isnan(last := np.partition(keys, count - 1)[count - 1]):
        before, tied = np.flatnonzero(keys < last), np.flatnonzero(keys == last)
        places = count - len(before)
        kept = np.concatenate([before, tied[np.argpartition(tie_breakers[tied], places - 1)[:places]]])
    return kept[np.lexsort((tie_breakers[kept], keys[kept]))[:count]]


def checked_choice(answer: object, candidates: Candidates, count: int, rule: str) -> dict[int, Work | None]:
    """A selector's answer as a map, in the order of the vehicles' numbers. An error's message begins with `rule`."""
    chosen = answer.tolist() if isinstance(answer, np.ndarray) else answer
    chosen = list(chosen) if isinstance(chosen, Iterable) else [None]
    works = answer if isinstance(answer, Mapping) else {}
    is_sound = len(chosen) <= count and all(map(is_count, chosen))
    able = candidates.vehicles
    if not is_sound or sorted(set(chosen)) != able.take(able.searchsorted(sorted(chosen)), mode="clip").tolist():
        raise InputError(f"{rule} at most {count} different vehicles out of candidates.vehicles, not {answer!s:.200}")
    if odd := [work for work in works.values() if not isinstance(work, Work | None)]:
        raise InputError(f"{rule} a map from vehicles to Work or None, not {odd[0]!r}")
    return {int(vehicle): works.get(vehicle) for vehicle in sorted(chosen)}
