"""What a report needs beyond the tables, gathered while the timeline runs and kept in the run's folder."""

from collections.abc import Sequence
from io import BytesIO
from itertools import chain
from operator import attrgetter
from pathlib import Path

import numpy as np

from fedcav.data.frames import Frame
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import Activity
from fedcav_sim.radio.link import NO_SITE
from fedcav_sim.reporting.pictures import DETECTIONS, frame_sheet
from fedcav_sim.results import replay
from fedcav_sim.results.files import write_bytes
from fedcav_sim.results.replay import Changes, Flows, Replay, Tracks
from fedcav_sim.results.static_map import survey
from fedcav_sim.simulation.inputs import ScenarioInputs

_MOST_POSITIONS = 1_500_000
_MOST_RATES = 500_000
_STEPS_AT_ONCE = 128
_FINEST_M = 0.5
_FLOW = attrgetter("vehicle", "peer", "upward", "rate_bps")


class Recording:
    def __init__(self, inputs: ScenarioInputs, engine: Engine) -> None:
        """Call before the engine runs. With no traffic there is nothing to watch: the tables say it all."""
        self._inputs, self._engine = inputs, engine
        self._changes = _ChangeLog(engine.world.vehicles)
        self._frames: _Thinned[tuple[np.ndarray, np.ndarray, int]] = _Thinned(_MOST_POSITIONS)
        self._flows: _Thinned[np.ndarray] = _Thinned(_MOST_RATES)
        if engine.world.trace is not None:
            engine.watchers.append(self._watch)

    def save(self, folder: Path, shown: Sequence[Frame] = (), detections: Sequence[np.ndarray] = ()) -> None:
        """`detections` are the final model's, on the frames `shown`."""
        if shown:
            content = BytesIO()
            frame_sheet(shown, self._inputs.classes, detections).save(content, "jpeg", quality=90)
            write_bytes(folder / DETECTIONS, content.getvalue())
        if (traffic := self._inputs.traffic) and self._frames.samples:
            step_s = traffic.trace.step_s
            atlas = survey(traffic.trace, traffic.streets, self._engine.network)
            whole = Replay(atlas, self._changes.table(step_s), self._tracks(step_s), self._rates(step_s))
            write_bytes(folder / replay.FILE, whole.blob())

    def _watch(self, engine: Engine) -> None:
        world, step = engine.world, self._changes.steps
        self._changes.add(engine.states, engine.network.site if engine.network else NO_SITE)
        if step % self._frames.stride == 0:
            frame = world.position_m.copy(), world.driving.copy(), engine.backend.latest.number
            self._frames.add(step, frame, world.vehicles)
        if step % self._flows.stride == 0 and engine.air.transfers and (flows := engine.air.transfers.under_way):
            self._flows.add(step, np.fromiter(chain.from_iterable(map(_FLOW, flows)), np.float32), len(flows))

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
        vehicle, peer, upward, bps = np.concatenate([[], *(flows for _, flows, _ in samples)]).reshape(-1, 4).T
        rate = np.rint(100 * np.log2(1 + bps)).astype(np.uint16)
        ends = vehicle.astype(np.int32), peer.astype(np.int32)
        return Flows(self._flows.stride * step_s, times_s.astype(float), *ends, upward.astype(np.uint8), rate)


class _Thinned[T]:
    """Samples of every `stride`-th step. The stride doubles whenever they outgrow the budget."""

    def __init__(self, budget: int) -> None:
        self._budget, self._size, self.stride = budget, 0, 1
        self.samples: list[tuple[int, T, int]] = []

    def add(self, step: int, sample: T, size: int) -> None:
        self.samples.append((step, sample, size))
        self._size += size
        if self._size > self._budget:
            self.stride *= 2
            self.samples = [kept for kept in self.samples if kept[0] % self.stride == 0]
            self._size = sum(size for _, _, size in self.samples)


class _ChangeLog:
    """Every step's states and sites, reduced a block at a time to their changes."""

    def __init__(self, vehicles: int) -> None:
        self.steps = self._filled = 0
        self._block = np.full((2, 1 + _STEPS_AT_ONCE, vehicles), -2, np.int32)  # row 0 is the step before the block
        self._found: list[np.ndarray] = []

    def add(self, states: np.ndarray, sites: np.ndarray | int) -> None:
        self.steps += 1
        self._filled += 1
        self._block[0, self._filled], self._block[1, self._filled] = states, sites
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
        self._block[:, 0], self._filled = block[:, -1], 0
