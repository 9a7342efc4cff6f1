"""The images that each vehicle has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from fedcav.data.examples import Examples
from fedcav.data.partition import ByPlace
from fedcav.errors import InputError
from fedcav.seeds import derive, stream
from fedcav_sim.fleet.world import World
lazy from fedcav.data.dataset import Dataset, attribute_columns
lazy from fedcav_sim.camera.capture import Camera
lazy from fedcav_sim.camera.conditions import CONDITIONS, Conditions
lazy from fedcav_sim.fleet.places import Areas, Places

type ExamplesOf = Callable[[np.ndarray, int], Examples]
"""Gives the examples that have these ids, at this long side."""


class ClientData(ABC):
    """The images, or other examples, that the vehicles hold. Each is known by an id."""

    counts: np.ndarray
    """How many images each vehicle has now."""
    examples: ExamplesOf

    def collect(self, world: World) -> None:  # noqa: B027  (it is optional)
        """Take in what the vehicles gather in this step."""

    @abstractmethod
    def images(self, vehicle: int) -> np.ndarray:
        """The ids of the vehicle's images, oldest first. The caller may keep the array."""

    def notes(self) -> list[str]:
        """Sentences on what the vehicles did not get, so far."""
        return []


class Shards(ClientData):
    """The parts of a dataset, which the vehicles have from the start."""

    def __init__(self, shards: list[np.ndarray], examples: ExamplesOf, images: int) -> None:
        self._shards = shards
        self._images = images
        self.examples = examples
        self.counts = np.array([len(shard) for shard in shards])

    def images(self, vehicle: int) -> np.ndarray:
        return self._shards[vehicle]

    def notes(self) -> list[str]:
        notes = []
        if unused := self._images - len(np.unique(np.concatenate(self._shards))):
            notes.append(f"The partition gives {unused:,} of the {self._images:,} training images to no client.")
        if empty := int((self.counts == 0).sum()):
            notes.append(f"The partition leaves {empty:,} of the {len(self.counts):,} clients without an image.")
        return notes


class _Gathered(ClientData):
    """Images taken while driving, of which each vehicle keeps a limited number: the `newest`, or a `reservoir`."""

    def __init__(self, vehicles: int, seed: int, kept: int, keep: str) -> None:
        self._seed = seed
        self._kept = kept
        self._keep = keep
        self._slots = np.zeros((vehicles, self._kept), np.int64)
        self._ages = np.zeros((vehicles, self._kept), np.int32)  # for a reservoir: how many came before each
        self._taken = np.zeros(vehicles, np.int64)
        self._due = np.zeros(vehicles)
        self.counts = np.zeros(vehicles, np.int64)

    @abstractmethod
    def _images_per_step(self, world: World) -> np.ndarray | float:
        """How many images a vehicle takes in this step, if it is driving."""

    @abstractmethod
    def _take(self, vehicles: np.ndarray, world: World) -> tuple[np.ndarray, np.ndarray]:
        """Those of the vehicles that get an image where they are now, and the images' ids."""

    def collect(self, world: World) -> None:
        self._due += world.driving * self._images_per_step(world)
        while len(vehicles := np.flatnonzero(self._due >= 1)):
            self._due[vehicles] -= 1
            self._store(*self._take(vehicles, world))

    def _holds(self, vehicle: int, image: int) -> bool:
        return image in self._slots[vehicle, : self.counts[vehicle]]

    def _store(self, vehicles: np.ndarray, images: np.ndarray) -> None:
        taken = self._taken[vehicles]
        self._taken[vehicles] += 1
        self.counts = np.minimum(self._taken, self._kept)
        if self._keep == "newest":
            self._slots[vehicles, taken % self._kept] = images
            return
        # Vitter's algorithm R: the nth image replaces one at random, with a chance of kept / n.
        for vehicle, earlier, image in zip(vehicles.tolist(), taken.tolist(), images.tolist(), strict=True):
            slot = (
                earlier if earlier < self._kept else derive(self._seed, "reservoir", vehicle, earlier) % (earlier + 1)
            )
            if slot < self._kept:
                self._slots[vehicle, slot] = image
                self._ages[vehicle, slot] = earlier

    def images(self, vehicle: int) -> np.ndarray:
        held = self._slots[vehicle, : self.counts[vehicle]]
        oldest = self._taken[vehicle] % self._kept
        if self._keep == "newest":
            return np.concatenate([held[oldest:], held[:oldest]])
        return held[np.argsort(self._ages[vehicle, : len(held)])]


class _AtCameraPace(_Gathered):
    """Images taken as often as the camera takes frames, and kept as it keeps them."""

    def __init__(self, camera: Camera, vehicles: int, seed: int) -> None:
        super().__init__(vehicles, seed, min(camera.settings.frames_kept, camera.trace.steps), camera.settings.keep)
        self._camera = camera

    def _images_per_step(self, world: World) -> np.ndarray:
        return self._camera.frames_per_step(world.speed_mps)


