"""The moving fleet and the transfers among it: the part of the timeline that knows nothing of learning."""

from collections.abc import Callable
from math import inf

import simpy

from fedcav.errors import InputError
from fedcav_sim.engine.clock import TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.protocols.base import Process
from fedcav_sim.engine.transfers import Transfer, Transfers, Usage
from fedcav_sim.fleet.world import World
from fedcav_sim.radio.network import Network


class Transport:
    def __init__(self, env: simpy.Environment, world: World, network: Network | None) -> None:
        """With no `network`, every transfer is instant, to and from parked vehicles too."""
        self._env, self._world, self._network = env, world, network
        self.transfers = Transfers(env, network, world) if network else None

    def drive(self, after_step: Callable[[], None] = lambda: None) -> Process:
        """Move the fleet through the trace, and its links and transfers with it."""
        world, network = self._world, self._network
        if world.trace is None:
            return
        for step in range(world.trace.steps):
            yield At(self._env, step * ticks(world.trace.step_s), Turn.MOVE)
            world.move_to(step)
            if network and self.transfers:
                radio_on = world.has_driven if network.settings.when_parked else world.driving
                network.update(
                    self._env.now / TICKS_PER_S, world.traffic_m, world.position_m, radio_on, self.transfers.busy_sites
                )
                self.transfers.follow_vehicles((step + 1) * ticks(world.trace.step_s))
            after_step()

    def send(self, source: int, target: int, size_bytes: int) -> Transfer:
        """Start a transfer between two nodes: vehicles, or `SERVER`."""
        if not 0 <= size_bytes < inf:
            raise InputError(f"federation.mode: a transfer should have 0 bytes or more, not {size_bytes}")
        transfer = Transfer(self._env, source, target, size_bytes)
        if self.transfers:
            self.transfers.start(transfer)
        else:
            transfer.done.succeed(True)
        return transfer

    def cancel(self, transfer: Transfer) -> None:
        if self.transfers:
            self.transfers.cancel(transfer)

    def usage(self, transfer: Transfer) -> Usage:
        return self.transfers.usage(transfer) if self.transfers else Usage(round(transfer.size_bits / 8))
