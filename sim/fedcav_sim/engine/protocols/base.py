"""The interface of a protocol."""

from abc import abstractmethod
from collections.abc import Generator
from contextlib import suppress
from typing import ClassVar, final

import simpy

from fedcav.components import Component
from fedcav.errors import InputError
from fedcav_sim.engine.clock import Process
from fedcav_sim.engine.engine import Engine
from fedcav_sim.engine.round_settings import RoundSettings

__all__ = ["Process", "Protocol"]


class Protocol(Component):
    """A rule for when vehicles are dispatched and when their updates are aggregated. Define `run`."""

    timing: ClassVar[str] = "sync"
    """The kind of aggregation, which decides the algorithms that are allowed. It is `sync` if a version takes updates
    that share a base version, `async` if it takes each update as it comes, and `buffered` if it takes several that may
    be stale."""
    usual_algorithm: ClassVar[str] = "fedavg"
    """The default of `federation.algorithm`. It must suit the timing."""
    uses_radio: ClassVar[bool] = True
    """Whether its transfers have a size, and take time."""
    pools_images: ClassVar[bool] = False
    """Whether one model trains on the images of all the updates that would have made a version."""
    is_direct: ClassVar[bool] = True
    """Whether each attempt simply downloads, trains and uploads, and its update reaches the algorithm as it is."""

    @property
    def has_server(self) -> bool:
        """Whether a vehicle needs a link to a server to take part."""
        return True

    def objection(self, federation: RoundSettings) -> str | None:
        """Return the reason why it cannot work with the scenario's `federation` section, or None if it can."""
        return None

    @abstractmethod
    def run(self, engine: Engine) -> Process:
        """A generator that dispatches and aggregates through `engine`, and yields each event that it waits for.

        It may loop for ever: the simulation ends the run.
        """

    @final
    def checked_run(self, engine: Engine) -> Process:
        """The process of `run`, with an error that names the protocol if it yields anything but events."""
        if not isinstance(process := self.run(engine), Generator):
            raise InputError(f"federation.mode: run() of '{self.name}' should yield the events that it waits for")
        value = None
        with suppress(StopIteration):
            while isinstance(event := process.send(value), simpy.Event):
                value = yield event
            raise InputError(f"federation.mode: run() of '{self.name}' should yield only events, not {event!r}")
