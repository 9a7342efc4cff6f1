"""How much band, power and processor each chosen vehicle gets, and when it uploads."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.components import none_or_one_of
from fedcav_sim.engine.allocators.base import Allocator, Chosen
from fedcav_sim.engine.allocators.equal import Equal
from fedcav_sim.engine.allocators.equal_finish import EqualFinish
from fedcav_sim.fleet.allocation import Allocation
from fedcav_sim.fleet.work import Work

__all__ = ["ALLOCATORS", "Allocation", "Allocator", "AnyAllocator", "Chosen", "Work"]

ALLOCATORS: dict[str, type[Allocator]] = {"equal": Equal, "equal_finish": EqualFinish}
AnyAllocator = Annotated[SerializeAsAny[Allocator] | None, none_or_one_of(Allocator, ALLOCATORS)]
