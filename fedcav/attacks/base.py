"""The interface of an attack: who makes it, what they do to their data and updates, and how its success is scored."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, final

import numpy as np
from pydantic import Field

from fedcav.components import Component
from fedcav.data.examples import AlteredExamples, Examples
from fedcav.data.frames import IGNORED, Frame
from fedcav.errors import InputError
from fedcav.seeds import stream
from fedcav.tasks import Task
from fedcav.tasks.classification import Classification
from fedcav.tasks.detection import Detection
from fedcav.tasks.metric import check_declaration, mean_scores

type Predict = Callable[[Examples], list[np.ndarray]]
"""A model, as a function that gives its prediction for each example."""


class Attack(Component):
    """What some vehicles do to poison the model, for a whole run. A scenario names one as `fleet.attack`.

    A subclass defines `poison`, `corrupt` or both. To measure its success, it sets `metrics` and defines `score`. Its
    pydantic fields are its options.
    """

    share: float = Field(0.1, ge=0, le=1)
    """This share of the fleet attacks, rounded to whole vehicles. The seed chooses them."""
    vehicles: list[Annotated[int, Field(ge=0)]] | None = None
    """The vehicles with these numbers, counted from 0, attack. The list takes the place of `share`."""

    metrics: ClassVar[Mapping[str, str]] = {}
    """Each of its columns in results.csv, with its label in charts. They measure its success, so lower is better."""
    needs_images: ClassVar[bool] = False
    """Whether it is for detection and classification, which rules out a user's own task."""

    def poison(self, example: Any, rng: np.random.Generator) -> Any:
        """Return what an attacker trains on in place of this example.

        Args:
            example: A pair of input and target: a `Frame`, a `Labelled` image, or your task's. Its arrays are copies.
            rng: A generator that is seeded by the input, so an example is poisoned the same way in every job.
        """
        return example

    def corrupt(self, change: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the change of the parameters that an attacker sends in place of its true one, before any codec.

        Args:
            change: Its trained parameters less those that it downloaded, as a read-only vector.
            rng: A generator that is seeded for this job.
        """
        return change

    def score(self, examples: Any, predictions: Sequence[np.ndarray], predict: Predict) -> Mapping[str, float]:
        """Return the value of each of `metrics`. It is called in a worker at each evaluation, even with no attackers.

        Args:
            examples, predictions: The test examples and a model's predictions for them, as for a `Metric`.
            predict: That model, for any other examples.
        """
        return {}

    def objection(self, task: Task) -> str | None:
        """Return the reason why it cannot be made on this task and its classes, or None if it can."""
        return None

    def poisoned(self, examples: Examples, task: Task, seed: int) -> Examples:
        """Return a job's examples as an attacker has them. By default each goes through `poison` when it is read."""
        return AlteredExamples(examples, partial(self._checked, task, seed)) if self.poisons_data else examples

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        """The metrics that a better model lowers, which are all of them."""
        return tuple(self.metrics)

    @property
    def poisons_data(self) -> bool:
        """Whether it changes what the attackers train on."""
        return type(self).poison is not Attack.poison or type(self).poisoned is not Attack.poisoned

    @property
    def has_attackers(self) -> bool:
        """Whether it asks for any vehicle to make it."""
        return bool(self.share if self.vehicles is None else self.vehicles)

    def model_post_init(self, _: Any) -> None:
        if self.metrics:
            check_declaration(self.metrics, ())

    @final
    def attackers(self, fleet_size: int, seed: int) -> list[int]:
        """Return the attackers' numbers in order. Those of a smaller share are among those of a larger one."""
        if self.vehicles is not None:
            return sorted(set(self.vehicles))
        return sorted(stream(seed, "faults").permutation(fleet_size)[: round(self.share * fleet_size)].tolist())

    @final
    def sent(self, weights: np.ndarray, received: np.ndarray, parameters: int, rng: np.random.Generator) -> np.ndarray:
        """Return the model that an attacker sends: its first `parameters` values are as `corrupt` makes them."""
        change = weights[:parameters] - received[:parameters]
        change.flags.writeable = False
        corrupted = self.corrupt(change, rng)
        if corrupted is change:
            return weights
        if not (_is_numbers(corrupted) and corrupted.shape == change.shape):
            raise InputError(
                f"fleet.attack: corrupt() of '{self.name}' should return a vector of {parameters:,} numbers, "
                f"not {_described(corrupted)}"
            )
        return np.concatenate([received[:parameters] + corrupted, weights[parameters:]], dtype=weights.dtype)

    @final
    def score_models(
        self, examples: Any, predictions: Sequence[Sequence[np.ndarray]], models: Sequence[Predict]
    ) -> dict[str, float]:
        """Return the mean of `score` over one or more models."""
        if not self.metrics:
            return {}
        each = zip(predictions, models, strict=True)
        scores = [self.score(examples, [one.copy() for one in own], predict) for own, predict in each]
        return mean_scores(scores, self.metrics, f"fleet.attack: score() of '{self.name}'")

    def _checked(self, task: Task, seed: int, example: Any) -> Any:
        rebuild = getattr(example, "_make", tuple)
        copy = rebuild(part.copy() if isinstance(part, np.ndarray) else part for part in example)
        poisoned = self.poison(copy, stream(seed, "poison", zlib.crc32(example[0].tobytes())))
        if not (isinstance(poisoned, tuple) and len(poisoned) == 2 and _is_like(poisoned, example)):
            raise InputError(
                f"fleet.attack: poison() of '{self.name}' should return an example like {_described(example)}, "
                f"not {_described(poisoned)}"
            )
        if isinstance(task, Detection | Classification):
            labels = poisoned[1][:, 0] if isinstance(example, Frame) else poisoned[1]
            if not np.isin(labels, range(IGNORED if isinstance(example, Frame) else 0, len(task.classes))).all():
                raise InputError(
                    f"fleet.attack: poison() of '{self.name}' should give classes from 0 to {len(task.classes) - 1}, "
                    f"not {labels!s:.80}"
                )
        return rebuild(poisoned)


def _is_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iuf"


def _is_like(poisoned: tuple[Any, Any], example: Any) -> bool:
    """Whether a pair has the shapes and kinds of value of an example. A frame may have any number of boxes."""
    inputs, target = poisoned
    if not (_is_numbers(inputs) and (inputs.shape, inputs.dtype) == (example[0].shape, example[0].dtype)):
        return False
    if isinstance(example, Frame):
        return _is_numbers(target) and target.shape[1:] == example.boxes.shape[1:]
    target, true = np.asarray(target), np.asarray(example[1])
    return target.shape == true.shape and np.can_cast(target.dtype, true.dtype, "same_kind")


def _described(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    return f"an array of {value.dtype} with shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.80}"
