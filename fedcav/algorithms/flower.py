"""A Flower strategy as the server rule. It aggregates the parameters, and BatchNorm statistics are averaged here."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fedcav.algorithms.base import Algorithm, Server, Update, mean
from fedcav.flower import require_flower
from fedcav.flower.settings import OuterStrategySettings
lazy from fedcav.flower import rounds, strategies
lazy from fedcav.training.local import LocalJob


class Flower(OuterStrategySettings, Algorithm):
    """A strategy from `flwr.serverapp.strategy`, or your subclass of one."""

    needs_each_update = True
    needs_clients_directly = True

    statistics: Literal["auto", "mean", "median"] = "auto"
    """This chooses how to average the BatchNorm statistics, which the strategy never sees. `auto` means `median` for a
    robust strategy."""
    _least_updates: int = 1
    _is_robust: bool = False

    def model_post_init(self, _: Any) -> None:
        require_flower()
        strategy = strategies.build(self)
        self._least_updates = strategies.least_updates(strategy)
        self._is_robust = strategies.is_robust(strategy)

    @property
    def source_files(self) -> list[Path]:
        return super().source_files + self.strategy_files

    @property
    def least_updates(self) -> int:
        return self._least_updates

    def train(self, job: LocalJob) -> None:
        job.fit(pull=rounds.proximal_mu(self, job.broadcast, job.base, job.layout))

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        layout = server.card
        results = []
        statistics = []
        for update in updates:  # before the round takes its lock, since each update waits for its job
            arrays = rounds.as_record(update.weights, layout)
            results.append(rounds.ClientResult(update.client, arrays, update.images, update.loss))
            statistics.append(replace(update, weights=update.weights[layout.parameters :].copy(), extras={}))
        seed = int(server.rng.integers(2**63))
        parameters = rounds.aggregate(self, current, layout, results, server.state, server.broadcast, seed)
        if parameters is None:
            return current
        takes_median = self.statistics == "median" or (self.statistics == "auto" and self._is_robust)
        average = np.median([one.weights for one in statistics], axis=0) if takes_median else mean(statistics)
        return np.concatenate([parameters, average], dtype=np.float32)
