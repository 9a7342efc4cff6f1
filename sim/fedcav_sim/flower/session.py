"""An app's access to the simulation. The ServerApp is plain blocking code, so it steps the clock from outside."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import simpy

from fedcav.errors import InputError
from fedcav.runtime.backend import ModelRef
from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.dispatcher import Dispatcher
from fedcav_sim.engine.evaluator import Evaluator


class Halt(BaseException):
    """Stops the ServerApp when the run is over. Its own `except Exception` does not catch this."""


@dataclass
class AppLog:
    """What is recorded of an app's run besides the usual tables."""

    messages: list[dict[str, object]] = field(default_factory=list)
    """More columns for each attempt."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    """More columns for each evaluation."""
    lines: list[str] = field(default_factory=list)
    client_calls: int = 0
    client_errors: list[str] = field(default_factory=list)
    has_returned: bool = False


@dataclass(eq=False)
class Session:
    """The simulation as the grid of a Flower app uses it."""

    dispatcher: Dispatcher
    evaluator: Evaluator
    run_until: Callable[[simpy.Event], None]
    tell_watchers: Callable[[], None]
    app_log: AppLog = field(default_factory=AppLog)
    failure: Exception | None = None
    """An error of the simulator's, which the app must neither catch nor be blamed for."""
    _thread: threading.Thread = field(default_factory=threading.current_thread)

    def __post_init__(self) -> None:
        self.testbed = self.dispatcher.testbed
        self.env = self.testbed.env

    def log(self, level: str, text: str) -> None:
        """Add a line to app.log, with the simulated time."""
        self.app_log.lines.append(f"{self.env.time_s:12.3f} s  {level}  {text}")

    @property
    def left_s(self) -> float:
        """The simulated time until the run ends."""
        return (self.testbed.server.duration_s or 0) - self.env.time_s

    @property
    def connected(self) -> list[int]:
        """The vehicles that can be called now, busy ones included."""
        return [one for one in self.dispatcher.can_be_called.nonzero()[0].tolist() if not self.is_spent(one)]

    def is_spent(self, vehicle: int) -> bool:
        """Return whether the vehicle has used up its energy."""
        return not self.dispatcher.is_free[vehicle] and vehicle not in self.dispatcher.at_work

    def advance(self, until: simpy.Event) -> None:
        """Run the timeline up to an event, and to the end of its tick. If the run ends first, so does the app."""
        self.halt_if_over()
        try:
            self.run_until(until)
            is_in_time = not self.env.is_over
            self.run_until(self.env.after(0))
        except Exception as error:
            self.failure = error
        if self.failure or not is_in_time:
            raise Halt

    def refuse_other_threads(self) -> None:
        """Raise an `InputError` if the caller is not the ServerApp's own thread."""
        if threading.current_thread() is not self._thread:
            self.failure = InputError(
                "federation.mode: the ServerApp uses the grid or sleeps in a second thread, whose timing would be the "
                "host's. Use push_messages and pull_messages from one thread."
            )
            raise self.failure

    def halt_if_over(self) -> None:
        """Stop the ServerApp if the run has ended or failed."""
        self.refuse_other_threads()
        if self.failure or self.env.is_over:
            raise Halt

    def accept(self, replies: Mapping[Attempt, bool]) -> None:
        """Count these attempts as read by the app. Each comes with whether it trained, and those make one version."""
        server = self.testbed.server
        for attempt, is_update in replies.items():
            attempt.record.staleness = server.version - attempt.record.base_version if is_update else None
            attempt.accept(is_update)
        if any(replies.values()):
            server.backend.latest = ModelRef(server.version + 1)
            self.note_metrics({})
        if replies and not self.testbed.air.has_traffic:
            self.tell_watchers()

    def note_metrics(self, metrics: Mapping[str, float]) -> None:
        """Add metrics to results.csv. Those of one instant and version share a row, unless one of them comes twice."""
        rows = self.app_log.metrics
        evaluations = self.testbed.log.evaluations
        merged = {}
        last = rows and (evaluations[-1].sim_time_s, evaluations[-1].version)
        if last == (self.env.time_s, self.testbed.server.version) and rows[-1].keys().isdisjoint(metrics):
            evaluations.pop()
            merged = rows.pop()
        self.evaluator.evaluate()
        rows.append(merged | dict(metrics))
