"""Partitions, which divide a dataset's training images among the clients."""

import reprlib
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from fedcav.components import Component, one_of
from fedcav.data.settings import Words
from fedcav.data.vocabulary import UNKNOWN, attribute_name, attribute_value
from fedcav.errors import InputError, suggest
lazy from fedcav.data.dataset import Dataset, refuse_unknown


def _not_all_zero(shares: list[float]) -> list[float]:
    if not any(shares):
        raise ValueError("at least one share must be above zero")
    return shares


Proportions = Annotated[list[Annotated[float, Field(ge=0, le=1e9)]], Field(min_length=1), AfterValidator(_not_all_zero)]


class Partition(Component):
    """A rule that divides the training images among the clients.

    A subclass defines `split`, and its pydantic fields are its options.
    """

    reads_attributes: ClassVar[bool] = False
    """Whether it needs the images' attributes, such as their weather, which a user's task does not have."""
    overlaps: ClassVar[bool] = False
    """Whether one image may go to several clients. If not, such an answer is refused."""

    @property
    def clients(self) -> int | None:
        """The number of clients that this partition is for, if it fixes one."""
        return None

    @abstractmethod
    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Return a shard for each client: the indices of its images in `dataset.train`.

        Args:
            dataset: The dataset, with the classes and the images that the scenario chose. For a user's task it is
                an `ArrayDataset`.
            clients: The number of shards to return. A shard may be empty.
            rng: The generator for any random choice. It follows the scenario's seed.
        """

    def shards(self, dataset: Any, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Call `split` with these arguments, and return its shards as checked integer arrays.

        Raises:
            InputError: Naming the partition and what is wrong with its answer.
        """
        answer = self.split(dataset, clients, rng)
        try:
            return _checked(answer, clients, len(dataset.train), self.overlaps)
        except ValueError as error:
            raise InputError(f"data.partition: `split` of {self.name or type(self).__name__} {error}") from None


class Iid(Partition):
    """Equal shares, drawn at random."""

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(rng.permutation(len(dataset.train)), clients)


class Shares(Partition):
    """Unequal shares, drawn at random."""

    shares: Proportions
    """The clients divide the images in proportion to these numbers. Fractions and percentages both work."""

    @property
    def clients(self) -> int:
        return len(self.shares)

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return self.deal(rng.permutation(len(dataset.train)))

    def deal(self, images: np.ndarray) -> list[np.ndarray]:
        return _deal(images, self.shares)


class Dirichlet(Partition):
    """Each class is spread over the clients in proportions drawn from a Dirichlet distribution.

    An image shows several classes, so it goes with the rarest of them. Images that show none are dealt evenly.
    """

    alpha: float = Field(0.5, ge=0.001, le=1e6)
    """This number is the concentration of the distribution. At 0.1 a class goes to a few clients, and at 100 evenly to
    all."""

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        rarest = dataset.main_classes()
        owner = np.empty(len(rarest), int)
        for kind in np.unique(rarest):
            shares = rng.dirichlet(np.full(clients, self.alpha)) if kind >= 0 else np.ones(clients)
            parts = _deal(rng.permutation(np.flatnonzero(rarest == kind)), shares)
            for client, part in zip(rng.permutation(clients), parts, strict=True):  # so that rounding favours nobody
                owner[part] = client
        return [np.flatnonzero(owner == client) for client in range(clients)]


class LabelShards(Partition):
    """The images are sorted by class and cut into equal shards, a few for each client (McMahan et al., 2017).

    An image that shows several classes goes with the rarest of them.
    """

    shards_per_client: int = Field(2, ge=1, le=10_000)
    """Each client gets this many shards. If the classes are of one size and each fills whole shards, a client has at
    most that many classes."""

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        classes = dataset.main_classes()
        if (count := clients * self.shards_per_client) > len(classes):
            raise InputError(f"data.partition: {count:,} shards are more than the {len(classes):,} training images")
        shuffled = rng.permutation(len(classes))
        shards = np.array_split(shuffled[np.argsort(classes[shuffled], kind="stable")], count)
        hands = rng.permutation(count).reshape(clients, -1)
        return [np.concatenate([shards[number] for number in hand]) for hand in hands]


