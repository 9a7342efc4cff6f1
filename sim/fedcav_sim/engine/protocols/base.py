"""The interface of a protocol."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, ClassVar

from fedcav.components import Component

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine

Process = Generator[Any, Any, None]
"""A SimPy process: it yields the events that it waits for."""


class Protocol(Component):
    timing: ClassVar[str] = "sync"
    """`sync` if it aggregates updates that share a base version, `async` if it aggregates them as they come."""
    usual_algorithm: ClassVar[str] = "fedavg"
    uses_radio: ClassVar[bool] = True

    @abstractmethod
    def run(self, engine: Engine) -> Process:
        """Dispatch and aggregate. It may loop for ever: the engine ends the run."""
