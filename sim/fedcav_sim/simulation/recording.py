"""What a report needs beyond the tables, gathered while the timeline runs and kept in the run's folder."""

from itertools import chain

import numpy as np

from fedcav_sim.camera.conditions import WeatherZones
from fedcav_sim.engine.records import Activity
from fedcav_sim.engine.testbed import Testbed
from fedcav_sim.engine.transfers import Route
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.results.replay import Changes, Flows, Replay, Tracks
from fedcav_sim.simulation.survey import add_changes, survey
from fedcav_sim.simulation.thinned import Thinned
from fedcav_sim.traffic.source import Traffic

_MOST_POSITIONS = 1_500_000
_MOST_RATES = 500_000
_STEPS_AT_ONCE = 128
_FINEST_M = 0.5


class Recording:
    """A watcher of a run with traffic, which keeps each vehicle's positions, states and rates for the replay."""

    def __init__(self, traffic: Traffic, testbed: Testbed) -> None:
        self._traffic = traffic
        self._network = testbed.air.network
        self._changes = _ChangeLog(testbed.world.vehicles)
        self._frames: Thinned[tuple[np.ndarray, np.ndarray, int]] = Thinned(_MOST_POSITIONS)
        self._flows: Thinned[tuple[list[Route], np.ndarray]] = Thinned(_MOST_RATES)

    def replay(self, weather_zones: WeatherZones | None) -> Replay | None:
        """What has been recorded. None if the run ended before the traffic's first step."""
        if not self._frames.samples:
            return None
        step_s = self._traffic.trace.step_s
        static_map = survey(self._traffic.trace, self._traffic.streets, self._network)
        add_changes(static_map, self._network, weather_zones, self._changes.steps * step_s)
        return Replay(static_map, self._changes.table(step_s), self._tracks(step_s), self._rates(step_s))

    def watch(self, testbed: Testbed) -> None:
        """Record the traffic's latest step."""
        world = testbed.world
        step = self._changes.steps
        self._changes.add(testbed.states, self._network.site if self._network else NO_SITE)
        if step % self._frames.stride == 0:
            frame = world.position_m.copy(), world.driving.copy(), testbed.server.version
            self._frames.add(step, frame, world.vehicles)
        if step % self._flows.stride == 0 and testbed.air.transfers and (flows := testbed.air.transfers.under_way):
            rates_bps = np.fromiter([flow.rate_bps for flow in flows], float, len(flows)).astype(np.float32)
            self._flows.add(step, (list(flows.values()), rates_bps), len(flows))

    def _tracks(self, step_s: float) -> Tracks:
        places_m, driving, versions = zip(*(frame for _, frame, _ in self._frames.samples), strict=True)
        grid = np.array(places_m).transpose(2, 0, 1)
        low_m, high_m = (np.nan_to_num([ends.reduce(axis, axis=None) for axis in grid]) for ends in (np.fmin, np.fmax))
        unit_m = max(_FINEST_M, float((high_m - low_m).max()) / 65_000)
        origin_m = low_m - unit_m
        units = [
            np.fmax((axis - zero_m) / unit_m + 0.5, 0).astype(np.uint16).T
            for axis, zero_m in zip(grid, origin_m, strict=True)
        ]
        arrays = np.array(units), np.array(driving, np.uint8).T, np.array(versions, np.int32)
        return Tracks(self._frames.stride * step_s, origin_m.tolist(), unit_m, *arrays)

    def _rates(self, step_s: float) -> Flows:
        samples = self._flows.samples
        times_s = np.repeat([round(step * step_s, 6) for step, _, _ in samples], [size for _, _, size in samples])
        routes = chain.from_iterable(routes for _, (routes, _), _ in samples)
        vehicle, peer, upward = np.fromiter(chain.from_iterable(routes), np.int32).reshape(-1, 3).T
        bps = np.concatenate([[], *(rates_bps for _, (_, rates_bps), _ in samples)])
        rate = np.rint(100 * np.log2(1 + bps)).astype(np.uint16)
        return Flows(self._flows.stride * step_s, times_s.astype(float), vehicle, peer, upward.astype(np.uint8), rate)


class _ChangeLog:
    """Every step's states and sites, reduced a block at a time to their changes."""

    def __init__(self, vehicles: int) -> None:
        self.steps = self._filled = 0
        self._block = np.full((2, 1 + _STEPS_AT_ONCE, vehicles), -2, np.int32)  # row 0 is the step before the block
        self._found: list[np.ndarray] = []

    def add(self, states: np.ndarray, sites: np.ndarray | int) -> None:
        self.steps += 1
        self._filled += 1
        self._block[0, self._filled] = states
        self._block[1, self._filled] = sites
        if self._filled == _STEPS_AT_ONCE:
            self._reduce()

    def table(self, step_s: float) -> Changes:
        self._reduce()
        rows = np.concatenate(self._found, axis=1)
        step, vehicle, state, site = rows[:, rows[1].argsort(kind="stable")]
        names = [Activity(code).name.lower() for code in range(len(Activity))]
        return Changes(names, vehicle, (step * step_s).round(6), state.astype(np.uint8), site)

    def _reduce(self) -> None:
        block = self._block[:, : self._filled + 1]
        row, vehicle = (block[:, 1:] != block[:, :-1]).any(axis=0).nonzero()
        self._found.append(np.array([row + self.steps - self._filled, vehicle, *block[:, row + 1, vehicle]], np.int32))
        self._block[:, 0] = block[:, -1]
        self._filled = 0
