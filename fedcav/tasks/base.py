"""The interface of a task, and the score that it gives a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fedcav.data.examples import Examples
from fedcav.errors import InputError
from fedcav.installed import needs_training_libraries
from fedcav.training.network import ModelCard, Network

type WeightedScore = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Score:
    """How well a model does on the test examples."""

    metrics: dict[str, float]
    """The value of each of the task's metrics, the headline one first."""
    tables: dict[str, list[list[Any]]] = field(default_factory=dict)
    """The rows that it adds to each of the task's tables."""
    by_client: list[float] = field(default_factory=list)
    """The headline metric on test examples like each client's own, if that was asked for. NaN for no value."""

    @property
    def headline(self) -> float:
        """The value of the metric by which runs are compared."""
        return next(iter(self.metrics.values()))


class Task(ABC):
    """A learning problem: the network that is trained, and how its predictions are scored.

    It is copied to the workers, and imports without torch. To write one, derive from `SupervisedTask`.
    """

    metrics: ClassVar[Mapping[str, str]] = {}
    """Each metric's column in results.csv, with its label in charts. The first is the headline one."""
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """The metrics that a better model lowers."""
    tables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The columns of each further CSV file that its scores fill, by the file's stem."""

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions that define its network, besides torch and those that a plug-in's file imports."""
        return ()

    @property
    def input_files(self) -> list[Path]:
        """The files that `build_network` reads."""
        return []

    @abstractmethod
    def network_key(self) -> object:
        """Return, as plain data, all that the network's size and cost depend on. They are cached under it."""

    @abstractmethod
    def build_network(self) -> Network:
        """Return a new network with its first weights. Random ones are drawn from torch's global generator."""

    def card_without_torch(self, input_shape: tuple[int, ...]) -> ModelCard:
        """Return the network's size and cost in an install that cannot build it, or raise an `InputError`."""
        raise InputError(needs_training_libraries("task: measuring its network"))

    @abstractmethod
    def score_models(self, examples: Any, predictions: Sequence[Sequence[np.ndarray]]) -> Score:
        """Return the mean score of one or more models, given each one's `Network.predict` of the test examples."""

    def weighted_headline(self, examples: Any, predictions: Sequence[np.ndarray]) -> WeightedScore | None:
        """Return a function that gives one model's headline metric, for any weights of the test examples.

        It is None for a task whose metric cannot be weighted.
        """
        return None

    def mislabelled(self, examples: Examples, chance: float, seed: int) -> Examples:
        """Return these examples as a faulty client has them: each label is wrong with this chance."""
        raise NotImplementedError

    def illustrate(self, examples: Examples, predict: Callable[[Examples], list[np.ndarray]]) -> dict[str, bytes]:
        """Return pictures of what `predict` makes of a few test examples, by their paths in the run's folder."""
        return {}

    def import_libraries(self) -> None:  # noqa: B027  (it is optional)
        """Import what `build_network` needs, so that an idle worker can do that ahead of its first job."""
