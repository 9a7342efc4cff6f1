"""The round, which all the protocols that work in rounds share."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import simpy

from fedcav.runtime.backend import ModelRef
from fedcav_sim.engine.attempt import Attempt, Script
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import Outcome


class Rounds:
    """A series of rounds, whose starts are at least `federation.period_s` apart."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._period: simpy.Event | None = None

    def run(
        self,
        count: int | None,
        *,
        base_of: Callable[[int], ModelRef] | None = None,
        script: Script | None = None,
        supervise: Callable[[list[Attempt]], Process] | None = None,
        enough: int | None = None,
    ) -> Generator[Any, Any, list[Attempt]]:
        """One round, for `yield from`. It waits until some vehicle can be asked, and ends when none is at work.

        Args:
            count, base_of, script: As for `Engine.invite`.
            supervise: The server's part while the vehicles work, as a process of their attempts.
            enough: Once this many have arrived, the others are cut off.

        Returns:
            The attempts that arrived, earliest first.
        """
        engine = self._engine
        if self._period:
            yield self._period
        yield engine.ready()
        while not (attempts := engine.invite(count, base_of=base_of, script=script)):
            yield engine.air.next_step()
            yield engine.ready()
        self._period = engine.wait(engine.settings.period_s)
        arrivals = 0

        def count_arrival(attempt: Attempt, _: simpy.Event) -> None:
            nonlocal arrivals
            arrivals += attempt.arrived
            for other in attempts if attempt.arrived and arrivals == enough else ():
                other.abort(Outcome.SURPLUS)

        for attempt in attempts if enough else ():
            attempt.ended.callbacks.append(partial(count_arrival, attempt))
        if supervise:
            yield from supervise(attempts)
        yield engine.env.all_of([attempt.ended for attempt in attempts])
        return sorted((attempt for attempt in attempts if attempt.arrived), key=lambda attempt: attempt.record.end_s)
