"""When to dispatch and when to aggregate, one protocol to a file."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.components import one_of
from fedcav_sim.engine.protocols.asynchronous import Async
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.protocols.centralized import Centralized
from fedcav_sim.engine.protocols.sync import Sync

PROTOCOLS: dict[str, type[Protocol]] = {"sync": Sync, "async": Async, "centralized": Centralized}
AnyProtocol = Annotated[SerializeAsAny[Protocol], one_of(Protocol, PROTOCOLS)]
