"""Versions of the global model, computed some way behind whoever asks for them.

The caller says which updates make each version and carries on at once. Only updates that are named here are ever
trained, jobs that do not depend on each other run side by side, and aggregation keeps the caller's order, so the
weights do not depend on the number of workers.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from fedcav.algorithms import Algorithm, Update
from fedcav.codecs import Codec
from fedcav.data.frames import Frame, Frames, StoredFrames
from fedcav.detectors.base import ModelCard
from fedcav.errors import FedcavError
from fedcav.training import jobs
from fedcav.training.metrics import Score
from fedcav.training.pool import Job, Pool
from fedcav.training.store import Slot, read_weights, write_weights

_JOBS_AHEAD_PER_WORKER = 4
_EVALUATIONS_BEHIND = 3


@dataclass(eq=False)
class Version:
    number: int
    slot: Slot | None = None
    """Where the weights are, once they have been computed."""

    @property
    def path(self) -> Path:
        assert self.slot is not None
        return self.slot.path


@dataclass(eq=False)
class Contribution:
    """A local job whose update has reached the server."""

    client: int
    base: Version
    frames: Callable[[], Frames]
    images: int
    progress: tuple[float, float]
    seed: int
    on_rejected: Callable[[], None]
    drawing: Job[list[Frame]] | None = field(default=None, init=False)
    job: Job[float] | None = field(default=None, init=False)
    slot: Slot | None = field(default=None, init=False)


@dataclass(eq=False)
class _Evaluation:
    version: Version
    on_scored: Callable[[Score], None]
    job: Job[Score] | None = None


class Lineage:
    """Numbers the versions and trains nothing, which is all that a timeline needs."""

    def __init__(self) -> None:
        self.latest = Version(0)
        self.images_trained = 0

    def aggregate(self, contributions: list[Contribution]) -> None:
        """Make the next version from one or more updates."""
        self.latest = Version(self.latest.number + 1)

    def evaluate(self, on_scored: Callable[[Score], None]) -> None:
        """Have `on_scored` called, some time later, with the score of what is now the latest version."""

    def finish(self) -> None:
        """Wait for everything that was asked for."""


class Learner(Lineage):
    def __init__(
        self,
        recipe: jobs.Recipe,
        card: ModelCard,
        algorithm: Algorithm,
        codec: Codec,
        test_frames: StoredFrames,
        pool: Pool,
        scratch: Path,
    ) -> None:
        super().__init__()
        self._recipe, self._card, self._algorithm, self._codec = recipe, card, algorithm, codec
        self._test_frames, self._pool = test_frames, pool
        self._slots = (Slot(scratch / f"{number}.f32") for number in count())
        self._ahead = _JOBS_AHEAD_PER_WORKER * pool.workers
        self._unread: deque[Contribution] = deque()
        self._unmerged: deque[tuple[Version, int]] = deque()  # each with its number of updates
        self._evaluations: deque[_Evaluation] = deque()
        self.latest.slot = next(self._slots)
        pool.submit(jobs.initialise, recipe, self.latest.path).result()
        self.computed = self.latest
        """The newest version whose weights exist."""

    def aggregate(self, contributions: list[Contribution]) -> None:
        super().aggregate(contributions)
        self._unread += contributions
        self._unmerged.append((self.latest, len(contributions)))
        self._submit_what_is_ready()
        while len(self._unmerged) > 1 and len(self._unread) - self._unmerged[0][1] >= self._ahead:
            self._merge_oldest()

    def evaluate(self, on_scored: Callable[[Score], None]) -> None:
        self._evaluations.append(_Evaluation(self.latest, on_scored))

    def finish(self) -> None:
        while self._unmerged:
            self._merge_oldest()
        while self._evaluations:
            self._submit_what_is_ready()
            self._report_oldest_score()

    def _submit_what_is_ready(self) -> None:
        """Evaluation, and drawing frames for later jobs, fill the time that a worker would wait at a round's end."""
        for waiting in islice(self._unread, self._ahead):
            if waiting.job is not None:
                continue
            if waiting.base.slot is not None:
                frames = waiting.drawing.result() if waiting.drawing and waiting.drawing.done() else waiting.frames()
                waiting.slot, waiting.drawing = next(self._slots), None
                arguments = (waiting.base.path, frames, waiting.progress, waiting.seed, waiting.slot.path)
                waiting.job = self._pool.submit(jobs.train, self._recipe, *arguments)
            elif waiting.drawing is None and jobs.is_worth_drawing_first(frames := waiting.frames()):
                waiting.drawing = self._pool.submit_when_idle(jobs.draw, frames)
        previous = None
        for evaluation in self._evaluations:
            if evaluation.job is None and evaluation.version.slot is not None:
                if previous is not None and previous.version is evaluation.version:
                    evaluation.job = previous.job
                else:
                    arguments_ = (self._recipe, evaluation.version.path, self._test_frames)
                    evaluation.job = self._pool.submit_when_idle(jobs.evaluate, *arguments_)
            previous = evaluation
        while len(self._evaluations) > 1 and (job := self._evaluations[0].job) is not None:
            if not job.done() and len(self._evaluations) <= _EVALUATIONS_BEHIND:
                break
            self._report_oldest_score()

    def _report_oldest_score(self) -> None:
        evaluation = self._evaluations.popleft()
        assert evaluation.job is not None
        evaluation.on_scored(evaluation.job.result())

    def _merge_oldest(self) -> None:
        version, size = self._unmerged.popleft()
        updates = self._checked_updates(size, version.number - 1)
        if (first := next(updates, None)) is None:
            version.slot = self.computed.slot
        else:
            weights = self._algorithm.aggregate(read_weights(self.computed.path), chain([first], updates), self._card)
            deque(updates, maxlen=0)  # an algorithm need not read them all
            if not self._is_sound(np.asarray(weights)):
                raise FedcavError(
                    f"federation.algorithm '{self._algorithm.name}' made version {version.number} of the wrong size, "
                    "or with values that are not finite"
                )
            version.slot = next(self._slots)
            write_weights(version.path, weights)
        self.computed = version
        self._submit_what_is_ready()

    def _checked_updates(self, size: int, current_number: int) -> Iterator[Update]:
        for _ in range(size):
            self._submit_what_is_ready()
            sent = self._unread.popleft()
            assert sent.job is not None and sent.slot is not None
            loss = sent.job.result()
            self.images_trained += sent.images * self._recipe.train.epochs
            base = read_weights(sent.base.path)
            with np.errstate(all="ignore"):
                weights = self._codec.transmit(read_weights(sent.slot.path), base, self._card)
            sent.job = sent.slot = None
            if self._is_sound(weights):
                yield Update(sent.client, weights, base, sent.images, current_number - sent.base.number, loss)
            else:
                sent.on_rejected()

    def _is_sound(self, weights: np.ndarray) -> bool:
        return weights.shape == (self._card.values,) and bool(np.isfinite(weights).all())
