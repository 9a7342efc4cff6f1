"""Transfers as flows. Between two events every rate is constant, so a transfer's end is computed, not stepped to."""

from dataclasses import dataclass

import numpy as np
import simpy

from fedcav_sim.engine.clock import NEVER, TICKS_PER_S, At, Turn, ticks
from fedcav_sim.engine.world import World
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.radio.network import NO_PEER, Network

SERVER = -1
"""The node that is no vehicle."""
_FREE = -2
_INTEGERS = ("site", "vehicle", "peer", "since", "ready", "due", "lost_at", "parked_ticks", "uncovered_ticks")
_FLOATS = ("size_bits", "left_bits", "moved_bits", "booked_bits", "metered_bits", "rate_bps", "power_w", "energy_j")


@dataclass(frozen=True)
class Usage:
    """What a transfer has cost. Bytes that a restart sent again count again."""

    moved_bytes: int = 0
    metered_bytes: int = 0
    energy_j: float = 0.0
    parked_s: float = 0.0
    """Spent waiting because the vehicle was between trips."""
    uncovered_s: float = 0.0
    """Spent waiting for coverage."""


class Transfer:
    def __init__(self, env: simpy.Environment, slot: int | None, usage: Usage) -> None:
        self.done = env.event()
        """Its value is True when the payload has arrived, and False when the sender has given up."""
        self.slot = slot
        """Where its state is while it is under way."""
        self.usage = usage
        """Final, once the slot is None."""


