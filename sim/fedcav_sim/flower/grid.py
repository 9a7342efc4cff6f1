"""The grid that a ServerApp is given. Simulated time passes only inside its calls, and in the app's sleeps."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import simpy
from flwr.app import Message

from fedcav.flower.private_api import FIRST_NODE, LocalGrid, node_unavailable_error, set_id
from fedcav_sim.engine.clock import Turn
from fedcav_sim.flower.clients import is_training
from fedcav_sim.flower.router import Exchange, Router
from fedcav_sim.flower.session import Session

_LISTINGS_AT_ONCE = 20  # a strategy lists the nodes a few times a round; more than this is a loop that waits for them


@dataclass(eq=False)
class SimulatedGrid(LocalGrid):
    """Flower's `Grid`, whose nodes are the vehicles and whose messages cross the simulated network."""

    session: Session
    router: Router
    poll_s: float
    read_state: Callable[[], None]
    """Records the metrics in the ServerApp's state. It is called before time passes or replies are read."""
    _unread: dict[str, Exchange] = field(default_factory=dict)
    _sent: int = 0
    _asked: Counter[Hashable] = field(default_factory=Counter)  # since time last passed, or a message was last sent

    def get_node_ids(self) -> list[int]:
        self._poll("nodes", _LISTINGS_AT_ONCE)
        return [FIRST_NODE + vehicle for vehicle in self.session.connected]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        nodes = range(FIRST_NODE, FIRST_NODE + self.session.testbed.world.vehicles)
        ids = []
        for message in messages:
            self.session.halt_if_over()
            if (node := message.metadata.dst_node_id) not in nodes:
                raise ValueError(f"there is no node {node}; they are {nodes[0]} to {nodes[-1]}")
            self._sent += 1
            ids.append(message_id := f"{self._sent:012}")
            set_id(message, message_id)
            self._unread[message_id] = self.router.send(node - FIRST_NODE, message)
            self._asked.clear()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ids = frozenset(message_ids)
        self._poll(ids, 1)
        return self._read(ids)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        if not (ids := self.push_messages(messages)):
            self._poll("nothing", _LISTINGS_AT_ONCE)
            return []

        def give_up(_: simpy.Event) -> None:
            for message_id in ids:
                if message_id in self._unread and not self._unread[message_id].settled.triggered:
                    self.router.time_out(self._unread.pop(message_id))

        settled = self.session.env.all_of([self._unread[message_id].settled for message_id in ids])
        if timeout is not None and timeout < self.session.left_s:
            self.session.env.after(timeout, Turn.CUTOFF).callbacks.append(give_up)
        self._advance(settled)
        return self._read(ids)

    def sleep(self, seconds: float) -> None:
        """Let this many simulated seconds pass."""
        self._advance(self.session.env.after(seconds))

    def _advance(self, until: simpy.Event) -> None:
        self.read_state()
        before = self.session.env.now
        self.session.advance(until)
        if self.session.env.now > before:
            self._asked.clear()

    def _poll(self, question: Hashable, most: int) -> None:
        """Let `poll_s` pass if the app has asked this question `most` times at one instant: it is waiting."""
        self.session.refuse_other_threads()
        if self._asked[question] >= most:
            self.sleep(self.poll_s)
        self._asked[question] += 1

    def _read(self, ids: Iterable[str]) -> list[Message]:
        """Return the replies that are there, in order of arrival. A lost message gets an error that says why."""
        self.read_state()
        found = []
        for message_id in ids:
            if (exchange := self._unread.get(message_id)) and exchange.record and exchange.settled.triggered:
                del self._unread[message_id]
                error = node_unavailable_error(str(exchange.record.outcome))
                reply = exchange.reply or Message(error, reply_to=exchange.message)
                found.append((exchange.record.end_s, message_id, exchange, reply))
                exchange.reply = None
        found.sort(key=lambda one: one[:2])
        answered = [exchange for *_, exchange, reply in found if reply.has_content()]
        self.session.accept({one.attempt: is_training(one.message_type) for one in answered if one.attempt})
        return [reply for *_, reply in found]
