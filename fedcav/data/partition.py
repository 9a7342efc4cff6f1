"""How a dataset's training images are dealt to the clients."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny

from fedcav.components import Component, one_of

if TYPE_CHECKING:
    from fedcav.data.dataset import Dataset


class Partition(Component):
    @property
    def clients(self) -> int | None:
        """The number of clients that this partition is for, if it fixes one."""
        return None

    @abstractmethod
    def split(self, dataset: "Dataset", clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        """For each client, the indices of its images in `dataset.train`."""


class Iid(Partition):
    """Equal shares, drawn at random."""

    def split(self, dataset: "Dataset", clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(rng.permutation(len(dataset.train)), clients)


class Shares(Partition):
    """Unequal shares, drawn at random."""

    shares: list[Annotated[float, Field(ge=0, le=1e9)]] = Field(min_length=1)
    """Each client's part of the images, in proportion: fractions and percentages both work."""

    def model_post_init(self, _: Any) -> None:
        if not any(self.shares):
            raise ValueError("at least one share must be above zero")

    @property
    def clients(self) -> int:
        return len(self.shares)

    def split(self, dataset: "Dataset", clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return self.deal(rng.permutation(len(dataset.train)))

    def deal(self, images: np.ndarray) -> list[np.ndarray]:
        return np.split(images, np.round(np.cumsum(self.shares) / sum(self.shares) * len(images)).astype(int)[:-1])


def _name_shares(value: Any) -> Any:
    return {"name": "shares", **value} if isinstance(value, dict) and "shares" in value else value


PARTITIONS: dict[str, type[Partition]] = {"iid": Iid, "shares": Shares}
AnyPartition = Annotated[SerializeAsAny[Partition], one_of(Partition, PARTITIONS), BeforeValidator(_name_shares)]
