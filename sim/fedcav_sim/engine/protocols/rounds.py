"""What the protocols that work in rounds share."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.records import Activity, Outcome


if TYPE_CHECKING:
    from fedcav.training.schedule import Slot
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


def begin_round(engine: Engine, invite: Callable[[], list[Attempt]]) -> Generator[Any, Any, list[Attempt]]:
    """Wait until `invite` starts an attempt."""
    while True:
        yield engine.wait(0)
        if attempts := invite():
            return attempts
        engine.note_idle()
        yield engine.next_step()


def arrivals(engine: Engine, attempts: list[Attempt]) -> Generator[Any, Any, list[Attempt]]:
    """Wait until each attempt has arrived or been lost."""
    yield engine.env.all_of([attempt.ended for attempt in attempts])
    return [attempt for attempt in attempts if attempt.arrived]
