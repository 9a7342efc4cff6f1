"""Synchronous rounds, with the quorum and over-selection of Bonawitz et al. (2019)."""

import math

from pydantic import Field

from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.protocols.rounds import Rounds
from fedcav_sim.engine.protocols.trial import Trial
from fedcav_sim.engine.records import Outcome
from fedcav_sim.engine.round_settings import RoundSettings
from fedcav_sim.engine.selectors.power_of_choice import PowerOfChoice


class Sync(Protocol):
    """A round ends when each of its attempts has arrived or been lost, and what arrived makes the next version."""

    quorum: int = Field(1, ge=1, le=100_000)
    """A round is abandoned unless at least this many updates arrive."""
    over_selection: float = Field(1, ge=1, le=100)
    """The server asks `clients_per_round` times this factor, and closes the round once `clients_per_round` updates have
    arrived."""

    def objection(self, federation: RoundSettings) -> str | None:
        wanted = federation.clients_per_round
        if wanted is None:
            return "over_selection needs clients_per_round" if self.over_selection > 1 else None
        least = max(self.quorum, federation.algorithm.least_updates)
        return f"a round needs {least} updates, but clients_per_round is {wanted}" if least > wanted else None

    def run(self, engine: Engine) -> Process:
        wanted = engine.settings.clients_per_round
        asked = wanted and math.ceil(round(self.over_selection * wanted, 9))
        enough = wanted if asked != wanted else None
        rounds = Rounds(engine)
        while True:
            if asked and isinstance(selector := engine.settings.selection, PowerOfChoice):
                trial = Trial(engine, asked, selector.patience)
                tried = round(selector.factor * asked)
                arrived = yield from rounds.run(tried, script=trial.script, supervise=trial.judge, enough=enough)
            else:
                arrived = yield from rounds.run(asked, enough=enough)
            has_quorum = len(arrived) >= max(self.quorum, engine.settings.algorithm.least_updates)
            kept = arrived[:wanted] if has_quorum else []
            for attempt in arrived[len(kept) :]:
                attempt.discard(Outcome.SURPLUS if has_quorum else Outcome.NO_QUORUM)
            engine.aggregate(kept)
