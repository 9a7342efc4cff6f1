"""The timeline of an app. The ServerApp is plain blocking code, so it drives the clock from outside, by `advance`."""

import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np
import simpy

from fedcav.errors import InputError
from fedcav.runtime.schedule import ModelRef
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.records import AttemptRecord, Outcome
from fedcav_sim.engine.run_log import RunLog


class _Halt(BaseException):
    """Unwinds the ServerApp, past its own `except Exception`."""


@dataclass
class Findings:
    """What an app's run has, beyond the usual tables."""

    messages: dict[int, dict[str, object]] = field(default_factory=dict)
    """More columns for each attempt, by its row."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    """More columns for each checkpoint."""
    log: list[str] = field(default_factory=list)
    client_calls: int = 0
    client_errors: list[str] = field(default_factory=list)
    has_returned: bool = False


class AppSimulation(Engine):
    app: Callable[[], None]
    """It runs the ServerApp."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.findings = Findings()
        self._failure: Exception | None = None
        self._thread = threading.current_thread()

    def run(self) -> RunLog:
        assert self.duration_s is not None
        self.start()
        with closing(self.world):
            with suppress(_Halt):
                self.advance(self.wait(0))
                self.app()
                self.findings.has_returned = True
            if self._failure:
                raise self._failure
            self.stop()
            self.env.run(self.stopped)
        self.note_metrics({})
        return self.log

    def advance(self, until: simpy.Event) -> None:
        """Run the timeline up to an event, and to the end of its tick. If the run ends first, so does the app."""
        is_in_time = False
        try:
            self._step_to(until)
            is_in_time = not self.is_over
            self._step_to(self.wait(0))
        except Exception as error:  # the simulator's, so the app must neither catch it nor be blamed
            self._failure = error
        if self._failure or not is_in_time:
            raise _Halt

    def refuse_other_threads(self) -> None:
        if threading.current_thread() is not self._thread:
            self._failure = InputError(
                "federation.mode: the ServerApp uses the grid or sleeps in a second thread, whose timing would be the "
                "host's. Use push_messages and pull_messages from one thread."
            )
            raise self._failure

    def halt_if_over(self) -> None:
        self.refuse_other_threads()
        if self._failure or self.is_over:
            raise _Halt

    @property
    def connected(self) -> list[int]:
        """The vehicles that can be called now, busy ones included."""
        return [vehicle for vehicle in np.flatnonzero(self.can_be_called).tolist() if not self.is_spent(vehicle)]

    def is_spent(self, vehicle: int) -> bool:
        """Whether it has used up its energy."""
        return not self.is_free[vehicle] and vehicle not in self.at_work

    def hand_over(self, records: list[AttemptRecord], updates: list[AttemptRecord]) -> None:
        """The app has been given these replies. Those that are `updates` count as making one version."""
        for record in records:
            record.outcome, record.aggregated_s = Outcome.AGGREGATED, self.time_s
        if updates:
            for record in updates:
                record.staleness = self.backend.latest.number - record.base_version
            self.log.updates += len(updates)
            self._losses_in_a_row = 0
            self.backend.latest = ModelRef(self.backend.latest.number + 1)
            self.note_metrics({})
        if self.world.trace is None:
            self.tell_watchers()

    def note_metrics(self, metrics: Mapping[str, float]) -> None:
        """Metrics of one instant and version share a checkpoint, unless one of them comes twice."""
        rows, checkpoints, merged = self.findings.metrics, self.log.checkpoints, {}
        is_same = rows and (checkpoints[-1].sim_time_s, checkpoints[-1].version) == (
            self.time_s,
            self.backend.latest.number,
        )
        if is_same and not rows[-1].keys() & metrics.keys():
            checkpoints.pop()
            merged = rows.pop()
        self.evaluate()
        rows.append(merged | dict(metrics))

    def _step_to(self, event: simpy.Event) -> None:
        while not (event.processed or self.stopped.processed or self._failure):
            self.env.step()
