"""One aggregation: updates are read one at a time, checked, and handed to the algorithm's server rule."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedcav.algorithms import Algorithm, Server, Update
from fedcav.data.frames import Frames
from fedcav.detectors.base import ModelCard
from fedcav.errors import FedcavError
from fedcav.runtime.jobs import resident
from fedcav.runtime.journal import JobResult
from fedcav.runtime.store import read_arrays, read_weights, write_arrays
from fedcav.seeds import stream
from fedcav.training.specs import JobSpec, TrainingConfig, is_sent


class Arrival(NamedTuple):
    spec: JobSpec
    result: JobResult
    path: Path
    base: Path
    staleness: int


@dataclass(frozen=True)
class Merge:
    config: TrainingConfig
    algorithm: Algorithm
    card: ModelCard
    clients: int
    server_frames: Frames | None
    version: int
    """Of the version that it makes."""

    def __call__(
        self, current: Path, state: Path | None, arrivals: Iterable[Arrival], out: Path, state_out: Path
    ) -> JobResult:
        algorithm, broadcast = self.algorithm, read_arrays(current)
        weights, rng = broadcast.pop("weights"), stream(self.config.seed, "server", self.version)
        weights.flags.writeable = False
        server = Server(
            self.card, self.clients, self.version, rng, read_arrays(state), broadcast, out.parent, self.server_frames
        )
        if algorithm.needs_server_model:
            server.trainer = resident(self.config)
        updates = self._updates(arrivals, weights)
        if (first := next(updates, None)) is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                weights = np.asarray(algorithm.aggregate(weights, chain([first], updates), server), np.float32)
            deque(updates, maxlen=0)  # an algorithm need not read them all
            self._check(weights)
        write_arrays(out, server.broadcast | {"weights": weights})
        write_arrays(state_out, server.state)
        return {}

    def _updates(self, arrivals: Iterable[Arrival], current: np.ndarray) -> Iterator[Update]:
        read_base = lru_cache(maxsize=1)(read_weights)
        for spec, result, path, base_path, staleness in arrivals:
            if not result["is_sound"]:
                continue
            extras, base = read_arrays(path), read_base(base_path) if staleness else current
            weights = extras.pop("weights")
            if spec.parts:  # what was not sent is taken as unchanged, however stale the update
                sent = self.card.mask(lambda tensor: is_sent(self.algorithm, spec.parts, tensor))  # noqa: B023
                weights, base = np.where(sent, weights, current), np.where(sent, base, current)
            loss, steps = result.get("loss", np.nan), result.get("steps", 0)
            yield Update(
                spec.client, weights, base, spec.images, staleness, loss, steps, spec.district, extras, spec.parts
            )

    def _check(self, weights: np.ndarray) -> None:
        if weights.shape != (self.card.values,) or not np.isfinite(weights).all():
            raise FedcavError(
                f"federation.algorithm '{self.algorithm.name}' made version {self.version} of the wrong size, or with "
                "values that are not finite"
            )
