"""The fleet's computers: which each vehicle has, the job that it would run, and its heat and energy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from fedcav.data.frames import unmet_stride
from fedcav.errors import InputError
from fedcav.seeds import uniform
from fedcav.settings import TrainSettings
from fedcav.training.network import ModelCard
from fedcav_sim.fleet.devices import JobCost, job_cost
from fedcav_sim.fleet.settings import FleetSettings
from fedcav_sim.fleet.work import Work

HARDEST_OUT_OF = 4
_LEAST_SHRINKING_PX = 8
_TRAINING_SHARE_OF_DEADLINE = 0.5


class JobPlan(NamedTuple):
    """A job as a vehicle would run it: its settings, its number of images and its cost."""

    train: TrainSettings
    images: int
    looked_at: int
    """The images are the hardest of this many."""
    cost: JobCost
    frequency_share: float = 1
    """Of the processor's top frequency."""


@dataclass(eq=False)
class ComputeModel:
    """The computers of all the vehicles. It plans each job, and keeps track of heat and of energy budgets."""

    seed: int
    vehicles: int
    fleet: FleetSettings
    train: TrainSettings
    card: ModelCard
    input_values: Callable[[int], int]
    """The size of the network's input for a frame with this long side."""
    stride_px: int
    extra_passes: float
    extra_passes_once: float
    deadline_s: float | None

    def __post_init__(self) -> None:
        fleet = self.fleet
        names = sorted(fleet.devices)
        bounds = np.cumsum([fleet.devices[name] for name in names])
        draws = [uniform(self.seed, "device", vehicle) * bounds[-1] for vehicle in range(self.vehicles)]
        self.names = [names[index] for index in bounds.searchsorted(draws, "right")]
        self._devices = {name: fleet.device(name) for name in names}
        self.energy_left_j = np.array(
            [self._devices[name].energy_budget_j or fleet.energy_budget_j or np.inf for name in self.names], float
        )
        self.has_budgets = bool(np.isfinite(self.energy_left_j).any())
        self._cool_at_s = [0.0] * self.vehicles
        self._card_at = cache(self._scaled_card)
        self._usual_plans: dict[tuple[str, int], JobPlan] = {}  # of a cool device with no work set, by images held

    def lift_budgets(self) -> None:
        self.energy_left_j.fill(np.inf)
        self.has_budgets = False

    def work_of(self, vehicle: int, asked: Work | None) -> Work | None:
        """The work of a vehicle: the scenario's for its device, then for itself, then what the selector asked for."""
        if not (given := self.fleet.work):
            return asked
        return Work().then(given.get(self.names[vehicle])).then(given.get(str(vehicle))).then(asked)

    def plan(self, vehicle: int, held: int, work: Work | None, time_s: float) -> JobPlan:
        """The job of a vehicle that holds this many images, were it to begin now."""
        if work is not None or self._cool_at_s[vehicle] > time_s:
            return self._planned(vehicle, held, work, time_s)
        if (key := (self.names[vehicle], held)) not in self._usual_plans:
            self._usual_plans[key] = self._planned(vehicle, held, None, time_s)
        return self._usual_plans[key]

    def _planned(self, vehicle: int, held: int, work: Work | None, time_s: float) -> JobPlan:
        train = self.train
        most = (work and work.images) or self.train.max_images or held
        if work and (changes := {key: value for key in ("epochs", "batch", "imgsz") if (value := getattr(work, key))}):
            train = train.model_copy(update=changes)
            if work.imgsz and (need := unmet_stride(work.imgsz, self.stride_px)):
                given = f"Work(imgsz={work.imgsz})"
                raise InputError(f"federation.selection: {given} does not suit the model, which {need}")
        frequency_share = (work and work.allocation and work.allocation.frequency_share) or 1
        job = self._costed(vehicle, train, min(held, most), held, time_s, frequency_share)
        while self.fleet.fit and (smaller := self._smaller(job)):
            job = self._costed(vehicle, *smaller, held, time_s, frequency_share)
        return job

    def forward_cost(self, vehicle: int, job: JobPlan, time_s: float) -> JobCost:
        """The cost of one pass over a job's images with no training."""
        train = job.train.model_copy(update={"epochs": 0})
        return self._cost(vehicle, train, job.images, job.images, time_s, job.frequency_share)

    def note_trained(self, vehicle: int, start_s: float, end_s: float) -> None:
        if (limit_s := self._devices[self.names[vehicle]].throttle_after_s) is not None:
            warm_s = max(0, self._cool_at_s[vehicle] - start_s) + end_s - start_s
            self._cool_at_s[vehicle] = end_s + min(limit_s, warm_s)

    def _costed(
        self, vehicle: int, train: TrainSettings, images: int, held: int, time_s: float, frequency_share: float
    ) -> JobPlan:
        looked_at = min(held, HARDEST_OUT_OF * images) if train.pick == "hardest" else images
        passes = images * (self.extra_passes * train.epochs + self.extra_passes_once) + looked_at * (looked_at > images)
        cost = self._cost(vehicle, train, images, passes, time_s, frequency_share)
        return JobPlan(train, images, looked_at, cost, frequency_share)

    def _cost(
        self, vehicle: int, train: TrainSettings, images: int, passes: float, time_s: float, frequency_share: float
    ) -> JobCost:
        device = self._devices[self.names[vehicle]]
        warm_s = max(0, self._cool_at_s[vehicle] - time_s)
        card = self._card_at(train.imgsz)
        return job_cost(device, self.fleet.compute_share, card, train, images, passes, warm_s, frequency_share)

    def _smaller(self, job: JobPlan) -> tuple[TrainSettings, int] | None:
        """For memory, the batch halves down to 2, then the frames shrink. For time, epochs go, then images."""
        train, images, *_ = job
        allowed_s = _TRAINING_SHARE_OF_DEADLINE * (self.deadline_s or np.inf)
        if not job.cost.fits:
            if train.batch > 2:
                return train.model_copy(update={"batch": max(2, train.batch // 2)}), images
            if train.imgsz > 2 * (step_px := max(self.stride_px, _LEAST_SHRINKING_PX)):
                return train.model_copy(update={"imgsz": train.imgsz - step_px}), images
        elif job.cost.duration_s > allowed_s:
            share = allowed_s / job.cost.duration_s
            if train.epochs > 1:
                return train.model_copy(update={"epochs": max(1, int(share * train.epochs))}), images
            if images > 1:
                return train, max(1, int(share * images))
        return None

    def _scaled_card(self, imgsz: int) -> ModelCard:
        if imgsz == self.train.imgsz:
            return self.card
        charged_px = self.train.charged_imgsz or self.train.imgsz
        ratio = self.input_values(round(charged_px * imgsz / self.train.imgsz)) / self.input_values(charged_px)
        activation_bytes = round(ratio * self.card.activation_bytes)
        return replace(self.card, forward_flops=ratio * self.card.forward_flops, activation_bytes=activation_bytes)
