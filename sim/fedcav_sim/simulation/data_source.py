"""What a scenario's vehicles learn from, and what its model is scored on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fedcav.data.examples import Examples
from fedcav.data.partition import ByPlace
from fedcav.seeds import stream
from fedcav.tasks import ArrayDataset, Task
from fedcav.tasks.mixes import ClientMixes
from fedcav_sim.camera.conditions import WeatherZones
from fedcav_sim.fleet.client_data import ClientData, ExamplesOf, Shards, by_place
from fedcav_sim.fleet.places import Places
from fedcav_sim.results.phrases import counted
from fedcav_sim.scenario.settings import Scenario
from fedcav_sim.traffic.trace import Trace


@dataclass(eq=False)
class DataSource(ABC):
    """The examples of a run: the vehicles', the server's and the test set. Each is made when it is first needed."""

    scenario: Scenario
    vehicles: int
    places: Callable[[], Places] | None = field(default=None, kw_only=True)
    """Gives the map's areas and the vehicles' starts, for a partition by place."""

    @property
    def task(self) -> Task:
        """The task, with whatever it must know of the data."""
        return self.scenario.declared_task

    def task_of_model(self, name: str) -> Task:
        """The same task with the built-in model of this name, for `train.charged_model`."""
        raise NotImplementedError

    @abstractmethod
    def input_shape(self, long_side_px: int, is_square: bool = False) -> tuple[int, ...]:
        """The shape of the network's input for one example, at this `train.imgsz`."""

    @abstractmethod
    def client_data(self, live_trace: Trace | None) -> ClientData:
        """Each vehicle's examples at the start of a run."""

    def dealt(self, dataset: Any, examples: ExamplesOf) -> ClientData:
        """A dataset's training examples, as `data.partition` deals them to the vehicles."""
        partition = self.scenario.data.partition
        rng = stream(self.scenario.seed, "data")
        if isinstance(partition, ByPlace):
            assert self.places is not None
            return by_place(partition, dataset, self.places(), examples, rng)
        return Shards(partition.shards(dataset, self.vehicles, rng), examples, len(dataset.train))

    @property
    @abstractmethod
    def test_examples(self) -> Examples:
        """What the model is scored on."""

    @abstractmethod
    def preview(self, folder: Path) -> str:
        """Write any pictures of the examples into the folder, and return a sentence on them."""

    def client_mixes(self, held: list[np.ndarray], live_trace: Trace | None) -> ClientMixes | None:
        """How the test examples resemble each vehicle's own, given the ids of those. None if there is no telling."""
        return None

    @property
    def weather_zones(self) -> WeatherZones | None:
        """The weather and light in which the vehicles gather their examples, if they do so as they drive."""
        return None

    @property
    def server_images(self) -> int:
        """How many labelled examples the server holds."""
        return 0

    def server_examples(self, positions: np.ndarray) -> Examples:
        """The server's examples at these positions."""
        return []

    @property
    def notes(self) -> list[str]:
        """Sentences on how the data was read and divided."""
        return []

    def make_examples(self) -> None:  # noqa: B027  (it is optional)
        """Decode or draw ahead whatever a trained run needs, so that a mistake in it is found before the run."""


@dataclass(eq=False)
class ArrayData(DataSource):
    """The examples of a user's task, which `data.partition` deals to the vehicles."""

    dataset: ArrayDataset

    def __post_init__(self) -> None:
        if self.scenario.evaluation.examples == "validation":
            self.dataset = self.dataset.for_validation()

    def input_shape(self, long_side_px: int, is_square: bool = False) -> tuple[int, ...]:
        return self.dataset.train_inputs.shape[1:]

    def client_data(self, live_trace: Trace | None) -> ClientData:
        train = self.dataset.train
        return self.dealt(self.dataset, lambda chosen, _: [train[index] for index in chosen.tolist()])

    def client_mixes(self, held: list[np.ndarray], live_trace: Trace | None) -> ClientMixes | None:
        classes = self.dataset.train_targets
        if classes.ndim > 1 or classes.dtype.kind == "f":
            return None
        return ClientMixes.of(self.dataset.test_targets.tolist(), (classes[own].tolist() for own in held))

    @cached_property
    def test_examples(self) -> Examples:
        return list(zip(self.dataset.test_inputs, self.dataset.test_targets, strict=True))

    def preview(self, folder: Path) -> str:
        return f"{counted(len(self.dataset.train), 'training example')}; {len(self.test_examples):,} to evaluate on"