class Transfers:
    """The state of all transfers under way, in arrays. An event settles and shares again only the sites it touches."""

    site: np.ndarray
    vehicle: np.ndarray
    peer: np.ndarray
    since: np.ndarray  # up to which tick the amounts are settled
    ready: np.ndarray  # when start-up or handover is over
    due: np.ndarray  # its next event: ready, finished or given up
    lost_at: np.ndarray
    parked_ticks: np.ndarray
    uncovered_ticks: np.ndarray
    size_bits: np.ndarray
    left_bits: np.ndarray
    moved_bits: np.ndarray
    booked_bits: np.ndarray  # of those moved, already credited to a site
    metered_bits: np.ndarray
    rate_bps: np.ndarray
    power_w: np.ndarray
    energy_j: np.ndarray

    def __init__(self, env: simpy.Environment, network: Network, world: World) -> None:
        self._env, self._network, self._world = env, network, world
        for names, dtype in ((_INTEGERS, np.int64), (_FLOATS, float)):
            for name in names:
                setattr(self, name, np.zeros(0, dtype))
        self.upward, self._parked = np.zeros((2, 0), bool)
        self._transfers: dict[int, Transfer] = {}
        self._free: list[int] = []
        self._touched: set[int] = set()
        self._alarm_at = NEVER
        self._give_up = ticks(network.settings.give_up_s)
        # Indexed by site; the last entry serves NO_SITE.
        costs = [*(link.costs for link in network.site_links), network.settings.v2v]
        self._startup, self._latency = (
            np.array([ticks(getattr(c, key)) for c in costs] + [0]) for key in ("startup_s", "latency_s")
        )
        self._watts = np.array([(c.receive_w, c.send_w) for c in costs[:-1]] + [(costs[-1].send_w,) * 2, (0, 0)])
        self._metered = np.array([link.metered for link in network.site_links] + [False, False])
        self._link = np.array([network.links.index(link) for link in network.site_links] + [len(network.links), -1])
        self._site_bits = np.zeros((len(costs) + 1, 2))

    def start(self, source: int, target: int, size_bytes: int) -> Transfer:
        if not self._free:
            self._grow()
        slot, now = self._free.pop(), int(self._env.now)
        for name in (*_INTEGERS, *_FLOATS):
            getattr(self, name)[slot] = 0
        vehicle, peer = (target, NO_PEER) if source == SERVER else (source, NO_PEER if target == SERVER else target)
        self.vehicle[slot], self.peer[slot], self.upward[slot] = vehicle, peer, source != SERVER
        self.size_bits[slot] = self.left_bits[slot] = 8 * size_bytes
        self.site[slot], self.since[slot], self.lost_at[slot] = NO_SITE, now, now
        self._attach(np.array([slot]))
        self.due[slot] = self.ready[slot] if self.site[slot] != NO_SITE else now + self._give_up
        self._set_alarm(int(self.due[slot]))
        self._transfers[slot] = Transfer(self._env, slot, Usage())
        return self._transfers[slot]

    def cancel(self, transfer: Transfer) -> None:
        if (slot := transfer.slot) is not None:
            self._touched.add(int(self.site[slot]))
            self._settle(np.array([slot]))
            self._release(slot)
            self._set_alarm(int(self._env.now))

    def usage(self, transfer: Transfer) -> Usage:
        """Up to now. Asking changes nothing."""
        if (slot := transfer.slot) is None:
            return transfer.usage
        site, unsettled_s = self.site[slot], (self._env.now - self.since[slot]) / TICKS_PER_S
        moved_bits = self.moved_bits[slot] + min(self.rate_bps[slot] * unsettled_s, self.left_bits[slot])
        metered_bits = self.metered_bits[slot] + self._metered[site] * (moved_bits - self.booked_bits[slot])
        waited_s = unsettled_s * (site == NO_SITE)
        return Usage(
            round(moved_bits / 8),
            round(metered_bits / 8),
            float(self.energy_j[slot] + self.power_w[slot] * unsettled_s),
            float(self.parked_ticks[slot] / TICKS_PER_S + waited_s * self._parked[slot]),
            float(self.uncovered_ticks[slot] / TICKS_PER_S + waited_s * ~self._parked[slot]),
        )

    def is_stalled(self, transfer: Transfer) -> bool:
        return transfer.slot is not None and self.site[transfer.slot] == NO_SITE

    @property
    def site_bytes(self) -> np.ndarray:
        """Downloaded and uploaded through each site, by transfers that have left it."""
        return np.rint(self._site_bits[: self._network.v2v_site] / 8).astype(np.int64)

    def follow_vehicles(self) -> None:
        """Take up the sites and rates of the step that the network has just been moved to."""
        if self._transfers:
            slots = np.flatnonzero(self.site != _FREE)
            self._settle(slots)
            self._attach(slots)
            self._share(slots)

    def _on_alarm(self, _: simpy.Event) -> None:
        now = int(self._env.now)
        if now != self._alarm_at:
            return  # an alarm that was overtaken
        self._alarm_at = NEVER
        due = (self.due <= now).nonzero()[0]
        touched = np.zeros(len(self._metered) + 1, bool)  # two spare entries at the end, for NO_SITE and _FREE
        touched[[*self._touched, *self.site[due].tolist()]] = True
        self._touched.clear()
        if self._network.settings.server_mbps is not None:
            touched[:] = True
        touched[_FREE] = False
        slots = touched[self.site].nonzero()[0]
        self._settle(slots)
        for slot in due.tolist():
            site = self.site[slot]
            if site == NO_SITE:
                self._release(slot).done.succeed(False)
            elif self.rate_bps[slot] > 0:
                self.moved_bits[slot] += self.left_bits[slot]  # what rounding left over
                self.left_bits[slot] = 0
                done = self._release(slot).done
                self._env.timeout(int(self._latency[site])).callbacks.append(lambda _, done=done: done.succeed(True))  # type: ignore[misc]
        self._share(slots[self.site[slots] != _FREE])

    def _settle(self, slots: np.ndarray) -> None:
        now = int(self._env.now)
        elapsed = now - self.since[slots]
        elapsed_s = elapsed / TICKS_PER_S
        bits = np.minimum(self.rate_bps[slots] * elapsed_s, self.left_bits[slots])
        self.left_bits[slots] -= bits
        self.moved_bits[slots] += bits
        self.energy_j[slots] += self.power_w[slots] * elapsed_s
        self.since[slots] = now
        if (stalled := self.site[slots] == NO_SITE).any():
            self.parked_ticks[slots] += elapsed * (stalled & self._parked[slots])
            self.uncovered_ticks[slots] += elapsed * (stalled & ~self._parked[slots])

    def _attach(self, slots: np.ndarray) -> None:
        now, network = int(self._env.now), self._network
        vehicles = self.vehicle[slots]
        self._parked[slots] = ~self._world.driving[vehicles] & (not network.settings.when_parked)
        sites = network.sites_of(vehicles, self.peer[slots])
        moved = sites != self.site[slots]
        if not moved.any():
            return
        slots, sites, vehicles = slots[moved], sites[moved], vehicles[moved]
        before = self.site[slots]
        if self.moved_bits[slots].any():
            self._book(slots)
        lost = slots[sites == NO_SITE]
        self.lost_at[lost] = now
        if network.settings.on_outage == "restart":
            self.left_bits[lost] = self.size_bits[lost]
        usable = np.rint(network.usable_from_s[vehicles] * TICKS_PER_S).astype(np.int64) * (sites != network.v2v_site)
        same_link = self._link[sites] == self._link[before]  # a handover keeps the connection
        self.ready[slots] = np.where(
            same_link, np.maximum(usable, self.ready[slots]), np.maximum(usable, now) + self._startup[sites]
        )
        self.site[slots] = sites

    def _share(self, slots: np.ndarray) -> None:
        now = int(self._env.now)
        sites, ready = self.site[slots], self.ready[slots]
        self.rate_bps[slots] = self.power_w[slots] = 0
        self.due[slots] = np.where(
            sites == NO_SITE, self.lost_at[slots] + self._give_up, np.where(ready > now, ready, NEVER)
        )
        if len(flowing := slots[(sites != NO_SITE) & (ready <= now)]):
            sites, upward = self.site[flowing], self.upward[flowing]
            rates_bps = self._network.rates_bps(sites, self.vehicle[flowing], self.peer[flowing], upward)
            self.rate_bps[flowing] = rates_bps
            self.power_w[flowing] = self._watts[sites, upward.view(np.int8)] * (rates_bps > 0)
            # Rounded up, so a sliver always finishes; less a hair, so float error adds no tick.
            needed = np.ceil(self.left_bits[flowing] * TICKS_PER_S / np.maximum(rates_bps, 1e-9) - 1e-6)
            self.due[flowing] = np.where(rates_bps > 0, now + np.minimum(needed, NEVER // 2).astype(np.int64), NEVER)
        self._set_alarm(int(self.due.min()))

    def _book(self, slots: np.ndarray) -> None:
        bits, sites = self.moved_bits[slots] - self.booked_bits[slots], self.site[slots]
        np.add.at(self._site_bits, (sites, self.upward[slots].view(np.int8)), bits)
        self.metered_bits[slots] += bits * self._metered[sites]
        self.booked_bits[slots] = self.moved_bits[slots]

    def _release(self, slot: int) -> Transfer:
        transfer = self._transfers.pop(slot)
        transfer.usage, transfer.slot = self.usage(transfer), None
        self._site_bits[self.site[slot], int(self.upward[slot])] += self.moved_bits[slot] - self.booked_bits[slot]
        self.site[slot], self.due[slot], self.rate_bps[slot] = _FREE, NEVER, 0
        self._free.append(slot)
        return transfer

    def _set_alarm(self, tick: int) -> None:
        if tick < self._alarm_at:
            self._alarm_at = max(tick, int(self._env.now))
            At(self._env, tick, Turn.TRANSFERS).callbacks.append(self._on_alarm)

    def _grow(self) -> None:
        before = len(self.site)
        for name in (*_INTEGERS, *_FLOATS, "upward", "_parked"):
            setattr(self, name, np.pad(getattr(self, name), (0, max(16, before))))
        self.site[before:], self.due[before:] = _FREE, NEVER
        self._free += reversed(range(before, len(self.site)))
