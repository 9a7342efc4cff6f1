"""A dataset that is four arrays."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from fedcav.cache import fingerprint
from fedcav.errors import InputError
from fedcav.seeds import stream

_VALIDATION_SHARE = 0.2


@dataclass(eq=False)
class ArrayDataset:
    """Training and test examples, as four arrays with one example to a row.

    The module gets its inputs as float32. Targets reach the loss as int64 if they are whole numbers by type, and
    otherwise as float32.
    """

    train_inputs: np.ndarray
    """The inputs that the vehicles train on."""
    train_targets: np.ndarray
    """The target of each training input."""
    test_inputs: np.ndarray
    """The inputs that the model is scored on."""
    test_targets: np.ndarray
    """The target of each test input."""

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            values = np.asarray(getattr(self, name), order="C")
            if values.dtype.kind not in "biuf" or not (values.ndim and values.size and np.isfinite(values).all()):
                raise InputError(f"task: `{name}` should be an array of finite numbers, with a row for each example")
            if name.endswith("targets"):
                values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
            setattr(self, name, values)
        if len(self.train_inputs) != len(self.train_targets) or len(self.test_inputs) != len(self.test_targets):
            raise InputError("task: there should be as many targets as inputs, both to train on and to test on")
        if self.train_inputs.shape[1:] != self.test_inputs.shape[1:]:
            raise InputError("task: a test input should have the shape of a training input")

    @cached_property
    def train(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training examples, as pairs of an input and its target. A partition deals their indices."""
        return list(zip(self.train_inputs, self.train_targets, strict=True))

    @cached_property
    def sha256(self) -> str:
        """A hash of all four arrays."""
        arrays = [getattr(self, field.name) for field in fields(self)]
        return fingerprint([(values.shape, values.dtype.str, sha256(values.data).hexdigest()) for values in arrays])

    def for_validation(self) -> ArrayDataset:
        """Return the dataset with a fixed fifth of its training examples taken out, in place of its test examples."""
        count = len(self.train_inputs)
        if count < 2:
            raise InputError("evaluation.examples: training and validation need two training examples, not 1")
        is_held_out = stream(0, "validation").permutation(count) < max(1, round(_VALIDATION_SHARE * count))
        return replace(
            self,
            train_inputs=self.train_inputs[~is_held_out],
            train_targets=self.train_targets[~is_held_out],
            test_inputs=self.train_inputs[is_held_out],
            test_targets=self.train_targets[is_held_out],
        )

    def main_classes(self) -> np.ndarray:
        """Return each training example's class, by which some partitions deal it."""
        if self.train_targets.ndim > 1 or self.train_targets.dtype.kind == "f":
            raise InputError("data.partition: this one deals by class, and this task's targets are no class numbers")
        return self.train_targets
