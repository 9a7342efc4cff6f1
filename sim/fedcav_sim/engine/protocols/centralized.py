"""The centralised baseline."""

from fedcav_sim.engine.protocols.sync import Sync
from fedcav_sim.engine.round_settings import RoundSettings


class Centralized(Sync):
    """Each round's images are shuffled together and trained on by one model.

    Clock, images and initial weights are those of sync mode on an ideal network, so only the averaging differs.
    """

    uses_radio = False
    pools_images = True

    def objection(self, federation: RoundSettings) -> str | None:
        if federation.algorithm.name != "fedavg":
            return "it trains one model, so there is nothing for an algorithm to do. Leave algorithm out"
        return super().objection(federation)
