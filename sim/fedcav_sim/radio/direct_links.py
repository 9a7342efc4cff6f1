"""The links between vehicles at one step. A transfer takes turns with each that has an end in range of its own ends."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fedcav_sim.radio.environment import Scene
from fedcav_sim.radio.link import Flow, power_share
from fedcav_sim.radio.v2v import V2v

_TRIED_FIRST = 8
_FLOWS_AT_ONCE = 64
_SLACK_M = 1e-3  # so that rounding never hides from a search what is just in range


class DirectLinks:
    """Which vehicles have a link with each other at one step, and how their transfers share the air.

    Nothing is worked out until it is asked for, and then only once.
    """

    def __init__(self, v2v: V2v, scene: Scene) -> None:
        self.scene = scene
        self._v2v = v2v
        self._is_listening = np.zeros(len(scene.fleet_m), bool)
        self._is_listening[scene.listening] = True
        self._known_steps: dict[tuple[int, int], int] = {}
        # The transfers that have flowed during this step are numbered. The arrays have an entry for each.
        self._flows: list[Any] = []
        self._numbers: dict[Flow, int] = {}
        self._is_flowing = np.empty(0, bool)
        self._senders = self._steps = np.empty(0, int)
        self._ends_m = np.empty((2, 0, 2))  # the senders' positions, and the receivers'
        self._bits_per_turn = np.empty(0)

    @cached_property
    def _listeners(self) -> KDTree:
        return KDTree(self.scene.fleet_m[self.scene.listening], balanced_tree=False)

    @cached_property
    def _traffic(self) -> KDTree:
        return KDTree(self.scene.traffic_m, balanced_tree=False)

    def rate_steps(self, pairs: Sequence[tuple[int, int]]) -> list[int]:
        """The rate step of each pair of vehicles, or -1 where they have no link. Many cost little more than one."""
        if new := [pair for pair in pairs if pair not in self._known_steps]:
            ends = np.array(new).T
            hear = self._is_listening[ends].all(axis=0)
            steps = np.full(len(new), -1)
            steps[hear] = self._steps_at(ends[:, hear])
            self._known_steps.update(zip(new, steps.tolist(), strict=True))
        return [self._known_steps[pair] for pair in pairs]

    def _steps_at(self, ends: np.ndarray, power_shares: np.ndarray | None = None) -> np.ndarray:
        """The rate steps from a row of senders to a row of receivers, as they fade now."""
        factors = power_shares
        if (fades := self._v2v.fades) and ends.size:
            factors = fades.of_pairs(ends.T.tolist(), self.scene.time_s) * (1 if factors is None else factors)
        senders_m, receivers_m = self.scene.fleet_m[ends]
        return self._v2v.rate_steps(senders_m, receivers_m, factors)

    def neighbours(self, vehicle: int, is_wanted: Callable[[int], bool]) -> Iterator[int]:
        """The wanted vehicles that this one has a link with, nearest first."""
        if not self._is_listening[vehicle]:
            return
        fleet_m = self.scene.fleet_m
        found = self._listeners.query_ball_point(fleet_m[vehicle], self._v2v.range_m + _SLACK_M)
        near = self.scene.listening[found]
        near = near[np.lexsort((near, np.linalg.norm(fleet_m[near] - fleet_m[vehicle], axis=1)))]
        pairs = ((vehicle, other) for other in near.tolist() if other != vehicle and is_wanted(other))
        for most in (_TRIED_FIRST, None):
            tried = list(islice(pairs, most))
            yield from (other for (_, other), step in zip(tried, self.rate_steps(tried), strict=True) if step >= 0)

    def share[F: Flow](self, flows: Collection[F], changed: Collection[F]) -> tuple[list[F], list[float]]:
        """The transfers that are rivals of those which have joined or left `flows`, and their new rates in bit/s."""
        self._add([flow for flow in changed if flow in flows and flow not in self._numbers])
        numbers = np.array([self._numbers[flow] for flow in changed if flow in self._numbers], int)
        self._is_flowing[numbers] = [self._flows[number] in flows for number in numbers.tolist()]
        is_affected = np.zeros(len(self._flows), bool)
        is_affected[numbers] = self._is_flowing[numbers]
        if is_affected.sum() < len(flows):
            for _, others, are_rivals in self._rivals(numbers):
                is_affected[others[are_rivals.any(axis=0)]] = True
        affected = is_affected.nonzero()[0]
        round_s = np.empty(len(self._flows))
        for some, others, are_rivals in self._rivals(affected):
            firsts = np.diff(self._senders[others], prepend=-1).nonzero()[0]
            stations = np.logical_or.reduceat(are_rivals, firsts, axis=1).sum(axis=1)
            turns_s = np.array([self._v2v.channel.turn_s(count) for count in stations.tolist()])
            round_s[some] = (turns_s[:, self._steps[others]] * are_rivals).sum(axis=1)
        rates_bps = self._bits_per_turn[affected] / round_s[affected]
        return [self._flows[number] for number in affected.tolist()], rates_bps.tolist()

    def _add(self, flows: Sequence[Flow]) -> None:
        if not flows:
            return
        pairs = [(flow.vehicle, flow.peer) for flow in flows]
        ends = np.array(pairs).T
        ends_m = self.scene.fleet_m[ends]
        beaconing = self._traffic.query_ball_point(ends_m[0], self._v2v.range_m, return_length=True)
        steps = np.array(self.rate_steps(pairs))
        bits_per_turn = self._v2v.channel.bits_per_turn(beaconing)
        if any(flow.power_dbm is not None for flow in flows):
            shares = [power_share(flow.power_dbm, self._v2v.top_power_dbm) for flow in flows]
            steps = self._steps_at(ends, np.array(shares))
            bits_per_turn *= steps >= 0  # one that is too weak still takes its turns
            steps = steps.clip(0)
        self._numbers |= {flow: number for number, flow in enumerate(flows, len(self._flows))}
        self._flows += flows
        self._is_flowing = np.concatenate([self._is_flowing, np.ones(len(flows), bool)])
        self._senders = np.concatenate([self._senders, ends[0]])
        self._steps = np.concatenate([self._steps, steps])
        self._ends_m = np.concatenate([self._ends_m, ends_m], axis=1)
        self._bits_per_turn = np.concatenate([self._bits_per_turn, bits_per_turn])

    def _rivals(self, some: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each close group of these transfers: it, those that flow around it by sender, and which are rivals."""
        ends_m = self._ends_m[:, some]
        if len(some) > _FLOWS_AT_ONCE:
            along_m = ends_m[0, :, np.ptp(ends_m[0], axis=0).argmax()]
            for half in np.array_split(some[along_m.argsort()], 2):
                yield from self._rivals(half)
        elif len(some):
            ends_m = ends_m.reshape(-1, 2)
            centre_m = (ends_m.min(axis=0, keepdims=True) + ends_m.max(axis=0)) / 2
            reach_m = cdist(centre_m, ends_m).max() + self._v2v.range_m + _SLACK_M
            is_around = (cdist(centre_m, self._ends_m.reshape(-1, 2)) <= reach_m).reshape(2, -1).any(axis=0)
            others = (is_around & self._is_flowing).nonzero()[0]
            others = others[self._senders[others].argsort()]
            in_range = cdist(ends_m, self._ends_m[:, others].reshape(-1, 2)) <= self._v2v.range_m
            yield some, others, in_range.reshape(2, len(some), 2, len(others)).any(axis=0).any(axis=1)
