"""Messages on their way. Each is one attempt: its download, the ClientApp's work, and the upload of the reply."""

from collections import defaultdict, deque
from copy import copy
from dataclasses import dataclass, field
from functools import partial

import simpy
from flwr.app import Message, RecordDict

from fedcav.flower import private_api
from fedcav_sim.engine.attempt import Attempt, log_never_begun
from fedcav_sim.engine.clock import At, Process, Turn, ticks
from fedcav_sim.engine.records import AttemptRecord, Outcome
from fedcav_sim.fleet.compute import JobPlan
from fedcav_sim.flower.clients import Clients, is_training
from fedcav_sim.flower.messages import metrics_of
from fedcav_sim.flower.session import Session


@dataclass(eq=False)
class Letter:
    vehicle: int
    message: Message | None
    """The vehicle's copy, until it is read or lost."""
    envelope: Message
    """The message without its content."""
    size_bytes: int
    version: int
    settled: simpy.Event
    """Happens when its reply has arrived, or never will."""
    columns: dict[str, object] = field(default_factory=dict)
    attempt: Attempt | None = None
    record: AttemptRecord | None = None
    reply: Message | None = None
    """Once it has arrived."""

    @property
    def message_type(self) -> str:
        return self.envelope.metadata.message_type


class Post:
    """A vehicle deals with its letters one at a time, in the order in which they were sent."""

    def __init__(self, session: Session, clients: Clients) -> None:
        self._session, self._clients = session, clients
        self._waiting: dict[int, deque[Letter]] = defaultdict(deque)
        self._usual: dict[str, tuple[JobPlan, int]] = {}

    def send(self, vehicle: int, message: Message) -> Letter:
        session, version = self._session, self._session.testbed.server.version
        envelope = Message(metadata=copy(message.metadata), content=RecordDict())  # type: ignore[call-overload]
        letter = Letter(vehicle, message, envelope, private_api.size_bytes(message), version, session.env.event())
        letter.columns = {"message_type": letter.message_type, "sent_s": session.env.time_s}
        letter.columns["message_bytes"] = letter.size_bytes
        if (ttl_s := envelope.metadata.ttl) < session.left_s:
            expiry = At(session.env, session.env.now + ticks(ttl_s), Turn.CUTOFF)
            expiry.callbacks.append(lambda _: self.time_out([letter]))
        self._waiting[vehicle].append(letter)
        self._begin_next(vehicle)
        return letter

    def time_out(self, letters: list[Letter]) -> None:
        for letter in letters:
            if letter.attempt:
                letter.attempt.time_out()
            elif letter.record is None:
                self._waiting[letter.vehicle].remove(letter)
                self._lose_unopened(letter, Outcome.DEADLINE)

    def close(self) -> None:
        """The run is over."""
        for letters in self._waiting.values():
            while letters:
                self._lose_unopened(letters.popleft(), Outcome.RUN_ENDED)

    def _begin_next(self, vehicle: int) -> None:
        session, waiting = self._session, self._waiting[vehicle]
        while waiting and vehicle not in session.dispatcher.at_work and not session.env.is_over:
            letter = waiting.popleft()
            if session.is_spent(vehicle):
                self._lose_unopened(letter, Outcome.BATTERY)
                continue
            attempt = letter.attempt = session.dispatcher.dispatch(vehicle, None, None, partial(self._deliver, letter))
            self._file(letter, attempt.record)
            if usual := self._usual.get(letter.message_type):  # from which a late download's cause is judged
                attempt.plan, attempt.up_bytes = usual
            attempt.ended.callbacks.append(partial(self._on_ended, letter))

    def _deliver(self, letter: Letter, attempt: Attempt) -> Process:
        yield from attempt.download(letter.size_bytes)
        message, letter.message = letter.message, None
        assert message is not None
        reply, attempt.plan, slept_s = self._clients.answer(letter.vehicle, message)
        private_api.set_id(reply, f"{letter.envelope.metadata.message_id}r")
        letter.columns["reply_bytes"] = attempt.up_bytes = private_api.size_bytes(reply)
        letter.columns.update({f"reply.{key}": value for key, value in metrics_of(reply).items()})
        self._usual[letter.message_type] = attempt.plan, attempt.up_bytes
        if reply.has_content():
            record = attempt.record
            record.images, record.epochs = (
                attempt.plan.images,
                attempt.plan.train.epochs * is_training(letter.message_type),
            )
            self._session.testbed.server.backend.images_trained += record.images * record.epochs
        yield from attempt.compute(attempt.plan.cost)
        if slept_s:
            yield from attempt.wait(self._session.env.timeout(ticks(slept_s)))
        yield from attempt.upload(attempt.up_bytes)
        letter.reply = reply

    def _on_ended(self, letter: Letter, _: simpy.Event) -> None:
        attempt = letter.attempt
        assert attempt is not None
        letter.message = None
        if not attempt.arrived:
            letter.reply = None
        elif letter.reply and letter.reply.has_error():
            attempt.discard(Outcome.APP_ERROR)
        letter.settled.succeed()
        # After the tick's other time-outs, or a letter that is due now too would begin first.
        self._session.env.after(0).callbacks.append(lambda _: self._begin_next(letter.vehicle))

    def _lose_unopened(self, letter: Letter, cause: Outcome) -> None:
        self._file(letter, log_never_begun(self._session.testbed, letter.vehicle, cause))
        letter.message = None
        letter.settled.succeed()

    def _file(self, letter: Letter, record: AttemptRecord) -> None:
        letter.record, record.base_version = record, letter.version
        self._session.app_log.messages[len(self._session.testbed.log.attempts) - 1] = letter.columns
