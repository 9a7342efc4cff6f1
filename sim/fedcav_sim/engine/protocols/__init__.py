"""When to dispatch and when to aggregate, one protocol to a file."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.components import one_of
from fedcav_sim.engine.protocols.asynchronous import Async, Buffered
from fedcav_sim.engine.protocols.base import Protocol
from fedcav_sim.engine.protocols.centralized import Centralized
from fedcav_sim.engine.protocols.fda import Fda
from fedcav_sim.engine.protocols.flower import FlowerApp
from fedcav_sim.engine.protocols.gossip import Gossip
from fedcav_sim.engine.protocols.hierarchical import Hierarchical
from fedcav_sim.engine.protocols.sync import Sync

PROTOCOLS: dict[str, type[Protocol]] = {
    "sync": Sync,
    "async": Async,
    "buffered": Buffered,
    "hierarchical": Hierarchical,
    "gossip": Gossip,
    "fda": Fda,
    "centralized": Centralized,
    "flower": FlowerApp,
}
AnyProtocol = Annotated[SerializeAsAny[Protocol], one_of(Protocol, PROTOCOLS)]
