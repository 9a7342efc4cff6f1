"""Synchronous rounds, with the quorum and over-selection of Bonawitz et al. (2019)."""

import math
from typing import TYPE_CHECKING

from pydantic import Field

from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.protocols.rounds import arrivals, begin_round
from fedcav_sim.engine.records import Outcome

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


class Sync(Protocol):
    """A round ends when each of its attempts has arrived or been lost, and what arrived makes the next version."""

    quorum: int = Field(1, ge=1, le=100_000)
    """A round with fewer updates is abandoned."""
    over_selection: float = Field(1, ge=1, le=100)
    """Ask this many times `clients_per_round`, and close the round when that many updates have arrived."""

    def objection(self, federation: FederationSettings) -> str | None:
        wanted, least = federation.clients_per_round, max(self.quorum, federation.algorithm.least_updates)
        if self.over_selection > 1 and wanted is None:
            return "over_selection needs clients_per_round"
        return (
            f"a round needs {least} updates, but clients_per_round is {wanted}" if least > (wanted or least) else None
        )

    def run(self, engine: Engine) -> Process:
        wanted = engine.settings.clients_per_round
        asked = wanted and math.ceil(round(self.over_selection * wanted, 9))
        while True:
            attempts = yield from begin_round(engine, lambda: engine.selector.invite(engine, asked))
            if wanted and asked != wanted:
                _cut_off_after(wanted, attempts)
            arrived = sorted((yield from arrivals(engine, attempts)), key=lambda attempt: attempt.record.end_s)
            enough = len(arrived) >= max(self.quorum, engine.algorithm.least_updates)
            kept = arrived[:wanted] if enough else []
            for attempt in arrived[len(kept) :]:
                attempt.record.outcome = Outcome.SURPLUS if enough else Outcome.NO_QUORUM
                attempt.release()
            engine.aggregate(kept)


def _cut_off_after(wanted: int, attempts: list[Attempt]) -> None:
    arrived = 0

    def count(attempt: Attempt) -> None:
        nonlocal arrived
        arrived += attempt.arrived
        if attempt.arrived and arrived == wanted:
            for other in attempts:
                other.abort(Outcome.SURPLUS)

    for attempt in attempts:
        attempt.ended.callbacks.append(lambda _, attempt=attempt: count(attempt))  # type: ignore[misc]
