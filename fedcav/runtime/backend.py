"""What a timeline may ask of learning. On its own it numbers the versions and trains nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fedcav.data.frames import Frames
from fedcav.errors import InputError
from fedcav.runtime.journal import JobResult
from fedcav.runtime.schedule import ModelRef
from fedcav.training.metrics import Score
from fedcav.training.specs import JobSpec


class NeedsTrainingError(InputError):
    """A decision read a training result in a run that trains nothing."""


@dataclass(eq=False)
class Job:
    """A local job. It is run only if it is handed to the lineage."""

    spec: JobSpec
    base: ModelRef
    """The model that the client was sent."""
    frames: Callable[[], Frames] | None
    """None sends `start` as it is."""
    start: ModelRef | None = None
    """Weights of the client's own to go on from. Default: `base`."""
    on_rejected: Callable[[], None] | None = None
    result: JobResult = field(default_factory=dict)
    """Filled in when the job has run."""
    members: Sequence[JobResult] = ()
    """For a middle tier's model: the `result` of each job that went into it."""


class NoTraining:
    def __init__(self) -> None:
        self.latest = ModelRef()
        """The newest version of the global model."""
        self.images_trained = 0
        self.images_submitted = 0

    def aggregate(self, contributions: list[Job]) -> None:
        """Make the next version from one or more updates, by the run's algorithm."""
        self._count(contributions)
        self.latest = ModelRef(self.latest.version + 1)

    def average(self, current: ModelRef, contributions: list[Job]) -> ModelRef:
        """A model that a middle tier keeps to itself: FedAvg of the updates."""
        self._count(contributions)
        return ModelRef(current.version)

    def train(self, contribution: Job) -> ModelRef:
        """A model that a client keeps to itself."""
        self._count([contribution])
        return ModelRef(contribution.base.version)

    def mix(self, shares: Sequence[tuple[ModelRef, float]], version: int) -> ModelRef:
        """The weighted mean of these models, as a descendant of version `number`."""
        return ModelRef(version)

    def ask(
        self, function: Callable[..., JobResult], argument: Callable[[], object], *models: ModelRef
    ) -> Callable[[], JobResult]:
        """Have a worker call `function(recipe, argument(), *the models' paths)`. Reading the answer waits for it."""
        raise _needs_training()

    def last_result(self, client: int) -> JobResult | None:
        """Of the client's latest job that was handed in, if any was. It waits for that job alone."""
        raise _needs_training()

    def evaluate(self, on_scored: Callable[[Score], None]) -> None:
        """Have `on_scored` called, some time later, with the score of what is now the latest version."""

    def wait_for_scores(self) -> None:
        raise _needs_training()

    def finish(self) -> None:
        """Wait for everything that was asked for."""

    def _count(self, contributions: list[Job]) -> None:
        self.images_submitted += sum(one.spec.images * one.spec.train.epochs for one in contributions if one.frames)


def _needs_training() -> NeedsTrainingError:
    return NeedsTrainingError(
        "this scenario's timeline cannot be simulated without training: its selection, its mode or "
        "evaluation.stop_map50 reads a training result"
    )
