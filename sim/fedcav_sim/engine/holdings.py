"""The images that each vehicle has."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedcav.data.frames import Frames, StoredFrames
from fedcav_sim.camera.recorder import Camera
from fedcav_sim.engine.world import World


class Holdings(ABC):
    counts: np.ndarray
    """How many images each vehicle has now."""

    @abstractmethod
    def collect(self, world: World) -> None:
        """Take in what the vehicles gather in this step."""

    @abstractmethod
    def images(self, vehicle: int) -> np.ndarray:
        """The ids of the vehicle's images. The caller may keep the array."""

    @abstractmethod
    def frames(self, images: np.ndarray, imgsz: int) -> Frames:
        """Those images, with this long side."""


class Shards(Holdings):
    """Each vehicle has its part of a dataset from the start."""

    def __init__(self, shards: list[np.ndarray], decoded: Callable[[int], StoredFrames]) -> None:
        self._shards, self._decoded = shards, decoded
        self.counts = np.array([len(shard) for shard in shards])

    def collect(self, world: World) -> None:
        """A dataset does not grow."""

    def images(self, vehicle: int) -> np.ndarray:
        return self._shards[vehicle]

    def frames(self, images: np.ndarray, imgsz: int) -> Frames:
        return StoredFrames(self._decoded(imgsz).folder, images)


class Recordings(Holdings):
    """Each vehicle has the newest frames that its own camera took."""

    def __init__(self, camera: Camera, vehicles: int, shape_of: Callable[[int], tuple[int, int]]) -> None:
        self._camera, self._shape_of = camera, shape_of
        self._kept = min(camera.settings.frames_kept, camera.trace.steps)
        self._ring = np.zeros((vehicles, self._kept), np.int64)
        self._taken = np.zeros(vehicles, np.int64)
        self._due = np.zeros(vehicles)
        self.counts = np.zeros(vehicles, np.int64)

    def collect(self, world: World) -> None:
        self._due += world.driving * self._camera.frames_per_step(world.speed_mps)
        vehicles = np.flatnonzero(self._due >= 1)
        self._due[vehicles] -= 1
        self._ring[vehicles, self._taken[vehicles] % self._kept] = world.row[vehicles]
        self._taken[vehicles] += 1
        self.counts = np.minimum(self._taken, self._kept)

    def images(self, vehicle: int) -> np.ndarray:
        return self._ring[vehicle, : self.counts[vehicle]].copy()

    def frames(self, images: np.ndarray, imgsz: int) -> Frames:
        return self._camera.frames(images, self._shape_of(imgsz))
