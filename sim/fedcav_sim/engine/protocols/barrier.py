"""A point in a round at which the server hears from the vehicles, and they wait for its word."""

from collections.abc import Generator
from typing import Any

from fedcav_sim.engine.attempt import Attempt
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine


class Barrier:
    """A meeting point: scripts call `report`, and the server calls `gather` and then `lift`."""

    def __init__(self, engine: Engine, patience: float) -> None:
        """Once half of the vehicles have reported, the rest have this share of the deadline, and are then lost."""
        deadline_s = engine.settings.deadline_s
        self._engine = engine
        self._patience_s = None if deadline_s is None else patience * deadline_s
        self._reported: list[Attempt] = []
        self._pending: dict[Attempt, None] = {}
        self._news = engine.env.event()
        self._lifted = engine.env.event()

    def report(self, attempt: Attempt, size_bytes: int) -> Process:
        """A script's step: send a report, wait for the barrier to lift, and receive the server's word."""
        yield from attempt.upload(size_bytes, is_update=False)
        self._reported.append(attempt)
        self._note(attempt)
        yield from attempt.wait(self._lifted)
        yield from attempt.download(1)

    def gather(self, attempts: list[Attempt]) -> Generator[Any, Any, list[Attempt]]:
        """Wait for these attempts, and return those that reported and are still at work."""
        self._pending = dict.fromkeys(one for one in attempts if not one.ended.triggered)
        for attempt in self._pending:
            attempt.ended.callbacks.append(lambda _, attempt=attempt: self._note(attempt))  # type: ignore[misc]
        limit = None
        while self._pending and not (limit and limit.processed):
            if limit is None and self._patience_s is not None and len(self._reported) >= len(self._pending):
                limit = self._engine.wait(self._patience_s)
            self._news = self._engine.env.event()
            yield self._news | limit if limit else self._news
        for attempt in list(self._pending):
            attempt.time_out()
        return [attempt for attempt in self._reported if not attempt.ended.triggered]

    def lift(self) -> None:
        """Let the vehicles that have reported go on."""
        self._lifted.succeed()
        self._lifted = self._engine.env.event()
        self._reported = []

    def _note(self, attempt: Attempt) -> None:
        self._pending.pop(attempt, None)
        if not self._news.triggered:
            self._news.succeed()
