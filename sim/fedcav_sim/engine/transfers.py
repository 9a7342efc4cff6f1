"""Transfers as flows. Between two events every rate is constant, so a transfer's end is computed, not stepped to.

An event shares again only the queue that it touches, and in that only the transfers whose own rate changes. Most queues
hold a few dozen, and at that size plain loops are several times faster than NumPy.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from itertools import count, islice
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import simpy

from fedcav.runtime.specs import SERVER
from fedcav_sim.engine.clock import NEVER, TICKS_PER_S, At, Turn, ticks
from fedcav_sim.fleet.world import World
from fedcav_sim.radio.link import NO_PEER, NO_SITE, limit_each_way
lazy from fedcav_sim.radio.network import Network, Shares

_SLIVER_BITS = 1e-3  # less than this counts as nothing, so that float error never adds a tick to an exact time

type Route = tuple[int, int, bool]
"""A transfer's `vehicle`, `peer` and `upward`."""

type Spell = tuple[int, int, int, int, bool, float, float]
"""A time that a transfer spent in one state: its `number`, the first and last tick, its `site`, whether it was
`parked`, and the bits that it had moved before and after."""


class Usage(NamedTuple):
    """What a transfer has cost. Bytes that a restart sent again count again."""

    moved_bytes: int = 0
    metered_bytes: int = 0
    energy_j: float = 0.0
    parked_s: float = 0.0
    """The time spent waiting because the vehicle was between trips."""
    uncovered_s: float = 0.0
    """The time spent waiting for coverage."""


class Transfer:
    """One payload on its way. It is stalled (no site), waiting out a start-up or handover, or flowing (in a queue)."""

    band_share: float | None = None  # these two are what an upload was allocated
    power_dbm: float | None = None
    number = -1  # among those that a network has started

    def __init__(self, env: simpy.Environment, source: int, target: int, size_bytes: int) -> None:
        self.done = simpy.Event(env)
        """Its value is True when the payload has arrived, and False when the sender has given up."""
        self.upward = source != SERVER
        self.vehicle = source if self.upward else target
        self.peer = target if self.upward and target != SERVER else NO_PEER
        self.size_bits = self.left_bits_then = 8.0 * size_bytes
        self.site = NO_SITE
        self.parked = False
        self.queue: _Queue | None = None
        self.since = int(env.now)  # when its present state began; the totals below stop there
        self.ready = self.epoch = self.parked_ticks = self.uncovered_ticks = 0
        self.moved_bits = self.metered_bits = self.energy_j = 0.0
        # It had `marked_bits` left when its queue's airtime was `mark_s`, and has sent `turn_bps` since.
        self.marked_bits = self.size_bits
        self.mark_s = self.turn_bps = 0.0

    @property
    def has_stalled(self) -> bool:
        """Whether it has been without a link, or is now."""
        return self.site == NO_SITE or self.parked_ticks + self.uncovered_ticks > 0

    @property
    def rate_bps(self) -> float:
        return self.turn_bps / self.queue.turns if self.queue else 0.0

    @property
    def left_bits(self) -> float:
        """What it has left to send; if it is flowing, as of when its queue was last shared."""
        return self.queue.left_bits(self, self.queue.settled) if self.queue else self.marked_bits


