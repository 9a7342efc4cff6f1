"""The centralised baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedcav_sim.engine.protocols.sync import Sync

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.engine import Engine


class Centralized(Sync):
    """Each round's images are shuffled together and trained on by one model.

    Clock, images and initial weights are those of sync mode on an ideal network, so only the averaging differs.
    """

    uses_radio = False

    def close(self, engine: Engine, arrived: list[Attempt]) -> None:
        engine.aggregate(arrived, pooled=True)