class ByPlace(Partition):
    """Each area of the map has classes of its own, and a vehicle has those of where it starts, or where it drives.

    An image that shows several classes goes with the rarest of them. Images that show none are found everywhere.
    """

    follows: Literal["start", "route"] = "start"
    """This chooses how a vehicle gets its images. With `start`, the vehicles that start in an area divide its images.
    With `route`, a vehicle starts with none and gathers those of the area that it is in."""
    areas: Literal["districts", "sites"] = "districts"
    """This chooses how the map is divided. `districts` takes its districts, or its quadrants if it has none. `sites`
    takes the places that are nearest to each site."""
    classes_per_area: int | None = Field(None, ge=1, le=1_000_000)
    """Each area gets this many classes, dealt in turn from a seeded shuffle. By default all the classes are dealt, and
    each area gets at least one."""
    classes: dict[str, Words] | None = None
    """This map names each area's classes, in place of `classes_per_area`. Areas that have the same class divide its
    images."""
    images_per_s: float = Field(1, gt=0, le=100)
    """With `route`, a vehicle gathers this many images a second while it is on the road, at any speed."""
    images_kept: int | None = Field(None, ge=1, le=100_000)
    """With `route`, a vehicle keeps this many of its latest images. The default is an equal share of the dataset."""

    def model_post_init(self, _: Any) -> None:
        if self.classes is not None and self.classes_per_area is not None:
            raise ValueError("give classes or classes_per_area, not both")

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the shards of clients that are each alone in an area, which is named by their number."""
        return self.images_by_area(dataset, [str(client) for client in range(clients)], rng)

    def images_by_area(self, dataset: Any, areas: list[str], rng: np.random.Generator) -> list[np.ndarray]:
        """Return the indices of the training images that are found in each of these areas, shuffled."""
        classes = dataset.main_classes()
        present = np.unique(classes[classes >= 0])
        if not len(present):
            raise InputError("data.partition: `place` deals by class, and no training image shows one")
        if self.classes is None:
            homes = self._dealt_homes(rng.permutation(present).tolist(), len(areas))
        else:
            names = getattr(dataset, "classes", None) or [str(kind) for kind in range(present.max() + 1)]
            homes = _listed_homes(self.classes, list(names), areas)
        area_of = np.full(len(classes), -1)
        for kind, own in ({-1: list(range(len(areas)))} | homes).items():
            images = rng.permutation(np.flatnonzero(classes == kind))
            area_of[images] = np.resize(own, len(images))
        return [rng.permutation(np.flatnonzero(area_of == area)) for area in range(len(areas))]

    def _dealt_homes(self, classes: list[int], areas: int) -> dict[int, list[int]]:
        """The areas of each class, when these are dealt in turn."""
        if (each := self.classes_per_area) and each > len(classes):
            raise InputError(f"data.partition.classes_per_area: the training images have only {len(classes)} classes")
        turns = each * areas if each else max(len(classes), areas)
        homes: dict[int, list[int]] = {}
        for turn in range(turns):
            homes.setdefault(classes[turn % len(classes)], []).append(turn * areas // turns)
        return homes


def _listed_homes(listed: dict[str, list[str]], classes: list[str], areas: list[str]) -> dict[int, list[int]]:
    """The areas of each class, as numbers, from the names of each area's classes."""
    homes: dict[int, list[int]] = {}
    for area, names in listed.items():
        if area not in areas:
            raise InputError(f"data.partition.classes: there is no area '{area}'. {suggest(area, areas)}")
        for name in dict.fromkeys(names):
            if name not in classes:
                raise InputError(f"data.partition.classes.{area}: there is no class '{name}'. {suggest(name, classes)}")
            homes.setdefault(classes.index(name), []).append(areas.index(area))
    return homes


class ByAttribute(Partition):
    """Each client has images of one weather, light, sequence or other attribute.

    Clients with the same value divide its images. If there are more values than clients, each gets several, whole.
    """

    reads_attributes = True

    by: Annotated[str, AfterValidator(attribute_name)]
    """The images are divided by this attribute, such as `weather`."""
    values: Words | None = None
    """The clients get these values of the attribute, one each. By default they take in turn all that the images have,
    except `unknown`."""
    shares: Proportions | None = None
    """The clients divide the images in use in proportion to these numbers. The scarcest value sets how many are in
    use."""

    def model_post_init(self, _: Any) -> None:
        self.values = self.values and [attribute_value(self.by, word) for word in self.values]
        if self.values and self.shares and len(self.values) != len(self.shares):
            raise ValueError(f"has {len(self.values)} values but {len(self.shares)} shares; give each client one")

    @property
    def clients(self) -> int | None:
        return len(self.values or self.shares or ()) or None

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        refuse_unknown({self.by: self.values or []}, dataset.train, "data.partition")
        pools: dict[str, list[int]] = {}
        for index in rng.permutation(len(dataset.train)).tolist():
            pools.setdefault(dataset.train[index].value_of(self.by), []).append(index)
        if not (values := self.values or sorted(pools.keys() - {UNKNOWN})):
            raise InputError(f"data.partition: the {self.by} of every training image is unknown")
        shares = np.array(self.shares or [1.0] * clients)
        if len(values) > clients:
            return _deal_whole_groups([pools[value] for value in rng.permutation(values)], shares)
        owners = {value: np.flatnonzero(np.resize(values, clients) == value) for value in values}
        owners = {value: ours for value, ours in owners.items() if shares[ours].any()}
        images_per_share = min(len(pools[value]) / shares[ours].sum() for value, ours in owners.items())
        shards = [np.empty(0, int)] * clients
        for value, ours in owners.items():
            used = round(images_per_share * shares[ours].sum()) if self.shares else None
            for client, part in zip(ours, _deal(np.array(pools[value][:used]), shares[ours]), strict=True):
                shards[client] = part
        return shards


