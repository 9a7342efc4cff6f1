"""Rules that turn clients' updates into the next global model, one to a file."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.algorithms.base import Algorithm, Update
from fedcav.algorithms.fedasync import FedAsync
from fedcav.algorithms.fedavg import FedAvg
from fedcav.components import one_of

__all__ = ["ALGORITHMS", "Algorithm", "AnyAlgorithm", "Update"]

ALGORITHMS: dict[str, type[Algorithm]] = {"fedavg": FedAvg, "fedasync": FedAsync}
AnyAlgorithm = Annotated[SerializeAsAny[Algorithm], one_of(Algorithm, ALGORITHMS)]
