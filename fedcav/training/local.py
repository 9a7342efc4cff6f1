"""A client's job, as an algorithm's client rule sees it. It lives in a worker."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from fedcav.data.examples import Examples
from fedcav.layout import Arrays
from fedcav.seeds import derive
from fedcav.settings import TrainSettings
from fedcav.training.step import Terms
from fedcav.training.trainer import Fit, Trainer


@dataclass(eq=False)
class LocalJob:
    """One client's local training. A client rule calls `fit` once or more, and may fill `state` and `extras`."""

    trainer: Trainer
    """The network. It holds the weights to start from, and those that it holds at the end are sent."""
    client: int
    """The client's number, from 0."""
    examples: Examples
    """The examples that the client trains on."""
    settings: TrainSettings
    """The scenario's `train`, with any work that was set for this client."""
    broadcast: Arrays
    """What the server rule sent with the model."""
    state: Arrays
    """What the client keeps for its next job, if the algorithm `keeps_state` and this update arrives."""
    progress: tuple[float, float]
    """The part of the run that the job stands for, as two shares from 0 to 1. Annealing follows it."""
    seed: int
    """The seed of its random choices."""
    terms: Terms
    """What the scenario itself changes in each `fit`: the parts trained, a penalty, a teacher."""
    update_path: Path
    """Where its update will be written. A long `fit` saves checkpoints beside that."""
    has_labels: bool = True
    """Whether it has labels or a teacher. Without either, `fit` does nothing."""
    extras: Arrays = field(default_factory=dict)
    """What is sent to the server with the update. Declare its size in `Algorithm.extra_bytes`."""
    fits: list[Fit] = field(default_factory=list)
    """What each call of `fit` has returned."""

    def __post_init__(self) -> None:
        self.layout = self.trainer.layout
        self.base = self.trainer.weights()
        """The weights that it started from."""

    @property
    def change(self) -> np.ndarray:
        """The change of the parameters since the job began."""
        return (self.trainer.weights() - self.base)[: self.layout.parameters]

    def fit(
        self,
        *,
        pull: float = 0.0,
        offset: np.ndarray | None = None,
        penalty: Callable[[Any, Any], Tensor] | None = None,
        parts: tuple[str, ...] | None = None,
        sums_gradients: bool = False,
        by_condition: bool = False,
        **settings: Any,
    ) -> Fit:
        """Train on the job's examples, and return the loss and the number of steps.

        Args:
            pull: μ of a proximal term (μ / 2) ‖w − w₀‖², where w₀ is the weights before this call.
            offset: A vector that is added to the gradient of each example's loss.
            penalty: A further loss per example, given the network's output and the batch.
            parts: The only parts of the model to train. Default: all.
            sums_gradients: Whether to return the mean gradient too.
            by_condition: Whether to batch the examples of one weather and light together.
            settings: Keys of `train` to change for this call, such as `epochs=1`.
        """
        usual = self.terms
        is_frozen = parts and usual.parts and not (parts := tuple(part for part in parts if part in usual.parts))
        if is_frozen or not self.has_labels:
            return Fit(np.nan, np.nan, 0, None)
        penalties = (penalty, *usual.penalties) if penalty else usual.penalties
        terms = replace(usual, parts=parts or usual.parts, pull=pull, offset=offset, penalties=penalties)
        terms = replace(terms, sums_gradients=sums_gradients, by_condition=by_condition)
        train = self.settings.model_copy(update=settings)
        seed = derive(self.seed, len(self.fits))
        fit = self.trainer.train(self.examples, train, self.progress, seed, terms, self._checkpoint(len(self.fits)))
        self.fits.append(fit)
        return fit

    def remove_checkpoints(self) -> None:
        """Delete what the calls of `fit` saved. The runtime does so once the update is written."""
        for number in range(len(self.fits)):
            self._checkpoint(number).unlink(missing_ok=True)

    def _checkpoint(self, number: int) -> Path:
        return self.update_path.with_suffix(f".fit{number}")