class _Queue:
    """The flowing transfers that compete with each other.

    Each has the air for one part in `turns` of the time. The queue counts that airtime once for all of them, so a
    transfer needs no attention while its rate during its turn stays the same.
    """

    __slots__ = ("airtime_s", "changed", "ending", "epoch", "flows", "settled", "site", "turns")

    def __init__(self, site: int) -> None:
        self.site = site
        self.flows: dict[Transfer, None] = {}
        self.changed: dict[Transfer, None] = {}  # those that have joined or left since it was last shared
        self.ending: dict[Transfer, float] = {}  # those that could end within this step, and at what airtime
        self.settled = self.epoch = 0
        self.airtime_s = 0.0  # at the tick `settled`
        self.turns = 1

    def airtime_at_s(self, now: int) -> float:
        return self.airtime_s + (now - self.settled) / TICKS_PER_S / self.turns

    def left_bits(self, flow: Transfer, now: int) -> float:
        left_bits = flow.marked_bits - flow.turn_bps * (self.airtime_at_s(now) - flow.mark_s)
        return left_bits if left_bits > _SLIVER_BITS else 0.0

    def take(self, shares: Shares[Transfer], now: int, horizon_s: float) -> float:
        """Go on at these rates. Returns the time until a transfer ends, which is exact if it is within the horizon."""
        airtime_s = mark_s = self.airtime_at_s(now)
        flows, rates_bps, self.turns = shares
        ending = self.ending
        if len(flows) == len(self.flows):
            mark_s = 0.0  # which keeps rounding errors small
            ending.clear()
        elif ending:
            for flow in flows:
                ending.pop(flow, None)
        for flow, turn_bps in zip(flows, rates_bps):  # noqa: B905  (a keyword would slow the hottest loop)
            flow.marked_bits = left_bits = flow.marked_bits - flow.turn_bps * (airtime_s - flow.mark_s)
            flow.mark_s = mark_s
            flow.turn_bps = turn_bps
            if left_bits < turn_bps * horizon_s:
                ending[flow] = mark_s + ((left_bits - _SLIVER_BITS / 2) / turn_bps if turn_bps else 0)
        self.changed = {}
        self.airtime_s = mark_s
        self.settled = now
        self.epoch += 1
        return (min(ending.values()) - mark_s) * self.turns if ending else horizon_s


