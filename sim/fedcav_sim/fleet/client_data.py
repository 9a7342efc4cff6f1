"""The images that each vehicle has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

import numpy as np

from fedcav.data.examples import Examples
from fedcav.errors import InputError
from fedcav.seeds import derive, stream
from fedcav_sim.fleet.world import World
lazy from fedcav.data.dataset import Dataset, attribute_columns
lazy from fedcav_sim.camera.capture import Camera
lazy from fedcav_sim.camera.conditions import CONDITIONS, Conditions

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
    """Images taken at the camera's pace while driving, of which each vehicle keeps a limited number."""

    def __init__(self, camera: Camera, vehicles: int, seed: int) -> None:
        self._camera = camera
        self._seed = seed
        self._kept = min(camera.settings.frames_kept, camera.trace.steps)
        self._slots = np.zeros((vehicles, self._kept), np.int64)
        self._ages = np.zeros((vehicles, self._kept), np.int32)  # for a reservoir: how many came before each
        self._taken = np.zeros(vehicles, np.int64)
        self._due = np.zeros(vehicles)
        self.counts = np.zeros(vehicles, np.int64)

    @abstractmethod
    def _take(self, vehicles: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the vehicles that get an image at these rows of the trace, and the images' ids."""

    def collect(self, world: World) -> None:
        self._due += world.driving * self._camera.frames_per_step(world.speed_mps)
        vehicles = np.flatnonzero(self._due >= 1)
        self._due[vehicles] -= 1
        vehicles, images = self._take(vehicles, world.row[vehicles])
        taken = self._taken[vehicles]
        self._taken[vehicles] += 1
        self.counts = np.minimum(self._taken, self._kept)
        if self._camera.settings.keep == "newest":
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
        if self._camera.settings.keep == "newest":
            return np.concatenate([held[oldest:], held[:oldest]])
        return held[np.argsort(self._ages[vehicle, : len(held)])]


class Recordings(_Gathered):
    """The frames that each vehicle's own camera took."""

    def __init__(self, camera: Camera, vehicles: int, seed: int, shape_of: Callable[[int], tuple[int, int]]) -> None:
        super().__init__(camera, vehicles, seed)
        self.examples = lambda rows, imgsz: camera.frames(rows, shape_of(imgsz))

    def _take(self, vehicles: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return vehicles, rows


class AlongRoute(_Gathered):
    """A dataset's images, which a vehicle gets wherever its camera would take a frame in the same weather and light.

    The images of each condition form a shuffled ring, which the vehicles go round from evenly spaced starts. So they
    have different images until one has used up its part, and what one gets does not depend on where the others drive.
    """

    def __init__(self, camera: Camera, vehicles: int, seed: int, dataset: Dataset, examples: ExamplesOf) -> None:
        super().__init__(camera, vehicles, seed)
        self.examples = examples
        columns = {name: np.array(values) for name, values in attribute_columns(dataset.train).items()}
        if not (given := [name for name in Conditions._fields if name in columns]):
            raise InputError("data.partition: `route` needs images whose labels give the weather or the light")
        # Conditions that differ only in what the dataset does not give share a ring.
        self._keys = [tuple(getattr(conditions, name) for name in given) for conditions in CONDITIONS]
        self._rings = {}
        self._next = {}
        for key in dict.fromkeys(self._keys):
            alike = np.all([columns[name] == value for name, value in zip(given, key, strict=True)], axis=0)
            self._rings[key] = stream(seed, "route", *key).permutation(np.flatnonzero(alike))
            self._next[key] = np.arange(vehicles) * len(self._rings[key]) // vehicles
        self._unmatched: Counter[tuple[str, ...]] = Counter()
        self._moments = 0

    def _take(self, vehicles: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images = np.full(len(vehicles), -1)
        self._moments += len(vehicles)
        for index, (vehicle, found) in enumerate(zip(vehicles, self._camera.conditions_at(rows), strict=True)):
            if not len(ring := self._rings[key := self._keys[found]]):
                self._unmatched[key] += 1
                continue
            image = ring[self._next[key][vehicle] % len(ring)]
            self._next[key][vehicle] += 1
            if image not in self._slots[vehicle, : self.counts[vehicle]]:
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
