"""The moving fleet and the transfers among it: the part of the simulation that knows nothing of learning."""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np
import simpy

from fedcav.errors import InputError
from fedcav.runtime.specs import SERVER
from fedcav.seeds import stream
from fedcav_sim.engine.clock import TICKS_PER_S, At, Process, Turn, ticks
from fedcav_sim.engine.transfers import Transfer, Transfers, Usage
from fedcav_sim.fleet.allocation import Allocation
from fedcav_sim.fleet.world import World
from fedcav_sim.radio.link import NO_SITE
lazy from fedcav_sim.radio.network import Network


class Transport:
    """The network that carries bytes between vehicles and the server. A protocol has it as `engine.air`."""

    def __init__(self, env: simpy.Environment, world: World, network: Network | None, seed: int = 0) -> None:
        """With no `network`, every transfer is instant, to and from parked vehicles too."""
        self._env = env
        self._world = world
        self._seed = seed
        self._stepped = env.event()
        self.network = network
        self.transfers = Transfers(env, network, world) if network else None
        self.has_traffic = world.trace is not None
        self.backhaul_bytes = 0
        """What has crossed wires between servers. A protocol adds to it."""

    def drive(self, after_step: Callable[[], None] = lambda: None) -> Process:
        """The process that moves the fleet through the trace, and its links and transfers with it."""
        world = self._world
        if world.trace is None:
            return
        step_ticks = ticks(world.trace.step_s)
        for step in range(world.trace.steps):
            yield At(self._env, step * step_ticks, Turn.MOVE)
            world.move_to(step)
            if self.network and self.transfers:
                radio_on = world.has_driven if self.network.settings.when_parked else world.driving
                time_s = self._env.now / TICKS_PER_S
                self.network.update(time_s, world.traffic_m, world.position_m, radio_on, self.transfers.busy_sites)
                self.transfers.follow_vehicles((step + 1) * step_ticks)
            after_step()
            self._stepped.succeed()
            self._stepped = self._env.event()

    def next_step(self) -> simpy.Event:
        """The event of the traffic's next step, when links change. With no traffic it never happens."""
        return self._stepped

    def neighbours(self, vehicle: int) -> list[int]:
        """The vehicles that this one has a direct link with now, nearest first. On an ideal network, all of them."""
        return list(self._neighbours(vehicle, lambda _: True))

    def nearest(self, vehicle: int, is_wanted: Callable[[int], bool]) -> int | None:
        """The first of `neighbours` that is wanted, if any is. It looks no further than it must."""
        return next(self._neighbours(vehicle, is_wanted), None)

    def _neighbours(self, vehicle: int, is_wanted: Callable[[int], bool]) -> Iterator[int]:
        if self.network:
            return self.network.direct.neighbours(vehicle, is_wanted)
        others = np.flatnonzero(np.arange(self._world.vehicles) != vehicle)
        return filter(is_wanted, map(int, stream(self._seed, "neighbours", vehicle, self._env.now).permutation(others)))

    def next_hop(self, vehicle: int) -> int:
        """Where an upload should go now: to `SERVER`, or with no coverage to the nearest neighbour that has some."""
        if (network := self.network) is None or network.site[vehicle] != NO_SITE:
            return SERVER
        peer = self.nearest(vehicle, lambda other: network.site[other] != NO_SITE)
        return SERVER if peer is None else peer

    def send(self, source: int, target: int, size_bytes: int, allocation: Allocation | None = None) -> Transfer:
        """Start a transfer between two nodes, each a vehicle's number or `SERVER`. Yield its `done` to wait for it.

        What a vehicle sends has the band and the power of `allocation`.
        """
        if not 0 <= size_bytes < inf:
            raise InputError(f"federation.mode: a transfer should have 0 bytes or more, not {size_bytes}")
        transfer = Transfer(self._env, source, target, size_bytes)
        if allocation and transfer.upward and self.network:
            transfer.band_share = allocation.band_share
            transfer.power_dbm = allocation.power_dbm
            self.network.has_allocations = True
        if self.transfers:
            self.transfers.start(transfer)
        else:
            transfer.done.succeed(True)
        return transfer

    def cancel(self, transfer: Transfer) -> None:
        """Stop a transfer, if it is still under way."""
        if self.transfers:
            self.transfers.cancel(transfer)

    def usage(self, transfer: Transfer) -> Usage:
        """What a transfer has cost so far."""
        return self.transfers.usage(transfer) if self.transfers else Usage(round(transfer.size_bits / 8))
