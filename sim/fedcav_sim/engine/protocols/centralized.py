"""The centralised baseline."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from fedcav_sim.engine.protocols.base import Process, Protocol
from fedcav_sim.engine.records import Activity, Outcome
from fedcav_sim.engine.protocols.sync import Sync

if TYPE_CHECKING:
    from fedcav.training.schedule import Slot
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings


class Centralized(Sync):
    """Each round's images are shuffled together and trained on by one model.

    Clock, images and initial weights are those of sync mode on an ideal network, so only the averaging differs.
    """

    uses_radio = False

    def objection(self, federation: FederationSettings) -> str | None:
        if federation.algorithm.name != "fedavg":
            return "it trains one model, so there is nothing for an algorithm to do. Leave algorithm out"
        return super().objection(federation)