class Recordings(_AtCameraPace):
    """The frames that each vehicle's own camera took."""

    def __init__(self, camera: Camera, vehicles: int, seed: int, shape_of: Callable[[int], tuple[int, int]]) -> None:
        super().__init__(camera, vehicles, seed)
        self.examples = lambda rows, imgsz: camera.frames(rows, shape_of(imgsz))

    def _take(self, vehicles: np.ndarray, world: World) -> tuple[np.ndarray, np.ndarray]:
        return vehicles, world.row[vehicles]


class _Ring:
    """Images in a ring, which the vehicles go round from evenly spaced starts.

    So they have different images until one has used up its part, and what one gets does not depend on the others.
    """

    def __init__(self, images: np.ndarray, vehicles: int) -> None:
        self._images = images
        self._next = np.arange(vehicles) * len(images) // vehicles

    def __len__(self) -> int:
        return len(self._images)

    def next_for(self, vehicle: int) -> int:
        self._next[vehicle] += 1
        return self._images[(self._next[vehicle] - 1) % len(self)]


class FromAreas(_Gathered):
    """A dataset's images, which a vehicle gathers at a steady pace from those of the area that it is in."""

    def __init__(
        self, rule: ByPlace, areas: Areas, images_by_area: list[np.ndarray], vehicles: int, examples: ExamplesOf
    ) -> None:
        images = sum(map(len, images_by_area))
        super().__init__(vehicles, 0, max(1, min(rule.images_kept or images // vehicles, images)), "newest")
        self.examples = examples
        self._images_per_s = rule.images_per_s
        self._areas = areas
        self._rings = [_Ring(own, vehicles) for own in images_by_area]

    def _images_per_step(self, world: World) -> float:
        assert world.trace is not None
        return self._images_per_s * world.trace.step_s

    def _take(self, vehicles: np.ndarray, world: World) -> tuple[np.ndarray, np.ndarray]:
        images = np.full(len(vehicles), -1)
        for index, (vehicle, area) in enumerate(zip(vehicles, self._areas.at(world.position_m[vehicles]), strict=True)):
            if (ring := self._rings[area]) and not self._holds(vehicle, image := ring.next_for(vehicle)):
                images[index] = image
        return vehicles[images >= 0], images[images >= 0]


class AlongRoute(_AtCameraPace):
    """A dataset's images, which a vehicle gets wherever its camera would take a frame in the same weather and light."""

    def __init__(self, camera: Camera, vehicles: int, seed: int, dataset: Dataset, examples: ExamplesOf) -> None:
        super().__init__(camera, vehicles, seed)
        self.examples = examples
        columns = {name: np.array(values) for name, values in attribute_columns(dataset.train).items()}
        if not (given := [name for name in Conditions._fields if name in columns]):
            raise InputError("data.partition: `route` needs images whose labels give the weather or the light")
        # Conditions that differ only in what the dataset does not give share a ring.
        self._keys = [tuple(getattr(conditions, name) for name in given) for conditions in CONDITIONS]
        self._rings = {}
        for key in dict.fromkeys(self._keys):
            alike = np.all([columns[name] == value for name, value in zip(given, key, strict=True)], axis=0)
            self._rings[key] = _Ring(stream(seed, "route", *key).permutation(np.flatnonzero(alike)), vehicles)
        self._unmatched: Counter[tuple[str, ...]] = Counter()
        self._moments = 0

    def _take(self, vehicles: np.ndarray, world: World) -> tuple[np.ndarray, np.ndarray]:
        images = np.full(len(vehicles), -1)
        self._moments += len(vehicles)
        conditions = self._camera.conditions_at(world.row[vehicles])
        for index, (vehicle, found) in enumerate(zip(vehicles, conditions, strict=True)):
            if not (ring := self._rings[key := self._keys[found]]):
                self._unmatched[key] += 1
            elif not self._holds(vehicle, image := ring.next_for(vehicle)):
                images[index] = image
        return vehicles[images >= 0], images[images >= 0]

    def notes(self) -> list[str]:
        if not self._unmatched:
            return []
        conditions = ", ".join("/".join(key) for key, _ in self._unmatched.most_common())
        return [
            f"No training image matches {conditions}, so {self._unmatched.total():,} of the vehicles' "
            f"{self._moments:,} chances to collect one gave nothing."
        ]


def by_place(rule: ByPlace, dataset: Any, places: Places, examples: ExamplesOf, rng: np.random.Generator) -> ClientData:
    """The vehicles' images at the start of a run whose `data.partition` is `place`."""
    images_by_area = rule.images_by_area(dataset, places.areas.names, rng)
    vehicles = len(places.starts_m)
    if rule.follows == "route":
        return FromAreas(rule, places.areas, images_by_area, vehicles, examples)
    homes = places.areas.at(places.starts_m)
    shards = [np.empty(0, int)] * vehicles
    for area in np.unique(homes):
        residents = np.flatnonzero(homes == area)
        for vehicle, shard in zip(residents, np.array_split(images_by_area[area], len(residents)), strict=True):
            shards[vehicle] = shard
    return Shards(shards, examples, len(dataset.train))
