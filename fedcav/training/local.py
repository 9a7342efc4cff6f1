"""A client's job, as an algorithm's client rule sees it. It lives in a worker."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from fedcav.data.augment import Batch
from fedcav.data.frames import Frames
from fedcav.detectors.base import Output
from fedcav.layout import Arrays
from fedcav.seeds import derive
from fedcav.semi.orthogonality import orthogonality_penalty
from fedcav.semi.teacher import Teacher
from fedcav.training.specs import SERVER, JobSpec, TrainingConfig
from fedcav.training.step import Terms
from fedcav.training.trainer import Fit, Trainer


class LocalJob:
    def __init__(
        self,
        trainer: Trainer,
        config: TrainingConfig,
        spec: JobSpec,
        frames: Frames,
        broadcast: Arrays,
        state: Arrays,
        out: Path,
    ) -> None:
        """The trainer holds the weights to start from."""
        self.trainer, self.layout, self.frames = trainer, trainer.layout, frames
        self.client, self.settings, self.classes = spec.client, spec.train, len(config.classes)
        self.base = trainer.weights()
        self.broadcast = broadcast
        """What the server rule sent with the model."""
        self.state = state
        """Kept on the client for its next job, if the algorithm `keeps_state` and this update arrives."""
        self.extras: Arrays = {}
        """Sent to the server with the update."""
        self.fits: list[Fit] = []
        self.checkpoints: list[Path] = []
        self._spec, self._out = spec, out
        semi = config.semi
        has_teacher = semi is not None and semi.client_labels == "pseudo" and spec.client != SERVER
        self.teacher = Teacher(trainer, semi, state.get("teacher", self.base)) if semi and has_teacher else None

    @property
    def change(self) -> np.ndarray:
        """Of the parameters, since the job began."""
        return (self.trainer.weights() - self.base)[: self.layout.parameters]

    def fit(
        self,
        *,
        pull: float = 0.0,
        offset: np.ndarray | None = None,
        penalty: Callable[[Output, Batch], Tensor] | None = None,
        parts: tuple[str, ...] | None = None,
        sums_gradients: bool = False,
        **settings: Any,
    ) -> Fit:
        """Train on the job's frames. `Terms` explains the arguments; `settings` override keys of `train`."""
        spec, penalties = self._spec, [penalty] if penalty else []
        if spec.orthogonality:
            penalties.append(orthogonality_penalty(self.trainer.flat, spec.orthogonality))
        terms = Terms(parts or spec.parts, pull, offset, sums_gradients, tuple(penalties), self.teacher)
        if parts and spec.parts:
            terms = replace(terms, parts=tuple(part for part in parts if part in spec.parts))
            if not terms.parts:
                return Fit(np.nan, np.nan, 0, None)
        self.checkpoints.append(self._out.with_suffix(f".fit{len(self.fits)}"))
        arguments = (self.settings.model_copy(update=settings), spec.progress, derive(spec.seed, len(self.fits)))
        self.fits.append(self.trainer.train(self.frames, *arguments, terms, self.checkpoints[-1]))
        return self.fits[-1]
