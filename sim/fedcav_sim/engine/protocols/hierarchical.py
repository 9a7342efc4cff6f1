"""Hierarchical FedAvg (Liu et al., 2020)."""

from collections import defaultdict
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from fedcav.runtime.backend import Job
from fedcav.runtime.journal import JobResult
from fedcav.training.specs import JobSpec
from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.protocols.rounds import arrivals, begin_round

if TYPE_CHECKING:
    from fedcav.runtime.schedule import ModelRef
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


class Tiered(Protocol):
    """Vehicles belong to groups, and each group averages its own into a model of its own."""

    is_direct = False

    makers: int = Field(3, ge=1, le=1000)
    """Vehicle makers. The fleet is dealt to them in turn."""
    backhaul_mbps: float = Field(1000, gt=0, le=1e9)
    """Of each wired link between servers."""

    def group_round(
        self, engine: Engine, group_of: Callable[[int], int], models: dict[int, ModelRef], first: ModelRef
    ) -> Generator[Any, Any, dict[int, list[Job]]]:
        """One synchronous round in every group at once. Updates `models`, and returns each group's jobs.

        A group with no model yet starts from `first`. A vehicle stays with the group that it downloaded from.
        """
        groups: dict[int, int] = {}

        def invite() -> list[Attempt]:
            chosen = engine.select(engine.settings.clients_per_round)
            groups.update((vehicle, group_of(vehicle)) for vehicle in chosen)
            return [
                engine.dispatch(vehicle, work, models.get(groups[vehicle], first)) for vehicle, work in chosen.items()
            ]

        arrived = yield from arrivals(engine, (yield from begin_round(engine, invite)))
        jobs = defaultdict(list)
        for attempt, contribution in engine.accept(arrived).items():
            jobs[groups[attempt.vehicle]].append(contribution)
        for group, contributions in jobs.items():
            models[group] = engine.backend.average(models.get(group, first), contributions)
        return jobs

    def crossing(self, engine: Engine) -> Any:
        """Wait for a model to cross a wired link. Each group has its own."""
        return engine.wait(32 * engine.card.values / (self.backhaul_mbps * 1e6))


class Hierarchical(Tiered):
    """Sites or makers average their own vehicles for some rounds, then a neutral server combines their models."""

    tier: Literal["sites", "makers"] = "sites"
    """`sites` are the roadside units and cells that serve the vehicles."""
    edge_rounds: int = Field(2, ge=1, le=10_000)
    """Rounds in the middle tier for each version."""

    def objection(self, federation: FederationSettings) -> str | None:
        if self.tier == "sites" and federation.candidates == "driving":
            return "a vehicle with no coverage belongs to no site. Leave candidates out, or set tier: makers"
        return None

    def run(self, engine: Engine) -> Process:
        models: dict[int, ModelRef] = {}
        members: dict[int, list[JobResult]] = defaultdict(list)
        served: set[int] = set()

        def group_of(vehicle: int) -> int:
            sites = engine.network.site if engine.network and self.tier == "sites" else None
            served.add(group := vehicle % self.makers if sites is None else int(sites[vehicle]))
            return group

        def merge() -> None:
            latest = engine.backend.latest
            engine.log.backhaul_bytes += (len(served) + len(models)) * 4 * engine.card.values
            orders = [JobSpec(group, 0, engine.train, (0, 0), 0) for group in sorted(models)]
            jobs = [Job(order, latest, None, models[order.client], members=members[order.client]) for order in orders]
            for held in (models, members, served):
                held.clear()
            if jobs:
                engine.merge(jobs)

        engine.at_the_end.append(merge)
        while True:
            for _ in range(self.edge_rounds):
                jobs = yield from self.group_round(engine, group_of, models, engine.backend.latest)
                for group, own in jobs.items():
                    members[group] += [job.result for job in own]
            yield self.crossing(engine)
            merge()
            yield self.crossing(engine)