class Transfers:
    """All the transfers under way on a network, with the timers that end them."""

    def __init__(self, env: simpy.Environment, network: Network, world: World) -> None:
        self._env = env
        self._network = network
        self._world = world
        self.under_way: dict[Transfer, Route] = {}
        self.spells: list[Spell] | None = None
        """Set this to a list to have it filled."""
        self._numbers = count()
        self._between_vehicles: dict[Transfer, tuple[int, int]] = {}
        self._queues: dict[Hashable, _Queue] = {}
        self._touched: dict[_Queue, None] = {}
        # Timers: tick, a tie-breaker, what to call and on what, and the epoch that it must still be in.
        self._timers: list[tuple[int, int, Callable[[Any, int], None], Transfer | _Queue, int]] = []
        self._order = count()
        self._alarm_at = NEVER
        self._next_step = 0
        self._sites = network.site_by_direction  # these two as they were at the step before
        self._driving = world.driving.copy()
        self._give_up = ticks(network.settings.give_up_s)
        self._links = network.site_links  # these five are indexed by site, with one more for the air between vehicles
        self._costs = [*(link.settings for link in self._links), network.settings.v2v]
        self._startups = [ticks(costs.startup_s) for costs in self._costs]
        self._watts = [(costs.receive_w, costs.send_w) for costs in self._costs[:-1]]
        self._watts.append((0, network.settings.v2v.send_w + network.settings.v2v.receive_w))  # both ends are vehicles
        self._metered = [*(link.metered for link in self._links), False]
        self._site_bits: dict[tuple[int, bool], float] = defaultdict(float)

    def start(self, transfer: Transfer) -> None:
        transfer.number = next(self._numbers)
        self.under_way[transfer] = transfer.vehicle, transfer.peer, transfer.upward
        if transfer.peer != NO_PEER:
            self._between_vehicles[transfer] = transfer.vehicle, transfer.peer
        now = int(self._env.now)
        self._move(transfer, self._network.site_of(transfer), now)
        self._set_alarm(now)

    def cancel(self, transfer: Transfer) -> None:
        if transfer in self.under_way:
            now = int(self._env.now)
            self._release(transfer, now)
            self._set_alarm(now)

    def usage(self, transfer: Transfer) -> Usage:
        """What the transfer has cost up to now. Asking changes nothing."""
        bits = energy_j = 0.0
        waited = 0
        if queue := transfer.queue:
            now = int(self._env.now)
            bits = transfer.left_bits_then - queue.left_bits(transfer, now)
            energy_j = self._energy_j(transfer, now)
        elif transfer.site == NO_SITE and transfer in self.under_way:
            waited = int(self._env.now) - transfer.since
        return Usage(
            round((transfer.moved_bits + bits) / 8),
            round((transfer.metered_bits + bits * self._metered[transfer.site]) / 8),
            transfer.energy_j + energy_j,
            (transfer.parked_ticks + waited * transfer.parked) / TICKS_PER_S,
            (transfer.uncovered_ticks + waited * (not transfer.parked)) / TICKS_PER_S,
        )

    def readings(self) -> list[tuple[int, int, float]]:
        """Each flowing transfer's `number`, the present tick, and the bits that it has moved."""
        now = int(self._env.now)
        return [
            (flow.number, now, flow.moved_bits + flow.left_bits_then - queue.left_bits(flow, now))
            for queue in self._queues.values()
            for flow in queue.flows
        ]

    @property
    def site_bytes(self) -> np.ndarray:
        """The bytes downloaded and uploaded through each site, by transfers that have left it."""
        bits = [[self._site_bits[site, upward] for upward in (False, True)] for site in range(len(self._links))]
        return np.rint(np.reshape(bits, (-1, 2)) / 8).astype(np.int64)

    @property
    def busy_sites(self) -> list[tuple[int, bool]]:
        """Each site that is carrying a transfer, and whether the first of that queue is an upload."""
        return [(queue.site, next(iter(queue.flows)).upward) for queue in self._queues.values() if queue.flows]

    def follow_vehicles(self, next_step: int) -> None:
        """Take up the sites and rates of the step that the network has just been moved to."""
        now = int(self._env.now)
        self._next_step = next_step
        for transfer in self._unsettled():
            site = self._network.site_of(transfer)
            if site != transfer.site:
                self._leave(transfer, now)
                self._move(transfer, site, now)
            elif site == NO_SITE and transfer.parked != self._is_parked(transfer):
                self._leave(transfer, now)
                transfer.parked = not transfer.parked
        self._touched = {queue: None for queue in self._queues.values() if queue.flows}
        for queue in self._touched:
            queue.changed = queue.flows
        self._share(now)
        self._set_alarm(now)

    def _unsettled(self) -> list[Transfer]:
        """The transfers that this step may have given another site, or another reason to wait."""
        sites = self._network.site_by_direction
        driving = self._world.driving.copy()
        changed = (sites != self._sites).any(axis=0) | (driving != self._driving)
        if self._network.has_allocations:  # in a fade, an upload's site depends on its share of the band
            changed |= sites[1] == NO_SITE
        has_news = changed.tolist()
        self._sites = sites
        self._driving = driving
        if pairs := list(self._between_vehicles.values()):
            self._network.direct.rate_steps(pairs)  # all at once; it remembers them
            for sender, _ in pairs:
                has_news[sender] = True
        return [transfer for transfer in self.under_way if has_news[transfer.vehicle]]

    def _is_parked(self, transfer: Transfer) -> bool:
        driving = self._world.driving
        on_the_road = driving[transfer.vehicle] and (transfer.peer == NO_PEER or driving[transfer.peer])
        return not (on_the_road or self._network.settings.when_parked)

    def _energy_j(self, transfer: Transfer, now: int) -> float:
        watts = self._watts[transfer.site][transfer.upward]
        if transfer.power_dbm is not None:
            watts -= self._network.saved_w(transfer.site, transfer.power_dbm)
        return watts * (now - transfer.since) / TICKS_PER_S

    def _leave(self, transfer: Transfer, now: int) -> None:
        """Add the costs of the transfer's present state to its totals, and take it out of any queue."""
        before_bits = transfer.moved_bits
        if queue := transfer.queue:
            del queue.flows[transfer]
            queue.ending.pop(transfer, None)
            queue.changed[transfer] = None
            self._touched[queue] = None
            transfer.marked_bits = queue.left_bits(transfer, now)
            bits = transfer.left_bits_then - transfer.marked_bits
            self._site_bits[transfer.site, transfer.upward] += bits
            transfer.moved_bits += bits
            transfer.metered_bits += bits * self._metered[transfer.site]
            transfer.energy_j += self._energy_j(transfer, now)
            transfer.queue = None
            transfer.turn_bps = 0.0
        elif transfer.site == NO_SITE and transfer.parked:
            transfer.parked_ticks += now - transfer.since
        elif transfer.site == NO_SITE:
            transfer.uncovered_ticks += now - transfer.since
        if self.spells is not None and now > transfer.since:
            state = transfer.site, transfer.parked
            self.spells.append((transfer.number, transfer.since, now, *state, before_bits, transfer.moved_bits))
        transfer.since = now

    def _move(self, transfer: Transfer, site: int, now: int) -> None:
        before = transfer.site
        transfer.site = site
        transfer.epoch += 1
        if site == NO_SITE:
            transfer.parked = self._is_parked(transfer)
            if self._network.settings.on_outage == "restart":
                transfer.marked_bits = transfer.size_bits
            self._at(now + self._give_up, self._on_give_up, transfer)
            return
        usable_s = self._network.usable_from_s.item(transfer.vehicle) if transfer.peer == NO_PEER else 0
        usable = max(now, ticks(usable_s))
        is_handover = before != NO_SITE and self._costs[before] is self._costs[site]  # which keeps the connection
        transfer.ready = max(usable, transfer.ready) if is_handover else usable + self._startups[site]
        if transfer.ready > now:
            self._at(transfer.ready, self._on_ready, transfer)
        else:
            self._on_ready(transfer, now)

    def _release(self, transfer: Transfer, now: int) -> None:
        self._leave(transfer, now)
        transfer.epoch += 1
        del self.under_way[transfer]
        self._between_vehicles.pop(transfer, None)

    def _on_ready(self, transfer: Transfer, now: int) -> None:
        site = self._network.queue_sites[transfer.site]
        key = (site, self._links[site].queue_of(transfer) if transfer.peer == NO_PEER else None)
        queue = self._queues.get(key) or self._queues.setdefault(key, _Queue(site))
        queue.flows[transfer] = queue.changed[transfer] = None
        self._touched[queue] = None
        transfer.queue = queue
        transfer.since = now
        transfer.left_bits_then = transfer.marked_bits

    def _on_give_up(self, transfer: Transfer, now: int) -> None:
        self._release(transfer, now)
        transfer.done.succeed(False)

    def _on_due(self, queue: _Queue, now: int) -> None:
        self._touched[queue] = None
        airtime_s = queue.airtime_at_s(now)
        for flow in [flow for flow, end_s in queue.ending.items() if end_s <= airtime_s]:
            self._release(flow, now)
            arrival = self._env.timeout(ticks(self._costs[flow.site].latency_s), flow)
            arrival.callbacks.append(lambda event: event.value.done.succeed(True))

    def _share(self, now: int) -> None:
        network = self._network
        if (server_mbps := network.settings.server_mbps) is not None:
            self._touched |= dict.fromkeys(self._queues.values())
        queues = [queue for queue in self._touched if queue.flows]
        self._touched.clear()
        shares = [network.share(queue.site, queue.flows, queue.changed) for queue in queues]
        if server_mbps is not None:
            _limit_at_the_server(shares, server_mbps * 1e6)
        horizon_s = (self._next_step - now + 1) / TICKS_PER_S  # anything later is shared anew at that step
        for queue, own in zip(queues, shares, strict=True):
            if (first_s := queue.take(own, now, horizon_s)) < horizon_s:
                self._at(now + max(0, ceil(first_s * TICKS_PER_S)), self._on_due, queue)

    def _at(self, tick: int, action: Callable[[Any, int], None], subject: Transfer | _Queue) -> None:
        heappush(self._timers, (tick, next(self._order), action, subject, subject.epoch))

    def _set_alarm(self, now: int) -> None:
        """One SimPy event stands for all the timers."""
        timers = self._timers
        while timers and timers[0][3].epoch != timers[0][4]:
            heappop(timers)
        if (tick := now if self._touched else timers[0][0] if timers else NEVER) < self._alarm_at:
            self._alarm_at = tick
            At(self._env, tick, Turn.TRANSFERS).callbacks.append(self._on_alarm)

    def _on_alarm(self, _: simpy.Event) -> None:
        now = int(self._env.now)
        timers = self._timers
        if now != self._alarm_at:
            return  # it was overtaken
        self._alarm_at = NEVER
        while timers and timers[0][0] <= now:
            _tick, _order, action, subject, epoch = heappop(timers)
            if subject.epoch == epoch:
                action(subject, now)
        if self._touched:
            self._share(now)
        self._set_alarm(now)


def _limit_at_the_server(shares: list[Shares[Transfer]], limit_bps: float) -> None:
    every_bps = [rate_bps for _, rates_bps, _ in shares for rate_bps in rates_bps]
    limit_each_way([flow for flows, _, _ in shares for flow in flows], every_bps, limit_bps)
    limited = iter(every_bps)
    for _, rates_bps, _ in shares:
        rates_bps[:] = islice(limited, len(rates_bps))
