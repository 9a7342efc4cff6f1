"""Hierarchical FedAvg (Liu et al., 2020)."""

from collections import defaultdict
from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal

import simpy
from pydantic import Field

from fedcav.runtime.backend import Job, JobResult, ModelRef
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.protocols.rounds import Rounds
from fedcav_sim.engine.round_settings import RoundSettings
from fedcav_sim.radio.link import NO_SITE


class Tiered(Protocol):
    """Vehicles belong to groups, and each group averages its own into a model of its own."""

    is_direct = False

    makers: int = Field(3, ge=1, le=1000)
    """The fleet is dealt in turn to this many vehicle makers."""
    backhaul_mbps: float = Field(1000, gt=0, le=1e9)
    """Each wired link between servers carries this many Mbit/s."""

    def group_round(
        self,
        engine: Engine,
        rounds: Rounds,
        group_of: Callable[[int], int],
        models: dict[int, ModelRef],
        receiver_of: Callable[[Attempt], int | None] | None = None,
    ) -> Generator[Any, Any, dict[int, list[Job]]]:
        """One synchronous round in every group at once. It updates `models`, and returns each group's jobs.

        A group with no model yet starts from the latest version. An update goes to the group that its vehicle
        downloaded from, unless `receiver_of` names another at the moment that it arrives.
        """
        groups: dict[int, int] = {}

        def base_of(vehicle: int) -> ModelRef:
            groups[vehicle] = group_of(vehicle)
            return models.get(groups[vehicle], engine.backend.latest)

        def regroup(attempt: Attempt, _: simpy.Event) -> None:
            if receiver_of and attempt.arrived and (group := receiver_of(attempt)) is not None:
                groups[attempt.vehicle] = group

        def follow(attempts: list[Attempt]) -> Process:
            for attempt in attempts:
                attempt.ended.callbacks.append(partial(regroup, attempt))
            yield from ()

        arrived = yield from rounds.run(engine.settings.clients_per_round, base_of=base_of, supervise=follow)
        jobs = defaultdict(list)
        for attempt, job in engine.accept(arrived).items():
            jobs[groups[attempt.vehicle]].append(job)
        for group, own in jobs.items():
            models[group] = engine.backend.average(models.get(group, engine.backend.latest), own)
        return jobs

    def crossing(self, engine: Engine) -> simpy.Event:
        """The event of a model having crossed a wired link. Each group has its own link."""
        return engine.wait(32 * engine.backend.card.values / (self.backhaul_mbps * 1e6))


class Hierarchical(Tiered):
    """Sites or makers average their own vehicles for some rounds, then a neutral server combines their models."""

    tier: Literal["sites", "makers"] = "sites"
    """This chooses the middle tier. `sites` are the roadside units and cells that serve the vehicles, and `makers` are
    the vehicle makers."""
    edge_rounds: int = Field(2, ge=1, le=10_000)
    """The middle tier runs this many rounds for each version of the global model."""
    upload_to: Literal["first", "current"] = "first"
    """This chooses the site that averages a vehicle's update. `first` is the one that it downloaded from, and `current`
    is the one that it has driven to."""

    def objection(self, federation: RoundSettings) -> str | None:
        if self.tier == "sites" and federation.candidates == "driving":
            return "a vehicle with no coverage belongs to no site. Leave candidates out, or set tier: makers"
        if self.tier == "makers" and self.upload_to == "current":
            return "upload_to is for sites; a vehicle keeps its maker wherever it drives"
        return None

    def run(self, engine: Engine) -> Process:
        rounds = Rounds(engine)
        models: dict[int, ModelRef] = {}
        members: dict[int, list[Future[JobResult]]] = defaultdict(list)
        served: set[int] = set()

        def group_of(vehicle: int) -> int:
            network = engine.air.network
            group = int(network.site[vehicle]) if network and self.tier == "sites" else vehicle % self.makers
            served.add(group)
            return group

        def site_reached(attempt: Attempt) -> int | None:
            network = engine.air.network
            sender = attempt.vehicle if attempt.record.peer is None else attempt.record.peer
            return int(network.site[sender]) if network and network.site[sender] != NO_SITE else None

        def merge() -> None:
            engine.air.backhaul_bytes += (len(served) + len(models)) * 4 * engine.backend.card.values
            jobs = [
                Job.forwarding(group, models[group], engine.backend.latest, members[group]) for group in sorted(models)
            ]
            for held in (models, members, served):
                held.clear()
            engine.aggregate(jobs)

        receiver_of = site_reached if self.upload_to == "current" else None
        engine.on_end(merge)
        while True:
            for _ in range(self.edge_rounds):
                jobs = yield from self.group_round(engine, rounds, group_of, models, receiver_of)
                for group, own in jobs.items():
                    members[group] += [job.result for job in own]
            yield self.crossing(engine)
            merge()
            yield self.crossing(engine)
