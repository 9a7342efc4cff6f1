"""Hierarchical FedAvg (Liu et al., 2020)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from fedcav.training.lineage import Contribution
from fedcav.training.orders import Order
from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.protocols.rounds import arrivals, begin_round

if TYPE_CHECKING:
    from fedcav.training.schedule import Slot
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class Tiered(Protocol):
    """Vehicles belong to groups, and each group averages its own into a model of its own."""

    is_direct = False

    makers: int = Field(3, ge=1, le=1000)
    """Vehicle makers. The fleet is dealt to them in turn."""
    backhaul_mbps: float = Field(1000, gt=0, le=1e9)
    """Of each wired link between servers."""

    def group_round(
        self, engine: Engine, group_of: Callable[[int], int], models: dict[int, Slot], first: Slot
    ) -> Generator[Any, Any, Counter[int]]:
        """One synchronous round in every group at once. Updates `models`, and returns each group's images.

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
        jobs, images = defaultdict(list), Counter[int]()
        for attempt in arrived:
            attempt.record.base_version = engine.lineage.latest.number
        for attempt, contribution in engine.accept(arrived).items():
            jobs[groups[attempt.vehicle]].append(contribution)
            images[groups[attempt.vehicle]] += contribution.order.images
        for group, contributions in jobs.items():
            models[group] = engine.lineage.average(models.get(group, first), contributions)
        return images

    def crossing(self, engine: Engine) -> Any:
        """Wait for a model to cross a wired link. Each group has its own."""
        return engine.wait(32 * engine.card.values / (self.backhaul_mbps * 1e6))


class Hierarchical(Tiered):
    """Sites or makers average their own vehicles for some rounds, then a neutral server combines their models."""

    tier: Literal["sites", "makers"] = "sites"
    """`sites` are the roadside units and cells that serve the vehicles."""
    edge_rounds: int = Field(2, ge=1, le=10_000)
    """Rounds in the middle tier for each version."""

    def run(self, engine: Engine) -> Process:
        def group_of(vehicle: int) -> int:
            if self.tier == "makers":
                return vehicle % self.makers
            return max(0, int(engine.network.site[vehicle])) if engine.network else 0

        period = engine.wait(0)
        while True:
            models: dict[int, Slot] = {}
            images, latest = Counter[int](), engine.lineage.latest
            sent: set[int] = set()

            def served_by(vehicle: int, sent: set[int] = sent) -> int:
                sent.add(group := group_of(vehicle))
                return group

            for _ in range(self.edge_rounds):
                yield period
                period = engine.wait(engine.settings.period_s)
                images += yield from self.group_round(engine, served_by, models, latest)
                if engine.is_over:
                    break
            engine.ledger.backhaul_bytes += (len(sent) + len(models)) * 4 * engine.card.values
            if not engine.is_over:
                yield self.crossing(engine)
            if models:
                orders = {group: Order(group, images[group], engine.train, (0, 0), 0) for group in sorted(models)}
                engine.merge([Contribution(order, latest, None, models[group]) for group, order in orders.items()])
            yield self.crossing(engine)
