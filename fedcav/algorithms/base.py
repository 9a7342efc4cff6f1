"""The interface of an algorithm: a client rule, a server rule, and what they need."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fedcav.components import Component
from fedcav.detectors.base import ModelCard
from fedcav.layout import Arrays, Layout, TensorInfo

if TYPE_CHECKING:
    from fedcav.data.frames import Frames
    from fedcav.settings import TrainSettings
    from fedcav.training.local import LocalJob
    from fedcav.training.trainer import Trainer


@dataclass(frozen=True)
class Update:
    """One client's result, after it has passed the server's check. Do not write to its arrays."""

    client: int
    weights: np.ndarray
    base: np.ndarray
    """The version that the client started from."""
    images: int
    staleness: int
    """Versions made since `base`."""
    loss: float
    """Mean training loss per image."""
    steps: int = 0
    district: int = 0
    """The square of the map in which the client began to train."""
    extras: Arrays = field(default_factory=dict)
    """What the client rule sent besides."""
    parts: tuple[str, ...] | None = None
    """Of the model, that it trained and sent. None is all."""


@dataclass
class Server:
    """A rule keeps nothing on itself: only what it puts in `state` or `broadcast` is stored, and survives a resume."""

    card: ModelCard
    clients: int
    """In the whole fleet."""
    version: int
    """The one being made, from 1."""
    rng: np.random.Generator
    state: Arrays = field(default_factory=dict)
    broadcast: Arrays = field(default_factory=dict)
    """Goes to the clients with the model. Declare its size in `extra_bytes`."""
    scratch: Path | None = None
    frames: Frames | None = None
    """The server's own images."""
    trainer: Trainer | None = None
    """If the algorithm `needs_server_model`."""

    def stack(self, vectors: Iterable[np.ndarray]) -> np.ndarray:
        """Weight vectors as the rows of one array, held in a file so that memory does not follow their number."""
        with TemporaryFile(dir=self.scratch) as file:
            for vector in vectors:
                file.write(np.ascontiguousarray(vector, np.float32).data)
            file.flush()
            return np.asarray(np.memmap(file, np.float32, "r")).reshape(-1, self.card.values)


class Algorithm(Component):
    timings: ClassVar[tuple[str, ...]] = ("sync",)
    """Which it suits: `sync` rounds, whose updates share a base version; `async` updates; `buffered` stale batches."""
    needs_parts: ClassVar[tuple[str, ...]] = ()
    """Parts of the model that it trains on their own, which therefore cannot be frozen."""
    train_defaults: ClassVar[dict[str, Any]] = {}
    """Keys of `train` whose default it changes."""
    usual_selection: ClassVar[str] = "random"
    keeps_state: ClassVar[bool] = False
    """Whether clients keep `job.state` from one job to the next."""
    needs_each_update: ClassVar[bool] = False
    """Whether a sum of the updates would not do."""
    needs_clients_directly: ClassVar[bool] = False
    """Whether the two rules exchange more than weights, which a middle tier would not pass on."""
    needs_server_model: ClassVar[bool] = False
    """Whether the server rule runs the detector on the server's images."""
    extra_passes: ClassVar[float] = 0
    """Forward passes per image that the client rule adds in each epoch. The vehicle is charged for them."""
    extra_passes_once: ClassVar[float] = 0
    """And those that it adds once in a job."""

    @property
    def least_updates(self) -> int:
        """A round with fewer is abandoned."""
        return 1

    def objection(self, train: TrainSettings) -> str | None:
        """Why it cannot work with these settings."""
        return None

    def shares(self, tensor: TensorInfo) -> bool:
        """Whether the tensor travels, in either direction."""
        return True

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        """What each attempt downloads and uploads besides the model."""
        return 0, 0

    def server_work(self, updates: int, images: int) -> tuple[int, int]:
        """Training steps and further forward passes, each on one of the server's `images`, that a version waits for."""
        return 0, 0

    def personalise(
        self, weights: np.ndarray, client: int, state: Arrays, broadcast: Arrays, layout: Layout
    ) -> np.ndarray:
        """The weights that a client makes of those it was sent."""
        return weights

    def train(self, job: LocalJob) -> None:
        """The client rule. It runs in a worker, and may import torch."""
        job.fit()

    @abstractmethod
    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        """The server rule: the next version. `updates` yields one or more, in order of arrival, as each is trained.

        Values from `server.card.parameters` on are BatchNorm statistics: average them, never extrapolate, or a variance
        can turn negative. `stepped` does that.
        """


def mean(updates: Iterable[Update], weight: Callable[[Update], float] = lambda update: update.images) -> np.ndarray:
    """Of the updates' weights, in one pass. It sums in float64, so a mean of equal weights returns them exactly."""
    total: Any = None
    weights = 0.0
    for update in updates:
        term = np.multiply(update.weights, share := weight(update), dtype=np.float64)
        total, weights = term if total is None else np.add(total, term, out=total), weights + share
    return np.divide(total, weights, out=total)


def stepped(current: np.ndarray, step: np.ndarray, average: np.ndarray, layout: Layout) -> np.ndarray:
    """The parameters of `current` moved by `step`, with the BatchNorm statistics of `average`."""
    count = layout.parameters
    return np.concatenate([current[:count] + step[:count], average[count:]])
