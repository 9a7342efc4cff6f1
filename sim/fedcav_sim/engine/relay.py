"""Uploads that another vehicle carries, when the sender has no coverage and a neighbour has."""

from typing import TYPE_CHECKING

from fedcav.training.specs import SERVER
from fedcav_sim.radio.link import NO_SITE

if TYPE_CHECKING:
    from fedcav_sim.engine.attempt import Attempt
    from fedcav_sim.engine.protocols.base import Process


def upload_with_help(attempt: Attempt, size_bytes: int) -> Process:
    """What the server has not yet received is handed over. A handover that stalls is given up, and starts anew."""
    engine, holder = attempt.engine, attempt.vehicle
    network = engine.network
    assert network is not None

    def next_hop() -> int:
        if network.site[holder] != NO_SITE:
            return SERVER
        return next((peer for peer in engine.neighbours(holder) if network.site[peer] != NO_SITE), SERVER)

    target = next_hop()
    transfer = attempt.start_transfer(holder, target, size_bytes)
    while True:
        yield from attempt.suspend(transfer.done | engine.next_step())
        if transfer.done.triggered:
            if not transfer.done.value:
                attempt.lose(attempt.why_stalled(transfer.parked))
            if target == SERVER:
                return
            holder = attempt.record.peer = target
        elif transfer.site != NO_SITE or next_hop() == target:
            continue
        elif target == SERVER:
            size_bytes = round(transfer.left_bits / 8)
        transfer = attempt.start_transfer(holder, target := next_hop(), size_bytes)
