"""The grid that a ServerApp is given. Simulated time passes only inside its calls, and in the app's sleeps."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

import simpy
from flwr.app import Message

from fedcav.flower import private_api
from fedcav_sim.engine.clock import At, Turn, ticks
from fedcav_sim.flower.clients import is_training
from fedcav_sim.flower.messages import copy_message
from fedcav_sim.flower.post import Letter, Post
from fedcav_sim.flower.session import Session

_LISTINGS_AT_ONCE = 20  # a strategy lists the nodes a few times a round; more than this is a loop that waits for them


class SimulatedGrid(private_api.LocalGrid):
    def __init__(self, session: Session, post: Post, poll_s: float, read_state: Callable[[], None]) -> None:
        self._session, self._post, self._poll_s, self._read_state = session, post, poll_s, read_state
        self._unread: dict[str, Letter] = {}
        self._sent = 0
        self._asked: Counter[Hashable] = Counter()  # since time last passed, or a message was last sent

    def get_node_ids(self) -> list[int]:
        self._poll("nodes", _LISTINGS_AT_ONCE)
        return [private_api.FIRST_NODE + vehicle for vehicle in self._session.connected]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            self._session.halt_if_over()
            node, vehicles = message.metadata.dst_node_id, self._session.testbed.world.vehicles
            if not 0 <= node - private_api.FIRST_NODE < vehicles:
                first = private_api.FIRST_NODE
                raise ValueError(f"there is no node {node}; they are {first} to {first + vehicles - 1}")
            self._sent += 1
            ids.append(message_id := f"{self._sent:012}")
            private_api.set_id(message, message_id)
            self._unread[message_id] = self._post.send(node - private_api.FIRST_NODE, copy_message(message))
            self._asked.clear()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ids = frozenset(message_ids)
        self._poll(ids, 1)
        return self._read(ids)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        session, ids = self._session, self.push_messages(messages)
        if not ids:
            self._poll("nothing", _LISTINGS_AT_ONCE)
            return []
        letters = [self._unread[message_id] for message_id in ids]
        settled = session.env.all_of([letter.settled for letter in letters])
        if timeout is not None and timeout < session.left_s:

            def give_up(_: simpy.Event) -> None:
                self._post.time_out([self._unread.pop(one) for one in ids if self._is_under_way(one)])

            At(session.env, session.env.now + ticks(timeout), Turn.CUTOFF).callbacks.append(give_up)
        self._advance(settled)
        return self._read(ids)

    def sleep(self, seconds: float) -> None:
        self._advance(self._session.env.after(seconds))

    def _is_under_way(self, message_id: str) -> bool:
        return message_id in self._unread and not self._unread[message_id].settled.triggered

    def _advance(self, until: simpy.Event) -> None:
        self._read_state()
        before = self._session.env.now
        self._session.advance(until)
        if self._session.env.now > before:
            self._asked.clear()

    def _poll(self, question: Hashable, most: int) -> None:
        """An app that keeps asking the same thing at one instant is waiting for the answer to change."""
        self._session.refuse_other_threads()
        if self._asked[question] >= most:
            self.sleep(self._poll_s)
        self._asked[question] += 1

    def _read(self, ids: Iterable[str]) -> list[Message]:
        """The replies that are there, in order of arrival. A message that was lost gets an error that says why."""
        self._read_state()
        found = []
        for message_id in ids:
            if message_id in self._unread and not self._is_under_way(message_id):
                letter = self._unread.pop(message_id)
                assert letter.record is not None
                reply = letter.reply or Message(
                    private_api.node_unavailable_error(str(letter.record.outcome)), reply_to=letter.envelope
                )
                found.append((letter.record.end_s, message_id, letter, reply))
                letter.reply = None
        found.sort(key=lambda one: one[:2])
        sound = [letter for _, _, letter, reply in found if reply.has_content()]
        self._session.hand_over({one.attempt: is_training(one.message_type) for one in sound if one.attempt})
        return [reply for *_, reply in found]
