"""A user's task whose examples are cut from the vehicles' own positions, such as trajectory prediction."""

from abc import abstractmethod
from typing import NamedTuple, final

import numpy as np
from pydantic import Field

from fedcav.errors import InputError
from fedcav.tasks import ArrayDataset, SupervisedTask
from fedcav_sim.fleet.client_data import ClientData, ExamplesOf
from fedcav_sim.fleet.world import World
from fedcav_sim.traffic.trace import Trace, positions_m

_MAX_POSITIONS = 50_000_000


class TrackTask(SupervisedTask):
    """A task of the user's on windows of the traffic's positions. A vehicle holds those that it has driven so far.

    It is a `SupervisedTask` that defines `examples` in place of `load`.
    """

    window: int = Field(8, ge=2, le=10_000)
    """This many successive positions of one trip make an example."""
    interval_s: float = Field(1, gt=0, le=3600)
    """The positions are this many seconds apart, and so are one window and the next. It must be a multiple of the
    trace's step."""

    @abstractmethod
    def examples(self, windows_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an input and a target for each window, given an array of window × position × (x, y), oldest first."""

    @final
    def load(self) -> ArrayDataset:
        raise NotImplementedError("its examples come from the traffic")

    @final
    def dataset_of(self, train_m: np.ndarray, test_m: np.ndarray) -> ArrayDataset:
        """Return the checked examples of these training and test windows."""
        arrays: list[np.ndarray] = []
        for windows_m in (train_m, test_m):
            made = self.examples(windows_m)
            if not (isinstance(made, tuple) and [np.shape(one)[:1] for one in made] == [windows_m.shape[:1]] * 2):
                raise InputError(
                    f"task: examples() of '{self.name}' should return inputs and targets, each with a row for each of "
                    f"the {len(windows_m):,} windows, not {made!r:.80}"
                )
            arrays += made
        return self.learning_from(ArrayDataset(*arrays))


class Windows(NamedTuple):
    """Stretches of some trips, in the order in which they end."""

    positions_m: np.ndarray
    """Window × position × (x, y)."""
    trips: np.ndarray
    last_steps: np.ndarray


def cut_windows(task: TrackTask, trace: Trace, trips: np.ndarray, most: int | None = None) -> Windows:
    """Return the task's windows in these trips of a trace, or `most` of them at even intervals."""
    stride = round(task.interval_s / trace.step_s)
    if not np.isclose(stride * trace.step_s, task.interval_s):
        raise InputError(f"task.interval_s: should be a multiple of the trace's step, {trace.step_s:g} s")
    rows = np.flatnonzero(np.isin(trace.rows["trip"], trips))
    rows = rows[trace.step_of(rows) % stride == 0]
    rows = rows[np.argsort(trace.rows["trip"][rows], kind="stable")]
    own_trips = trace.rows["trip"][rows]
    span = task.window - 1
    ends = span + np.flatnonzero(own_trips[span:] == own_trips[:-span])
    if not len(ends):
        subject = "of the fleet's" if most is None else "that is set aside for evaluation"
        raise InputError(f"task.window: no trip {subject} lasts {span * task.interval_s:g} s. Add traffic or time.")
    ends = ends[np.argsort(rows[ends])][:: -(-len(ends) // (most or len(ends)))]
    if len(ends) * task.window > _MAX_POSITIONS:
        raise InputError(f"task.window: the windows hold more than the limit of {_MAX_POSITIONS:,} positions")
    windows_m = positions_m(trace.rows[rows])[ends[:, None] + np.arange(-span, 1)]
    return Windows(windows_m, own_trips[ends], trace.step_of(rows[ends]))


class DrivenWindows(ClientData):
    """The windows that each vehicle has driven to their end. A window's id is its place in time among the fleet's."""

    def __init__(self, owners: np.ndarray, last_steps: np.ndarray, vehicles: int, examples: ExamplesOf) -> None:
        self.examples = examples
        self.counts = np.zeros(vehicles, np.int64)
        self._owners = owners
        self._last_steps = last_steps
        self._own = np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=vehicles).cumsum())
        self._driven = 0

    def collect(self, world: World) -> None:
        driven = int(np.searchsorted(self._last_steps, world.step, "right"))
        self.counts = self.counts + np.bincount(self._owners[self._driven : driven], minlength=len(self.counts))
        self._driven = driven

    def images(self, vehicle: int) -> np.ndarray:
        return self._own[vehicle][: self.counts[vehicle]]
