"""What the protocols that work in rounds share."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from fedcav_sim.engine.clock import ticks

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


def begin_round(engine: Engine, invite: Callable[[], list[Attempt]]) -> Generator[Any, Any, list[Attempt]]:
    """Wait out `period_s` since the last round began, then until `invite` starts an attempt."""
    while True:
        yield engine.when_ready()
        if attempts := invite():
            engine.round_due_at = engine.now + ticks(engine.settings.period_s)
            return attempts
        engine.note_idle()
        yield engine.next_step()


def arrivals(engine: Engine, attempts: list[Attempt]) -> Generator[Any, Any, list[Attempt]]:
    """Wait until each attempt has arrived or been lost."""
    yield engine.env.all_of([attempt.ended for attempt in attempts])
    return [attempt for attempt in attempts if attempt.arrived]
