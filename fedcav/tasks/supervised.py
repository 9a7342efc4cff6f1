"""A user's own task: arrays of inputs and targets, a torch module, a loss and a score."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, final

import numpy as np
lazy import torch

from fedcav.cache import file_sha256
from fedcav.components import Component
from fedcav.data.arrays import ArrayDataset
from fedcav.errors import InputError
from fedcav.tasks.base import Score, Task, WeightedScore
from fedcav.tasks.metric import check_declaration, mean_scores
from fedcav.training.network import Network
lazy from fedcav.tasks.module_network import ModuleNetwork


class SupervisedTask(Component, Task):
    """A task of the user's, which a scenario names as `task: my_file.py:MyClass`. Its fields are its options.

    Set `metrics`, and `lower_is_better` if that applies; then define `load`, `build`, `loss` and `score`.
    """

    train_defaults: ClassVar[dict[str, Any]] = {"precision": "fp32"}
    """Keys of `train` whose default it changes. bfloat16 keeps three digits, which is too few for most regressions."""

    _data_sha256: str = ""

    def __eq__(self, other: object) -> bool:
        """Tasks are equal if their class, options and data are. Whatever `load` keeps follows from those."""
        return type(other) is type(self) and other._identity == self._identity

    @property
    def _identity(self) -> list[object]:
        return [self.model_dump(mode="json"), self._data_sha256]

    @abstractmethod
    def load(self) -> ArrayDataset:
        """Return the examples. `data.partition` deals the training ones to the vehicles.

        It is called once in a run, outside the workers. Seed any random choice yourself. What the other methods need
        to know of the data, it may keep in attributes whose names begin with an underscore.
        """

    @abstractmethod
    def build(self) -> torch.nn.Module:
        """Return a new module that maps a batch of inputs to one tensor of outputs. torch is already seeded."""

    @abstractmethod
    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the scalar to minimise, as a mean over the batch, given the module's outputs and their targets."""

    @abstractmethod
    def score(self, outputs: np.ndarray, targets: np.ndarray) -> Mapping[str, float]:
        """Return the value of each of `metrics`, given the module's outputs for all test inputs, and their targets."""

    def score_each(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
        """Return the headline metric of each test example, if that metric is their mean. It is optional.

        If the targets are class numbers, each vehicle then gets a score for its own mix of classes.
        """
        return None

    def model_post_init(self, _: Any) -> None:
        check_declaration(self.metrics, self.lower_is_better)

    @final
    def checked_load(self) -> ArrayDataset:
        """Return what `load` does, with an error that names the task if that is no `ArrayDataset`."""
        if not isinstance(dataset := self.load(), ArrayDataset):
            raise InputError(f"task: load() of '{self.name}' should return an ArrayDataset, not {dataset!r:.80}")
        return self.learning_from(dataset)

    @final
    def learning_from(self, dataset: ArrayDataset) -> ArrayDataset:
        """Note that these are the task's examples, on which its network may depend, and return them."""
        self._data_sha256 = dataset.sha256
        return dataset

    @final
    def network_key(self) -> object:
        return [self._identity, [file_sha256(file) for file in self.source_files]]

    @final
    def build_network(self) -> Network:
        return ModuleNetwork(self.name, self.build(), self.loss)

    @final
    def score_models(self, examples: Sequence[Any], predictions: Sequence[Sequence[np.ndarray]]) -> Score:
        targets = np.stack([target for _, target in examples])
        scores = [self.score(np.stack(outputs), targets) for outputs in predictions]
        return Score(mean_scores(scores, self.metrics, f"task: score() of '{self.name}'"))

    @final
    def weighted_headline(self, examples: Sequence[Any], predictions: Sequence[np.ndarray]) -> WeightedScore | None:
        each = self.score_each(np.stack(predictions), np.stack([target for _, target in examples]))
        if each is None:
            return None
        if not (isinstance(each, np.ndarray) and each.shape == (len(examples),) and each.dtype.kind in "biuf"):
            raise InputError(
                f"task: score_each() of '{self.name}' should return an array with a number for each of the "
                f"{len(examples):,} test examples, not {each!r:.200}"
            )
        return lambda weights: float(np.average(each, weights=weights))
