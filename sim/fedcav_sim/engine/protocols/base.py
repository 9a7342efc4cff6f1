"""The interface of a protocol."""

from abc import abstractmethod
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, ClassVar

from fedcav.components import Component

if TYPE_CHECKING:
    from fedcav_sim.engine.engine import Engine
    from fedcav_sim.engine.settings import FederationSettings

type Process = Generator[Any, Any]
"""A SimPy process: it yields the events that it waits for."""


class Protocol(Component):
    timing: ClassVar[str] = "sync"
    """`sync` if it aggregates updates that share a base version; `async` if each as it comes; or `buffered`."""
    usual_algorithm: ClassVar[str] = "fedavg"
    uses_radio: ClassVar[bool] = True
    pools_images: ClassVar[bool] = False
    """Whether one model trains on the images of all the updates that would have made a version."""
    is_direct: ClassVar[bool] = True
    """Whether each client's job runs the usual script, and its update goes to the server rule as it is."""

    @property
    def has_server(self) -> bool:
        return True

    def objection(self, federation: FederationSettings) -> str | None:
        """Why it cannot work with the rest of these settings."""
        return None

    @abstractmethod
    def run(self, engine: Engine) -> Process:
        """Dispatch and aggregate. It may loop for ever: the engine ends the run."""
