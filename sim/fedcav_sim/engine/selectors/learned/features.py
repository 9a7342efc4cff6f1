"""The columns of an observation: things that the server knows of each candidate, scaled to lie from -1 to 1."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, SerializeAsAny, WithJsonSchema

from fedcav.components import Component, one_of
from fedcav_sim.engine.selectors.base import Candidates

_SCALE_WITH_NO_DEADLINE_S = 60.0


class Feature(Component):
    """A column of the observation. Define `values`."""

    @abstractmethod
    def values(self, candidates: Candidates, count: int) -> ArrayLike:
        """Return a number from -1 to 1 for each of `candidates.vehicles`, or one number for all of them.

        `count` is the most vehicles that may be chosen in this decision.
        """


def squashed(amounts: np.ndarray, scale: float) -> np.ndarray:
    """Amounts of 0 or more as x / (x + `scale`). So `scale` becomes a half, infinity 1, and NaN 0."""
    return 1 - scale / (np.fmax(amounts, 0) + scale)


class _Duration(Feature):
    scale_s: float | None = Field(None, gt=0, le=1e9)
    """A time of this many seconds is observed as a half. The default is the deadline, or a minute if there is none."""

    @abstractmethod
    def seconds(self, candidates: Candidates) -> np.ndarray: ...

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        usual_s = candidates.deadline_s if candidates.deadline_s < np.inf else _SCALE_WITH_NO_DEADLINE_S
        return squashed(self.seconds(candidates), self.scale_s or usual_s)


def _transfer_s(size_bytes: int, rates_bps: np.ndarray) -> np.ndarray:
    return np.divide(8 * size_bytes, rates_bps, out=np.full(len(rates_bps), np.inf), where=rates_bps > 0)


class DownloadTime(_Duration):
    """How long its download would take, alone and at its present rate."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return _transfer_s(candidates.payload_bytes()[0], candidates.down_bps)


class TrainTime(_Duration):
    """How long it would train."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return candidates.train_s


class UploadTime(_Duration):
    """How long its upload would take, alone and at its present rate."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return _transfer_s(candidates.payload_bytes()[1], candidates.up_bps)


class ContactTime(_Duration):
    """The predicted time until its link breaks or its trip ends."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return candidates.contact_s


class LastDuration(_Duration):
    """How long its latest attempt took; 0 if it has made none."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return candidates.last_duration_s


class Age(_Duration):
    """The time since its latest update was aggregated; 1 if none was."""

    scale_s: float | None = Field(300, gt=0, le=1e9)
    """An age of this many seconds is observed as a half."""

    def seconds(self, candidates: Candidates) -> np.ndarray:
        return candidates.time_s - candidates.last_heard_s


class Speed(Feature):
    """How fast it drives."""

    scale_mps: float = Field(15, gt=0, le=1e9)
    """A speed of this many metres a second is observed as a half."""

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        return squashed(candidates.speed_mps, self.scale_mps)


class Images(Feature):
    """How many training images it holds."""

    scale: float = Field(256, gt=0, le=1e9)
    """A vehicle that holds this many images is observed as a half."""

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        return squashed(candidates.images, self.scale)


class TimesHeard(Feature):
    """How many of its updates the server has accepted."""

    scale: float = Field(4, gt=0, le=1e9)
    """A vehicle that was heard this many times is observed as a half."""

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        return squashed(candidates.times_heard, self.scale)


class Loss(Feature):
    """The mean loss of its latest aggregated job; 0 if it has had none. It needs training."""

    scale: float = Field(2, gt=0, le=1e9)
    """A loss equal to this number is observed as a half."""

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        return squashed(candidates.last_loss, self.scale)


class Luck(Feature):
    """A seeded random number, with which a deterministic policy can choose at random."""

    def values(self, candidates: Candidates, count: int) -> np.ndarray:
        return candidates.luck


class Places(Feature):
    """The share of the candidates that may be chosen."""

    def values(self, candidates: Candidates, count: int) -> float:
        return count / len(candidates.vehicles)


class Progress(Feature):
    """The share of the run that has passed."""

    def values(self, candidates: Candidates, count: int) -> float:
        return candidates.progress


FEATURES: dict[str, type[Feature]] = {
    "download_time": DownloadTime,
    "train_time": TrainTime,
    "upload_time": UploadTime,
    "contact_time": ContactTime,
    "last_duration": LastDuration,
    "age": Age,
    "speed": Speed,
    "images": Images,
    "times_heard": TimesHeard,
    "loss": Loss,
    "luck": Luck,
    "places": Places,
    "progress": Progress,
}
USUAL_FEATURES = ("download_time", "train_time", "upload_time", "age", "speed", "images", "places", "progress")
AnyFeature = Annotated[
    SerializeAsAny[Feature], one_of(Feature, FEATURES), WithJsonSchema({"type": ["string", "object"]})
]
