"""The delivery of an app's messages. Each is one attempt: a download, the ClientApp's work, and the reply's upload."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import simpy
from flwr.app import Message, RecordDict

from fedcav.flower import private_api
from fedcav_sim.engine.attempt import Attempt, log_never_begun
from fedcav_sim.engine.clock import Process, Turn
from fedcav_sim.engine.records import AttemptRecord, Outcome
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.flower.clients import Clients, is_training
from fedcav_sim.flower.messages import copy_message, metrics_of
from fedcav_sim.flower.session import Session


@dataclass(eq=False)
class Exchange:
    """One message to a vehicle, and its reply."""

    vehicle: int
    message: Message
    """The vehicle's copy. Its content is dropped once the exchange has ended."""
    version: int
    """The server's version when the message was sent."""
    settled: simpy.Event
    """Happens when the reply has arrived, or never will."""
    columns: dict[str, Any]
    """What it adds to its row of attempts.csv."""
    attempt: Attempt | None = None
    record: AttemptRecord | None = None
    reply: Message | None = None

    @property
    def message_type(self) -> str:
        return self.message.metadata.message_type

    def settle(self) -> None:
        """End the exchange, and free the memory of its message."""
        self.message = Message(metadata=self.message.metadata, content=RecordDict())  # type: ignore[call-overload]
        self.settled.succeed()


class Router:
    """Carries messages to the vehicles, and their replies back. Each vehicle takes its messages in turn."""

    def __init__(self, session: Session, clients: Clients) -> None:
        self._session = session
        self._clients = clients
        self._waiting: dict[int, deque[Exchange]] = defaultdict(deque)
        self._last_cost: dict[str, tuple[JobPlan, int]] = {}  # the job and the reply's bytes, by type of message

    def send(self, vehicle: int, message: Message) -> Exchange:
        """Queue a copy of the message for the vehicle, which begins on it as soon as it is free."""
        env = self._session.env
        columns = {"message_type": message.metadata.message_type, "sent_s": env.time_s}
        columns["message_bytes"] = private_api.size_bytes(message)
        exchange = Exchange(vehicle, copy_message(message), self._session.testbed.server.version, env.event(), columns)
        if message.metadata.ttl < self._session.left_s:
            env.after(message.metadata.ttl, Turn.CUTOFF).callbacks.append(lambda _: self.time_out(exchange))
        self._waiting[vehicle].append(exchange)
        self._begin_next(vehicle)
        return exchange

    def time_out(self, exchange: Exchange) -> None:
        """Lose an exchange for being late, unless it has ended."""
        if exchange.attempt:
            exchange.attempt.time_out()
        elif exchange.record is None:
            self._waiting[exchange.vehicle].remove(exchange)
            self._lose_unsent(exchange, Outcome.DEADLINE)

    def close(self) -> None:
        """Lose the messages that are still queued, since the run has ended."""
        for waiting in self._waiting.values():
            while waiting:
                self._lose_unsent(waiting.popleft(), Outcome.RUN_ENDED)

    def _begin_next(self, vehicle: int) -> None:
        dispatcher = self._session.dispatcher
        while self._waiting[vehicle] and vehicle not in dispatcher.at_work and not self._session.env.is_over:
            exchange = self._waiting[vehicle].popleft()
            if self._session.is_spent(vehicle):
                self._lose_unsent(exchange, Outcome.BATTERY)
                continue
            attempt = exchange.attempt = dispatcher.dispatch(vehicle, None, None, partial(self._deliver, exchange))
            self._add_row(exchange, attempt.record)
            if last_cost := self._last_cost.get(exchange.message_type):  # from which a late download's cause is judged
                attempt.plan, attempt.up_bytes = last_cost
            attempt.ended.callbacks.append(partial(self._on_ended, exchange, attempt))

    def _deliver(self, exchange: Exchange, attempt: Attempt) -> Process:
        yield from attempt.download(exchange.columns["message_bytes"])
        reply, attempt.plan, slept_ticks = self._clients.answer(exchange.vehicle, copy_message(exchange.message))
        private_api.set_id(reply, f"{exchange.message.metadata.message_id}r")
        exchange.columns["reply_bytes"] = attempt.up_bytes = private_api.size_bytes(reply)
        exchange.columns.update({f"reply.{key}": value for key, value in metrics_of(reply).items()})
        self._last_cost[exchange.message_type] = attempt.plan, attempt.up_bytes
        if reply.has_content():
            attempt.record.images = attempt.plan.images
            attempt.record.epochs = attempt.plan.train.epochs * is_training(exchange.message_type)
            self._session.testbed.server.backend.images_trained += attempt.record.images * attempt.record.epochs
        yield from attempt.compute(attempt.plan.cost)
        if slept_ticks:
            yield from attempt.wait(self._session.env.timeout(slept_ticks))
        yield from attempt.upload(attempt.up_bytes)
        exchange.reply = reply

    def _on_ended(self, exchange: Exchange, attempt: Attempt, _: simpy.Event) -> None:
        if not attempt.arrived:
            exchange.reply = None
        elif exchange.reply and exchange.reply.has_error():
            attempt.discard(Outcome.APP_ERROR)
        exchange.settle()
        # After the tick's other time-outs, or a message that is due now too would begin first.
        self._session.env.after(0).callbacks.append(lambda _: self._begin_next(exchange.vehicle))

    def _lose_unsent(self, exchange: Exchange, cause: Outcome) -> None:
        self._add_row(exchange, log_never_begun(self._session.testbed, exchange.vehicle, cause))
        exchange.settle()

    def _add_row(self, exchange: Exchange, record: AttemptRecord) -> None:
        exchange.record = record
        record.base_version = exchange.version
        self._session.app_log.messages.append(exchange.columns)