class Windows(Partition):
    """An equal shard for each client, who also holds those of the next few, so that neighbours overlap."""

    overlaps: ClassVar[bool] = True

    window: int = Field(5, ge=1, le=1_000_000)
    """Each client holds this many consecutive shards. The last clients' windows wrap round to the first shards."""

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        if self.window > clients:
            raise InputError(f"data.partition: a window of {self.window} is more than the fleet's {clients} shards")
        shards = Iid().split(dataset, clients, rng) * 2
        return [np.concatenate(shards[client : client + self.window]) for client in range(clients)]


class Route(Partition):
    """A vehicle starts with none, and collects images that match the weather and light that it drives through."""

    reads_attributes = True

    def split(self, dataset: Dataset, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
        return [np.empty(0, int)] * clients


def _checked(answer: Any, clients: int, images: int, overlaps: bool) -> list[np.ndarray]:
    """Return the shards as arrays, or raise a `ValueError` that says what `split` did wrong."""
    if not (isinstance(answer, list | tuple) or np.ndim(answer) > 0):
        raise ValueError(f"returned {reprlib.repr(answer)}, not a list with a shard of indices for each client")
    if len(answer) != clients:
        raise ValueError(f"returned {len(answer):,} shards for {clients:,} clients")
    shards = [_indices(shard, client, images) for client, shard in enumerate(answer)]
    owners = np.full(images, -1)
    for client, shard in enumerate(shards):
        if not overlaps and len(taken := shard[owners[shard] >= 0]):
            raise ValueError(
                f"gave image {taken[0]} to both client {owners[taken[0]]} and client {client}. "
                "If that is meant, set `overlaps = True` in the class."
            )
        owners[shard] = client
    return shards


def _indices(shard: Any, client: int, images: int) -> np.ndarray:
    try:
        indices = np.asarray(shard)
    except ValueError:  # lists of unequal length
        indices = np.asarray(None)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError(f"gave client {client} {reprlib.repr(shard)}, not a list of integer indices")
    if len(outside := indices[(indices < 0) | (indices >= images)]):
        raise ValueError(f"gave client {client} the index {outside[0]}, but the training images are 0 to {images - 1}")
    values, counts = np.unique(indices, return_counts=True)
    if len(repeated := values[counts > 1]):
        raise ValueError(f"gave client {client} image {repeated[0]} more than once")
    return indices.astype(int)


def _deal(images: np.ndarray, shares: list[float] | np.ndarray) -> list[np.ndarray]:
    """Cut `images` into consecutive parts, in proportion to `shares`."""
    return np.split(images, np.round(np.cumsum(shares) / sum(shares) * len(images)).astype(int)[:-1])


def _deal_whole_groups(groups: list[list[int]], shares: np.ndarray) -> list[np.ndarray]:
    """Give each group, the largest first, to the client that is furthest short of its share."""
    shards: list[list[int]] = [[] for _ in shares]
    short = np.where(shares > 0, shares / shares.sum() * sum(map(len, groups)), -np.inf)
    for group in sorted(groups, key=len, reverse=True):
        client = int(short.argmax())
        shards[client] += group
        short[client] -= len(group)
    return [np.array(shard, int) for shard in shards]


def _named_by_its_option(value: Any) -> Any:
    """Add the `name` that an option implies, as `alpha` implies `dirichlet`."""
    if isinstance(value, dict) and (implied := [name for option, name in _IMPLIED.items() if option in value]):
        return {"name": implied[0], **value}
    return value


_IMPLIED = {"by": "attribute", "shares": "shares", "alpha": "dirichlet", "window": "windows"}
_IMPLIED |= {"shards_per_client": "shards"} | dict.fromkeys(ByPlace.model_fields.keys() - {"name"}, "place")
PARTITIONS: dict[str, type[Partition]] = {
    "iid": Iid,
    "shares": Shares,
    "dirichlet": Dirichlet,
    "shards": LabelShards,
    "place": ByPlace,
    "attribute": ByAttribute,
    "windows": Windows,
    "route": Route,
}
AnyPartition = Annotated[
    SerializeAsAny[Partition], one_of(Partition, PARTITIONS), BeforeValidator(_named_by_its_option)
]
