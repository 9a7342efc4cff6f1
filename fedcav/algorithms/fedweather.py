"""FedWeather: one set of normalisation statistics for each weather and light, beside weights that all of them share.

A vehicle trains on batches of one condition, and sends the statistics that each condition's batches had. The server
keeps a running mean of each condition's statistics, from the vehicles that met it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from fedcav.algorithms.appearance_clusters import Clusters
from fedcav.algorithms.base import AVERAGED, Algorithm, RunningMean, Server, Update, stepped
from fedcav.data.conditions import APPEARANCE_VALUES, CONDITION_ATTRIBUTES, condition_names, positions_by_condition
from fedcav.data.examples import ChosenExamples, Examples, conditions_of
from fedcav.errors import InputError
from fedcav.layout import Arrays, Layout
from fedcav.training.network import LEAST_EXAMPLES_FOR_STATISTICS, ModelCard
lazy from fedcav.training.local import LocalJob

_STATISTICS = f"{AVERAGED}statistics/"
_IMAGES = "images/"
_NAME_AND_COUNT_BYTES = 36


class FedWeather(Algorithm):
    """Averages the weights as FedAvg does, and keeps BatchNorm's statistics apart for each weather and light."""

    timings = ("sync", "buffered", "async")
    needs_each_update = True
    needs_clients_directly = True
    needs_features = True
    learns_without_labels = True

    statistics: Literal["trained", "measured"] = "trained"
    """This chooses where a vehicle gets its BatchNorm statistics. `trained` takes them from the training batches, at no
    cost. `measured` pays for a pass over the plain frames with the downloaded model, as a vehicle that has no labels
    and no teacher always does."""
    memory: float = Field(0.25, ge=0, le=1)
    """A condition's earlier statistics keep this weight with each new version."""
    most_conditions: int = Field(16, ge=1, le=1000)
    """The server has room for this many sets of statistics. Every transfer is charged for all of them."""
    clusters: int | None = Field(None, ge=1, le=1000)
    """The images are clustered into this many conditions. The default is 4 if the data give no weather or light, and
    otherwise there is no clustering."""
    exponent: float = Field(0.5, ge=0, le=10)
    """This exponent discounts an update that is k versions stale by (k + 1)^−exponent."""

    def model_post_init(self, _: object) -> None:
        if (self.clusters or 0) > self.most_conditions:
            raise ValueError("clusters should not be above most_conditions")

    @property
    def extra_passes_once(self) -> float:  # type: ignore[override]
        return float(self.statistics == "measured")

    def check_model(self, layout: Layout) -> None:
        """Refuse a model that has no statistics to keep apart."""
        if not _is_running(layout).any():
            raise InputError("federation.algorithm: 'fedweather' needs a model with BatchNorm layers that train")

    def check_attributes(self, train: Mapping[str, Sequence[str]], test: Mapping[str, Sequence[str]]) -> None:
        """Refuse a dataset whose training and test images have these attributes, if its conditions will not do."""
        if self.clusters:
            return
        for name in CONDITION_ATTRIBUTES:
            if (name in train) != (name in test):
                raise InputError(
                    f"federation.algorithm: only the {'training' if name in train else 'test'} images give their "
                    f"{name}, so no test image would find its statistics. Set federation.algorithm.clusters."
                )
        measurable = sum(count >= LEAST_EXAMPLES_FOR_STATISTICS for count in Counter(condition_names(train)).values())
        if measurable > self.most_conditions:
            raise InputError(
                f"federation.algorithm.most_conditions: the training images have {measurable} pairs of weather and "
                f"light, and there is room for {self.most_conditions}. Raise it, or set federation.algorithm.clusters."
            )

    def extra_bytes(self, card: ModelCard) -> tuple[int, int]:
        self.check_model(card)
        values = int(_is_running(card).sum())
        size_bytes = self.most_conditions * (4 * (values + APPEARANCE_VALUES) + _NAME_AND_COUNT_BYTES)
        return size_bytes, size_bytes

    def train(self, job: LocalJob) -> None:
        names = self._given_conditions(job.examples)
        if names is None:
            names = self._clusters(job.broadcast).report(job.examples, job.extras, job.seed)
        job.examples = ChosenExamples(job.examples, range(len(names)), names)
        is_measured = self.statistics == "measured" or not job.has_labels
        measured = _measured(job, names) if is_measured else None
        trained = job.fit(by_condition=True).by_condition
        found = sorted((trained if measured is None else measured).items(), key=lambda item: -item[1][1])
        is_running = _is_running(job.layout)[job.layout.parameters :]
        for name, (statistics, images) in found[: self.most_conditions]:
            if images >= LEAST_EXAMPLES_FOR_STATISTICS:
                job.extras[_STATISTICS + name] = statistics[is_running]
                job.extras[_IMAGES + name] = np.array([images], np.float32)

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        average = RunningMean()
        change = RunningMean()
        reports = []
        for update in updates:
            discount = update.discount(self.exponent)
            average.add(update.weights, update.images)
            change.add(discount * np.subtract(update.weights, update.base, dtype=np.float64), update.images)
            reports.append((update.extras, discount))
        self._take_in(reports, server)
        return stepped(current, change.result(), average.result(), server.card)

    def variants(self, weights: np.ndarray, broadcast: Arrays, layout: Layout) -> Iterator[tuple[str, np.ndarray]]:
        for name, statistics in sorted(_under(_STATISTICS, broadcast).items()):
            own = weights.copy()
            own[_is_running(layout)] = statistics
            yield name, own

    def variant_of_each(self, examples: Examples, broadcast: Arrays) -> Sequence[str]:
        return self._given_conditions(examples) or self._clusters(broadcast).nearest(examples)

    def variant_notes(self, broadcast: Arrays) -> dict[str, object]:
        return self._clusters(broadcast).centres_by_name()

    def _given_conditions(self, examples: Examples) -> Sequence[str] | None:
        return None if self.clusters else conditions_of(examples)

    def _clusters(self, broadcast: Arrays) -> Clusters:
        return Clusters(self.clusters or min(4, self.most_conditions), broadcast)

    def _take_in(self, reports: list[tuple[Arrays, float]], server: Server) -> None:
        """Move each condition's statistics towards those that were reported. `server.state` holds their weights."""
        for key in server.state.keys() & {_IMAGES + name for name in _under(_STATISTICS, server.broadcast)}:
            server.state[key] = self.memory * server.state[key]
        renamings = self._clusters(server.broadcast).take_in([extras for extras, _ in reports], server)
        for (extras, discount), renamed in zip(reports, renamings, strict=True):
            for reported, statistics in sorted(_under(_STATISTICS, extras).items()):
                name = renamed.get(reported, reported)
                held = _under(_STATISTICS, server.broadcast)
                if name not in held and len(held) == self.most_conditions:
                    raise InputError(
                        f"federation.algorithm.most_conditions: the vehicles met more than {len(held)}. Raise it."
                    )
                images = discount * extras[_IMAGES + reported]
                total = server.state[_IMAGES + name] = server.state.get(_IMAGES + name, 0) + images
                before = held.get(name, statistics)
                server.broadcast[_STATISTICS + name] = before + images / total * (statistics - before)


def _measured(job: LocalJob, conditions: Sequence[str]) -> dict[str, tuple[np.ndarray, int]]:
    """The statistics of each condition's plain examples, and their number."""
    found = {}
    for name, positions in positions_by_condition(conditions).items():
        if len(positions) >= LEAST_EXAMPLES_FOR_STATISTICS:
            weights = job.trainer.with_statistics_of(ChosenExamples(job.examples, positions))
            found[name] = weights[job.layout.parameters :], len(positions)
    return found


def _is_running(layout: Layout) -> np.ndarray:
    """Which values of the weights are a normalisation layer's running mean or variance."""
    return layout.mask(lambda tensor: tensor.name.endswith((".running_mean", ".running_var")))


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)}
