"""An app's hold on the timeline. The ServerApp is plain blocking code, so it drives the clock from outside."""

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
    """Unwinds the ServerApp, past its own `except Exception`."""


@dataclass
class AppLog:
    """What an app's run has, beyond the usual tables."""

    messages: dict[int, dict[str, object]] = field(default_factory=dict)
    """More columns for each attempt, by its row."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    """More columns for each evaluation."""
    lines: list[str] = field(default_factory=list)
    client_calls: int = 0
    client_errors: list[str] = field(default_factory=list)
    has_returned: bool = False


class Session:
    """The simulation as the grid of a Flower app uses it."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        evaluator: Evaluator,
        run_until: Callable[[simpy.Event], None],
        tell_watchers: Callable[[], None],
    ) -> None:
        self.dispatcher = dispatcher
        self.testbed = dispatcher.testbed
        self.env = dispatcher.testbed.env
        self.app_log = AppLog()
        self.failure: Exception | None = None
        """An error of the simulator's, which the app must neither catch nor be blamed for."""
        self._evaluator = evaluator
        self._run_until = run_until
        self._tell_watchers = tell_watchers
        self._thread = threading.current_thread()

    @property
    def left_s(self) -> float:
        """The simulated time until the run ends."""
        return (self.testbed.server.duration_s or 0) - self.env.time_s

    @property
    def connected(self) -> list[int]:
        """The vehicles that can be called now, busy ones included."""
        return [
            vehicle for vehicle in self.dispatcher.can_be_called.nonzero()[0].tolist() if not self.is_spent(vehicle)
        ]

    def is_spent(self, vehicle: int) -> bool:
        """Whether the vehicle has used up its energy."""
        return not self.dispatcher.is_free[vehicle] and vehicle not in self.dispatcher.at_work

    def advance(self, until: simpy.Event) -> None:
        """Run the timeline up to an event, and to the end of its tick. If the run ends first, so does the app."""
        self.halt_if_over()
        try:
            self._run_until(until)
            is_in_time = not self.env.is_over
            self._run_until(self.env.after(0))
        except Exception as error:
            self.failure = error
        if self.failure or not is_in_time:
            raise Halt

    def refuse_other_threads(self) -> None:
        if threading.current_thread() is not self._thread:
            self.failure = InputError(
                "federation.mode: the ServerApp uses the grid or sleeps in a second thread, whose timing would be the "
                "host's. Use push_messages and pull_messages from one thread."
            )
            raise self.failure

    def halt_if_over(self) -> None:
        self.refuse_other_threads()
        if self.failure or self.env.is_over:
            raise Halt

    def hand_over(self, replies: Mapping[Attempt, bool]) -> None:
        """Count these attempts as read by the app. Each comes with whether it trained, and those make one version."""
        server = self.testbed.server
        for attempt, is_update in replies.items():
            attempt.record.staleness = server.version - attempt.record.base_version if is_update else None
            attempt.accept(is_update)
        if any(replies.values()):
            server.backend.latest = ModelRef(server.version + 1)
            self.note_metrics({})
        if replies and not self.testbed.air.has_traffic:
            self._tell_watchers()

    def note_metrics(self, metrics: Mapping[str, float]) -> None:
        """Add metrics to results.csv. Those of one instant and version share a row, unless one of them comes twice."""
        rows = self.app_log.metrics
        evaluations = self.testbed.log.evaluations
        now = self.env.time_s, self.testbed.server.version
        merged = {}
        if (
            rows
            and (evaluations[-1].sim_time_s, evaluations[-1].version) == now
            and rows[-1].keys().isdisjoint(metrics)
        ):
            evaluations.pop()
            merged = rows.pop()
        self._evaluator.evaluate()
        rows.append(merged | dict(metrics))
