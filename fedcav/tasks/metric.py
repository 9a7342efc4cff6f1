"""A user's own metrics, which are scored beside the task's."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Any, ClassVar, final

import numpy as np

from fedcav.components import Component
from fedcav.errors import InputError


class Metric(Component):
    """Further scores of a model, which a scenario names as `evaluation.metrics: [my_file.py:MyClass]`.

    Set `metrics`, and `lower_is_better` if that applies; then define `score`. Its fields are its options.
    """

    metrics: ClassVar[Mapping[str, str]] = {}
    """Each of its columns in results.csv, with its label in charts."""
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """The metrics that a better model lowers."""

    @abstractmethod
    def score(self, examples: Any, predictions: Sequence[np.ndarray]) -> Mapping[str, float]:
        """Return the value of each of `metrics`. It is called in a worker, at each evaluation.

        Args:
            examples: The test examples. For detection, a `StoredFrames`; otherwise, pairs of input and target.
            predictions: An array for each example. For detection it has a row per detection: left, top, right, bottom
                (pixels), score, class. Otherwise it is the module's output.
        """

    def model_post_init(self, _: Any) -> None:
        check_declaration(self.metrics, self.lower_is_better)

    @final
    def score_models(self, examples: Any, predictions: Sequence[Sequence[np.ndarray]]) -> dict[str, float]:
        """Return the mean of `score` over one or more models' predictions."""
        scores = [self.score(examples, [one.copy() for one in own]) for own in predictions]
        return mean_scores(scores, self.metrics, f"evaluation.metrics: score() of '{self.name}'")


def check_declaration(metrics: Mapping[str, str], lower_is_better: Sequence[str]) -> None:
    """Raise a ValueError unless these are a plug-in's columns with their labels, and some of those columns."""
    is_map = isinstance(metrics, Mapping) and all(isinstance(label, str) for label in metrics.values())
    if not (is_map and metrics and all(str(name).isidentifier() for name in metrics)):
        raise ValueError("should set `metrics` to columns and their labels, such as {'error_m': 'Mean error (m)'}")
    if not set(lower_is_better) <= set(metrics):
        raise ValueError("should set `lower_is_better` to a tuple of some of its `metrics`")


def mean_scores(scores: Sequence[Mapping[str, float]], metrics: Mapping[str, str], source: str) -> dict[str, float]:
    """Return each metric's mean over what a plug-in returned. If one lacks a number, the error names `source`."""
    for score in scores:
        if not (isinstance(score, Mapping) and all(isinstance(score.get(name), Real) for name in metrics)):
            raise InputError(f"{source} should return a number for each of {', '.join(metrics)}, not {score!r:.200}")
    return {name: fmean(score[name] for score in scores) for name in metrics}
